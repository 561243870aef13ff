"""Moves the results of steps as another device's rounding might."""

from __future__ import annotations

import numpy as np

from harness.comparison.dtypes import dtype_name, is_inexact, narrow, widen
from harness.worker.operations import jax_rules as rules
from harness.worker.operations.jax_graph import Step
from harness.worker.operations.jax_numpy import rearranged

# They copy, choose or compare elements. Code relies on that being exact, as in `x == x.max()`.
_EXACT = {"transpose", "rev", "slice", "dynamic_slice", "dynamic_update_slice", "gather", "scatter", "pad", "iota"}
_EXACT |= {"concatenate", "split", "stack", "unstack", "tile", "reshape", "broadcast_in_dim", "select_n", "sort"}
_EXACT |= {"max", "min", "clamp", "reduce_max", "reduce_min", "reduce_window_max", "reduce_window_min", "top_k"}
_EXACT |= {"cummax", "cummin", "argmax", "argmin", "eq", "ne", "lt", "le", "gt", "ge", "lt_to", "le_to", "is_finite"}
_EXACT |= {"neg", "abs", "sign", "floor", "ceil", "round", "real", "imag", "conj", "complex", "bitcast_convert_type"}
# The error of these is in proportion to their terms, however small an element of the result comes out.
_SUMS = {"reduce_sum", "reduce_window_sum", "cumsum", "scatter-add", "fft", "triangular_solve"}
_SUMS |= rules.PRODUCTS | rules.LOOPS_AND_BRANCHES


def rounds(step: Step) -> bool:
    if step.name == "convert_element_type" and step.dtypes[0] == np.bool_:
        return False
    return step.name not in _EXACT and not rearranged(step) and rules.epsilon_of(step) > 0


def jittered(step: Step, result: np.ndarray, size: float, stream: np.random.Generator) -> np.ndarray:
    if not is_inexact(result) or not result.size:
        return result
    values = widen(result)
    with np.errstate(all="ignore"):
        scale = np.where(np.isfinite(values), np.abs(values), 0)
        if step.name in _SUMS:
            scale = np.maximum(scale, scale.mean())
        return narrow(np.asarray(values + size * scale * stream.uniform(-1, 1, values.shape)), dtype_name(result))

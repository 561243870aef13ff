"""Catches a training step that is lost or reversed, and so small that it hides in the rounding of its weights."""

from dataclasses import replace

import numpy as np

from harness.judge.allowance import Finding
from harness.judge.compare import Comparison
from harness.judge.diffs import diff_of, weights_behind
from harness.judge.pair import Pair
from harness.judge.probe import Probe, Rerun
from harness.worker.numbers import EPSILON, Arrays, dtype_name, widen

# In units of the weight's rounding: a smaller step is no step to speak of.
_CLEAR = 8
# Adam's step turns round with a gradient's sign, so a few weights prove nothing.
_FEWEST = 4
# Of the weights' size, over their first few: the ordinary comparison sees a larger step.
_BARELY, _GLANCE = 0.01, 64
_NOTE = "update: the weights agree nearly to rounding, but most of the step that changed them is wrong"


@np.errstate(all="ignore")
def check_updates(
    comparison: Comparison, before: Arrays, reference: Arrays, candidate: Arrays, rerun: Rerun, tf32: bool
) -> Comparison:
    """`comparison`, with each result failed whose step is wrong. `before` holds the inputs and the weights."""
    wrong = {}
    for name in (diff.name for diff in comparison.diffs if diff.ok and diff.error):
        ours = reference[name]
        start = _start_of(name, ours, before)
        if start is None or start.shape != ours.shape or EPSILON[dtype_name(ours)] > EPSILON["float32"]:
            continue
        start = widen(start)
        step = np.abs(widen(ours) - start)
        clear = step > _CLEAR * EPSILON[dtype_name(ours)] * np.abs(start)
        if not _mostly(clear, _off(ours, candidate[name], step / 2)):
            continue
        # Where a gradient is zero in truth, its step is noise, which neither of these repeats.
        exact = (rerun(Probe("reference", float64=True)) or {}).get(name)
        moved = (rerun(Probe("reference", units=2, seed=1)) or {}).get(name)
        without = (rerun(Probe("candidate", tf32_off=True)) or {}).get(name) if tf32 else candidate[name]
        if exact is None or moved is None or without is None:
            continue
        if any(other.shape != ours.shape for other in (exact, moved, without)):
            continue
        steady = ~_off(ours, exact, step / 4) & ~_off(ours, moved, step / 2)
        if _mostly(clear, steady & _off(ours, without, step / 2)):
            wrong[name] = diff_of(name, Pair(ours, candidate[name]), Finding(False, "update"), exact)
    if not wrong:
        return comparison
    return replace(comparison, diffs=[wrong.get(diff.name, diff) for diff in comparison.diffs], notes=[_NOTE])


def _start_of(name: str, result: np.ndarray, before: Arrays) -> np.ndarray | None:
    """The weight that changed state was, or the array that an output barely differs from, as in JAX's steps."""
    if not name.startswith("output"):
        return before.get(weights_behind([name]).get(name, ""))
    for array in before.values():
        if array.shape == result.shape and array.dtype == result.dtype:
            start, end = widen(array.flat[:_GLANCE]), widen(result.flat[:_GLANCE])
            if np.abs(end - start).sum() < _BARELY * np.abs(start).sum():
                return array
    return None


def _off(ours: np.ndarray, theirs: np.ndarray, limit: np.ndarray) -> np.ndarray:
    return np.asarray(np.abs(widen(theirs) - widen(ours)) > limit)


def _mostly(among: np.ndarray, marked: np.ndarray) -> bool:
    return bool(among.sum() >= _FEWEST and marked[among].mean() > 0.75)

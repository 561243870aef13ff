"""One CuPy call, kept so that it can be made again: with NumPy or SciPy, or on its own device."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import nullcontext
from typing import Any

import numpy as np

from ...comparison.dtypes import is_inexact
from ...comparison.screen import identical
from ...comparison.subject import Variation
from ..backend import Switch
from ..backends.cupy_interception import Routine, nested_leaves
from ..numbers import shaken
from .call import Values
from .checker import MOST_ELEMENTS
from .cupy_answers import ONLY_RESCALED, canonical
from .cupy_arguments import Arguments, elements_of, host_copy, is_numeric, is_sparse, laid_out
from .cupy_routines import AT_OWN_PRECISION, arrays_to_write, cpu_form_of, truncates

_WIDER = {"float16": np.float64, "float32": np.float64, "complex64": np.complex128}
SMALL_INTEGERS = {"bool", "int8", "uint8", "int16", "uint16"}


class NoReference(Exception):
    """Nothing on the CPU says what this call should give."""


class Replay:
    """Made before the call runs. `record` follows it."""

    def __init__(self, routine: Routine, arguments: Arguments, tf32_off: Switch) -> None:
        self.routine, self.arguments, self._tf32_off, self._xp = routine, arguments, tf32_off, arguments.xp
        self.description = arguments.describe()
        self.inputs = [host_copy(array) for array in arguments.arrays] if arguments.can_repeat else []
        # Which of the inputs it writes to.
        self._targets = arrays_to_write(routine, *arguments.given)
        self.written = [i for i, array in enumerate(arguments.arrays) if any(array is t for t in self._targets)]
        self.read_only = [array for index, array in enumerate(self.inputs) if index not in self.written]
        self.clobbered = False
        # The results are in a form that equally right answers share.
        self.is_canonical = False
        # NumPy refused the call's `out`.
        self.fills_out = False
        self._results: list[np.ndarray] = []

    def record(self, result: Any) -> Values | None:
        """What it gave, or None if it computed nothing."""
        arrays, xp = self.arguments.arrays, self._xp
        returned = nested_leaves(result)
        made = [leaf for leaf in returned if isinstance(leaf, (xp.ndarray, np.generic)) or is_sparse(leaf)]
        if result is NotImplemented or not (made or self.written):
            return None
        if not self.arguments.can_repeat or sum(map(elements_of, made)) > MOST_ELEMENTS:
            raise NoReference
        changed = self._changed()
        are_views = all(any(leaf is array or _overlap(xp, leaf, array) for array in arrays) for leaf in made)
        if are_views and not (changed or self.written):
            return None
        self._results = self._collect(xp, arrays, result)
        if not all(map(is_numeric, self._results)) or (truncates(self.routine) and not is_inexact(self._results[0])):
            raise NoReference
        # What it returns may lie in an input, as with `copy=False` or an `out` that is given by position.
        filled = [*made, *self._targets]
        stray = [index for index in changed if not any(_overlap(xp, arrays[index], array) for array in filled)]
        self.clobbered = bool(stray) and self._numpy_spares(stray)
        return self._canonical(self._results)

    def on_cpu(self, inputs: list[np.ndarray], variation: Variation) -> Values:
        widened = variation.float64 and self.routine.name.rpartition(".")[2] not in AT_OWN_PRECISION
        if not widened:
            inputs = [array.astype(own.dtype) for array, own in zip(inputs, self.inputs)]
        elif variation.ties_broken and self._reads_integers_as_floats():
            # Nothing else shows how much rounding is left where they cancel, or how much a routine magnifies it.
            size = variation.size_for(self._results[0])
            inputs = [shaken(inputs[0].astype(np.float64), size, variation.seed, "float64"), *inputs[1:]]
        if widened and self.routine.home == "cupyx.scipy.special":
            # SciPy takes the first loop that holds the inputs, which for a small integer is float32's.
            inputs = [array.astype(np.int32) if array.dtype.name in SMALL_INTEGERS else array for array in inputs]
        # Each copy in a broadcast array needs its own nudge. And NumPy has faults of its own with a strided `out`.
        broadcast = [slot.index for slot in self.arguments.slots if variation.units and 0 in (slot.steps or ())]
        dense = [*broadcast, *self.written]
        values = self._make(self._with_numpy, np, self._placed(np, inputs, dense), widened)
        if len(values) != len(self._results):
            raise NoReference
        return self._canonical([_in_form_of(own, value) for own, value in zip(self._results, values)])

    def on_device(self, inputs: list[np.ndarray], variation: Variation) -> Values:
        with self._tf32_off() if variation.tf32_off else nullcontext():
            values = self._make(self.routine.function, self._xp, self._placed(self._xp, inputs), variation.float64)
        return self._canonical(values)

    def as_written_on_cpu(self, inputs: list[np.ndarray], variation: Variation) -> Values:
        """For a call that raised: whether NumPy takes it, with no help."""
        return list(self._make(cpu_form_of(self.routine), np, self._placed(np, inputs), False))

    def copied_arguments(self) -> tuple[list[Any], dict[str, Any]]:
        return self.arguments.filled(self._placed(self._xp, self.inputs), self._xp)

    def _reads_integers_as_floats(self) -> bool:
        return bool(self.read_only) and not any(map(is_inexact, self.read_only)) and is_inexact(self._results[0])

    def _changed(self) -> list[int]:
        if self.arguments.has_sparse:  # a sparse matrix may sort itself at any time
            return []
        pairs = enumerate(zip(self.arguments.arrays, self.inputs))
        return [i for i, (array, before) in pairs if i not in self.written and not identical(host_copy(array), before)]

    def _numpy_spares(self, indices: list[int]) -> bool:
        args, kwargs = self.arguments.args, self.arguments.kwargs
        # Leave to overwrite an input may also be given by position, as a bare True.
        if any(key.startswith("overwrite") and kwargs[key] for key in kwargs) or any(arg is True for arg in args):
            return False
        arrays = self._placed(np, self.inputs)
        self._make(self._with_numpy, np, arrays, False)
        return all(identical(np.array(arrays[index], order="C"), self.inputs[index]) for index in indices)

    def _placed(self, xp: Any, inputs: list[np.ndarray], dense: Collection[int] = ()) -> list[Any]:
        placed = []
        for slot, array in zip(self.arguments.slots, inputs):
            home = np if slot.on_host else xp
            if slot.steps and slot.index not in dense:
                placed.append(laid_out(home.asarray(array), home, slot.steps, slot.offset))
            else:
                placed.append(home.array(array))
        return placed

    def _make(self, function: Callable[..., Any], xp: Any, arrays: list[Any], widened: bool) -> list[np.ndarray]:
        args, kwargs = self.arguments.filled(arrays, xp)
        if widened:
            casts = self.routine.member == "astype"
            args = [_wider(arg, casts and index == 1) for index, arg in enumerate(args)]
            kwargs = {key: _wider(value, key == "dtype") for key, value in kwargs.items()}
        return self._collect(xp, arrays, function(*args, **kwargs))

    def _with_numpy(self, /, *args: Any, **kwargs: Any) -> Any:
        function = cpu_form_of(self.routine)
        try:
            return function(*args, **kwargs)
        except (TypeError, ValueError):
            if (out := kwargs.pop("out", None)) is None:
                raise
        out[...] = np.reshape(function(*args, **kwargs), out.shape)
        self.fills_out = True
        return out

    def _collect(self, xp: Any, arrays: list[Any], result: Any) -> list[np.ndarray]:
        """The arrays that it wrote to, then what else it returned."""
        written = [arrays[index] for index in self.written]
        returned = [leaf for leaf in nested_leaves(result) if leaf is not None]
        others = [leaf for leaf in returned if not any(leaf is a or _overlap(xp, leaf, a) for a in written)]
        return [host_copy(value) for value in (*written, *others)]

    def _canonical(self, values: list[np.ndarray]) -> Values:
        found = canonical(self.routine, values, lambda: self.arguments.filled(self.inputs, np))
        self.is_canonical = found is not values and self.routine.member not in ONLY_RESCALED
        return list(found)


def _overlap(xp: Any, one: Any, other: Any) -> bool:
    return isinstance(one, xp.ndarray) and isinstance(other, xp.ndarray) and bool(xp.may_share_memory(one, other))


def _wider(option: Any, names_type: bool) -> Any:
    is_type = isinstance(option, np.dtype) or (isinstance(option, type) and issubclass(option, np.generic))
    return _WIDER.get(np.dtype(option).name, option) if is_type or (names_type and isinstance(option, str)) else option


def _in_form_of(own: np.ndarray, value: np.ndarray) -> np.ndarray:
    """NumPy's value in the kind of type that CuPy chose, where that loses nothing."""
    value = value.reshape(own.shape) if value.size == own.size == 1 else value
    if is_inexact(own):
        return value if value.dtype.kind in (own.dtype.kind, "c") else value.astype(np.result_type(own, np.float64))
    cast = value.astype(own.dtype)
    return cast if np.array_equal(cast, value) else value

"""One call of an operation, in a form that does not depend on its library."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Optional

import numpy as np

from harness.comparison.dtypes import dtype_name, is_inexact
from harness.comparison.keys import Key, Kind, Results
from harness.comparison.subject import PLAIN, Variation
from harness.worker.numbers import nudged, shaken

# By position. None stands for a result that is absent, or that only its own device can make sense of.
Values = list[Optional[np.ndarray]]
# Makes the call on these arrays, which are the inputs widened or nudged as the variation says. Of the variation it
# heeds `float64`, for options that name a type, and `tf32_off`. It raises where there is no such form.
CallForm = Callable[[list[np.ndarray], Variation], Values]

_HARNESS = os.path.join(os.path.dirname(os.path.dirname(os.path.dirname(__file__))), "")
_LIBRARIES = ("torch", "jax", "jaxlib", "flax", "equinox", "cupy", "cupyx", "numpy", "scipy")


class Place(NamedTuple):
    # The layer, and the innermost line outside the library: `layer2.0.conv1, torchvision/models/resnet.py:92`.
    words: str = ""
    # The innermost line of the case's own code.
    line: int | None = None


@dataclass(frozen=True)
class Call:
    # As its library names it: `aten.convolution_backward`, `conv_general_dilated`, `cupy.clip`.
    operation: str
    # Shapes, strides, types and options.
    description: str
    place: Place
    # Host copies of its arrays from before it ran, and of what it returned or changed. Where more than one answer is
    # right, all three of `results`, `on_cpu` and `on_device` give a form that is the same for each, such as U S Vh.
    inputs: list[np.ndarray]
    results: Values
    on_cpu: CallForm
    on_device: CallForm
    # The code of a case that makes this one call on inputs named x0, x1 and so on. Empty if it cannot be written.
    code: Callable[[], str] = str
    # That code runs on the CPU too.
    is_portable: bool = True
    may_use_tf32: bool = False
    # The rounding of its arithmetic, where that is coarser than its results' types.
    rounding: float = 0.0
    # The component that is to blame whatever the kernels' names say, as for a group that is wrong only when fused.
    owner: str | None = None
    # It changed an array that it should only read.
    clobbered: bool = False
    # `forward` or `gradient`. None: the phase that the attempt is in.
    phase: str | None = None


class CallSubject:
    """A call on one device, as something that `check` can evaluate. `plain` are its results if it has been made."""

    def __init__(self, form: CallForm, inputs: list[np.ndarray], plain: Values | None = None) -> None:
        self._form, self._inputs = form, inputs
        self._made: dict[Variation, Results | None] = {} if plain is None else {PLAIN: _keyed(plain)}

    def evaluate(self, variation: Variation) -> Results | None:
        if variation not in self._made:
            try:
                varied = [_varied(array, variation) for array in self._inputs]
                self._made[variation] = _keyed(self._form(varied, variation))
            except Exception:
                self._made[variation] = None
        return self._made[variation]


def _varied(array: np.ndarray, variation: Variation) -> np.ndarray:
    if not is_inexact(array) or not (variation.float64 or variation.units):
        return array
    dtype = dtype_name(array) if not variation.float64 else "complex128" if array.dtype.kind == "c" else "float64"
    move = shaken if variation.ties_broken else nudged
    return move(array, variation.size_for(array), variation.seed, dtype)


def _keyed(values: Values) -> Results:
    return {Key(Kind.OUTPUT, f"result {index}"): array for index, array in enumerate(values) if array is not None}


def present_frames() -> Iterator[tuple[str, int]]:
    frame = sys._getframe(1)
    while frame.f_back:
        yield frame.f_code.co_filename, frame.f_lineno
        frame = frame.f_back


def place_of(frames: Iterable[tuple[str, int]], code_file: str, layer: str = "") -> Place:
    """`frames` are files and lines, innermost first."""
    inner = ""
    for file, line in frames:
        if file == code_file:
            return Place(", ".join(filter(None, [layer, inner])), line)
        _, installed, relative = file.rpartition("-packages/")
        plumbing = relative.partition("/")[0] in _LIBRARIES if installed else "/lib/python" in file
        if not (inner or plumbing or file.startswith((_HARNESS, "<"))):
            inner = f"{relative}:{line}"
    return Place(", ".join(filter(None, [layer, inner])))

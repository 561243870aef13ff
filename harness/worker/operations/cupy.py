"""Watches the operations of a CuPy model, and of its NumPy form when the candidate is the CPU."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from ...comparison.dtypes import EPSILON, dtype_name
from ..attempt import Attempt
from ..backend import Backend, Program
from ..backends.cupy_interception import KERNEL_CLASSES, Routine, intercepted
from .call import DECOMPOSITION_ROUNDING, Call, Place, Values, place_of, present_frames
from .checker import Checker
from .cupy_arguments import Arguments
from .cupy_code import code_of
from .cupy_replay import SMALL_INTEGERS, NoReference, Replay
from .cupy_routines import computes_nothing, has_reference

_KERNEL_MAKERS = (*KERNEL_CLASSES, "fuse", "rawkernel")
# What those make, by its class.
_MADE_BY = {name: f"cupy.{name}" for name in KERNEL_CLASSES}
_MADE_BY.update(Fusion="cupy.fuse", _JitRawKernel="cupyx.jit.rawkernel")
_ITERATIVE = ("eigh", "eigvalsh", "eig", "eigvals", "svd", "pinv")


@contextmanager
def watching(attempt: Attempt, program: Program, checker: Checker) -> Iterator[Program]:
    # A kernel's launch cannot be seen, so it is named where it is made. These were made as the code loaded.
    for value in vars(program.code).values():
        if type(value).__name__ in _MADE_BY and type(value).__module__.startswith("cupy"):
            checker.skip(_MADE_BY[type(value).__name__])

    def applies(function: str) -> bool:
        return function == "vjp" or checker.phase == "forward"  # finite differences only run the model again

    # Every check reads from the device.
    program = replace(program, job=replace(program.job, forbid_host_reads=False))
    yield intercepted(
        program, attempt.backend.xp, Watcher(attempt.backend, attempt.job.code_file, checker), applies=applies
    )


class Watcher:
    def __init__(self, backend: Backend, code_file: str, checker: Checker) -> None:
        self._backend, self._code_file, self._checker = backend, code_file, checker
        self._xp = backend.xp

    def __call__(self, routine: Routine, /, *args: Any, **kwargs: Any) -> Any:
        replay = None
        with self._guarded(routine):
            replay = self._before(routine, args, kwargs)
        try:
            result = routine.function(*args, **kwargs)
        except Exception as error:
            with self._guarded(routine):
                # A fault of an earlier kernel surfaces in whatever runs next, unless the device was waited for.
                if replay is None:
                    self._backend.synchronize()
                description = Arguments(self._xp, args, kwargs).describe()
                self._checker.raised(error, routine.name, description, self._place())
            raise
        if replay:
            with self._guarded(routine):
                self._check(replay, result)
        return result

    def give_up(self, routine: Routine, error: Exception) -> None:
        self._checker.skip(routine.name)

    @contextmanager
    def _guarded(self, routine: Routine) -> Iterator[None]:
        """Nothing that goes wrong in a check may reach the model."""
        try:
            yield
        except Exception as error:
            self.give_up(routine, error)

    def _before(self, routine: Routine, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Replay | None:
        if computes_nothing(routine, args) or self._is_fusing():
            return None
        if routine.member in _KERNEL_MAKERS or not has_reference(routine, args, kwargs):
            raise NoReference
        arguments = Arguments(self._xp, args, kwargs)
        identity = arguments.describe(numbers=False), None if "item__" in routine.member else arguments.integers()
        if not self._checker.wants(routine.name, identity, sum(array.size for array in arguments.arrays)):
            return None
        if self._xp is not np and self._xp.cuda.get_current_stream().is_capturing():
            raise NoReference  # a read would end the capture of the graph
        self._backend.synchronize()  # another stream may still be writing an input
        return Replay(routine, arguments, self._backend.switches["tf32"])

    def _check(self, replay: Replay, result: Any) -> None:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("ignore")
            if (results := replay.record(result)) is not None:
                self._checker.check(replayed_call(replay, results, self._place()))

    def _is_fusing(self) -> bool:
        return self._xp is not np and bool(import_module("cupy._core._fusion_thread_local").is_fusing())

    def _place(self) -> Place:
        return place_of(present_frames(), self._code_file)


def replayed_call(replay: Replay, results: Values, place: Place) -> Call:
    return Call(
        replay.routine.name,
        replay.description,
        place,
        replay.inputs,
        results,
        replay.on_cpu,
        replay.on_device,
        code=lambda: code_of(replay),
        may_use_tf32=os.environ.get("CUPY_TF32", "0") != "0",
        rounding=_rounding_of(replay),
        clobbered=replay.clobbered,
    )


def _rounding_of(replay: Replay) -> float:
    """A routine of many steps may take some in float32 and still return float64: for such an input, or for none."""
    routine, inputs = replay.routine, replay.inputs
    kinds = set(map(dtype_name, inputs))
    if routine.member in _ITERATIVE and kinds & {"float32", "complex64"}:
        return DECOMPOSITION_ROUNDING
    # CuPy takes the first loop that holds the inputs, which for a small integer is float32's, whatever its `out` is.
    read = set(map(dtype_name, replay.read_only))
    if routine.home == "cupyx.scipy.special" and read & SMALL_INTEGERS and not read & {"float64", "complex128"}:
        return EPSILON["float32"]
    is_one_step = routine.home == "cupy.ndarray" or type(routine.function).__name__ == "ufunc"
    single = EPSILON["float32"]
    may_be_single = not inputs or any(EPSILON.get(dtype_name(array), 0) >= single for array in inputs)
    return single if may_be_single and not is_one_step else 0.0

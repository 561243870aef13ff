"""Puts a wrapper in the place of each of CuPy's functions, ufuncs and methods, which passes for what it replaces.

`run` wraps what a model fetches from a module, which makes every fetch slow, CuPy's own too. Here the module's entry is
replaced once. So NumPy's dispatch and `from cupy import f` get the wrapper as well.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from functools import partial, wraps
from importlib import import_module
from operator import attrgetter
from types import FrameType, FunctionType, ModuleType
from typing import Any

import cupy
import numpy as np

from ..backends.cupy_interception import (
    ARRAY_MEMBERS,
    KERNEL_CLASSES,
    SPARSE_MEMBERS,
    UFUNC_METHODS,
    Routine,
)
from .imports import after_import

_SCIPY = """fft fftpack interpolate linalg ndimage signal signal.windows sparse sparse.csgraph sparse.linalg spatial
    spatial.distance special stats"""
# Not `cupyx` itself: CuPy loads it lazily, and a look at it would import it.
_MODULES = ["cupy", "cupy.linalg", "cupy.fft", "cupy.random", "cupyx.linalg", "cupyx.signal", "cupyx.jit"]
_MODULES += [f"cupyx.scipy.{name}" for name in _SCIPY.split()]
_SPARSE_CLASSES = [f"{form}_{flavour}" for form in ("csr", "csc", "coo") for flavour in ("matrix", "array")]
_ABSENT = object()

Wrap = Callable[[Routine], Callable[..., Any]]


def is_in_cupy(frame: FrameType) -> bool:
    """SciPy's FFT reaches CuPy's through `__ua_function__`, which only hands the program's call on."""
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return package in ("cupy", "cupyx") and frame.f_code.co_name != "__ua_function__"


class Hooks:
    def __init__(self, wrap: Wrap, skip: Callable[[str], None], capturing: Callable[[int, bool], None]) -> None:
        self._wrap, self._skip, self._capturing = wrap, skip, capturing
        self._undo = ExitStack()
        # By the id of what it wraps, and by its own. Two names of one function stay one object.
        self._wrappers: dict[int, Any] = {}

    @contextmanager
    def installed(self) -> Iterator[None]:
        with self._undo:
            self._patch_methods("cupy.ndarray", cupy.ndarray, ARRAY_MEMBERS)
            for name in _MODULES:
                self._undo.enter_context(after_import(name, partial(self._imported, name)))
            # What a notebook took with `from cupy import f` before the watch began.
            self._swap_in(getattr(sys.modules.get("__main__"), "__dict__", {}))
            self._note_captures()
            self._note_kernels()
            yield

    def _imported(self, name: str) -> AbstractContextManager[None]:
        module = sys.modules[name]
        try:
            self._patch_functions(name, vars(module))
            for kind in _SPARSE_CLASSES if name == "cupyx.scipy.sparse" else ():
                if kind in vars(module):
                    self._patch_methods(f"{name}.{kind}", vars(module)[kind], SPARSE_MEMBERS)
            if name == "cupyx.scipy.fft":
                self._swap_in(getattr(sys.modules.get("cupyx.scipy.fft._fft"), "_implemented", {}))
        except Exception:
            self._skip(f"all of {name}")
        return nullcontext()

    def _patch_functions(self, home: str, entries: dict[str, Any]) -> None:
        members = [member for member, value in entries.items() if member[0] != "_" and _is_operation(member, value)]
        # Of several names for one function, the first is the one that it is reported by.
        for member in sorted(members, key=lambda member: _is_alias(member, entries[member])):
            function: Any = entries[member]
            if id(function) not in self._wrappers:
                wrapper = self._wrapper_of(Routine(home, member, function, on_gpu=True))
                self._wrappers[id(function)] = self._wrappers[id(wrapper)] = wrapper
                # Pickle looks a function up where it was defined, and must find the same object.
                origin = getattr(sys.modules.get(getattr(function, "__module__", "")), "__dict__", {})
                if isinstance(wrapper, FunctionType) and origin.get(name := function.__name__) is function:
                    self._put(origin, name, wrapper)
            self._put(entries, member, self._wrappers[id(function)])

    def _wrapper_of(self, routine: Routine) -> Any:
        is_object = type(routine.function).__name__ in ("ufunc", "_GUFunc")
        return _Ufunc(routine, self._wrap) if is_object else wraps(routine.function)(self._wrap(routine))

    def _patch_methods(self, home: str, kind: type, members: list[str]) -> None:
        for member in members:
            if hasattr(kind, member):
                self._set(kind, member, self._wrapper_of(Routine(home, member, getattr(kind, member), True, True)))

    def _note_captures(self) -> None:
        def noting(method: Any, begins: bool) -> Any:
            @wraps(method)
            def noted(stream: Any, *args: Any, **kwargs: Any) -> Any:
                goes_on = False
                if begins:
                    self._capturing(stream.ptr, True)
                try:
                    result = method(stream, *args, **kwargs)
                    goes_on = begins
                    return result
                finally:
                    if not goes_on:
                        self._capturing(stream.ptr, False)

            return noted

        for kind in (cupy.cuda.Stream, cupy.cuda.ExternalStream):
            for member in filter(partial(hasattr, kind), ("begin_capture", "end_capture")):
                self._set(kind, member, noting(getattr(kind, member), member == "begin_capture"))

    def _note_kernels(self) -> None:
        """A kernel's class cannot be patched, and must stay itself. So it is listed when other code names it."""

        def noting(name: str) -> property:
            def get(module: ModuleType) -> Any:
                caller = sys._getframe(1)
                if name not in vars(module):
                    raise AttributeError(name)
                if name in caller.f_code.co_names and not is_in_cupy(caller):
                    self._skip(f"cupy.{name}")
                return vars(module)[name]

            return property(get, lambda module, new: vars(module).update({name: new}), lambda m: vars(m).pop(name))

        members: dict[str, Any] = {name: noting(name) for name in KERNEL_CLASSES}
        # cloudpickle knows a module only by its exact type.
        members["__reduce__"] = lambda module: (import_module, (module.__name__,))
        self._undo.callback(setattr, cupy, "__class__", type(cupy))
        cupy.__class__ = type("module", (type(cupy),), members)

    def _swap_in(self, entries: dict[Any, Any]) -> None:
        for key, value in list(entries.items()):
            self._put(entries, key, self._wrappers.get(id(value), value))

    def _put(self, entries: dict[Any, Any], key: Any, value: Any) -> None:
        if (before := entries[key]) is not value:
            entries[key] = value
            self._undo.callback(lambda: entries.update({key: before} if entries.get(key) is value else {}))

    def _set(self, kind: type, member: str, value: Any) -> None:
        before = vars(kind).get(member, _ABSENT)
        setattr(kind, member, value)
        self._undo.callback(lambda: delattr(kind, member) if before is _ABSENT else setattr(kind, member, before))


def _is_operation(member: str, value: Any) -> bool:
    if type(value).__name__ in ("ufunc", "_GUFunc"):
        return type(value).__module__.startswith("cupy")
    # `isinstance` would load a lazy module, such as `cupy.testing`.
    return (type(value) is FunctionType or member == "fuse") and str(value.__module__).startswith("cupy")


def _is_alias(member: str, function: Any) -> bool:
    return getattr(vars(np).get(member, function), "__name__", None) != member


class _Ufunc:
    """A ufunc's class cannot be patched either."""

    # With no frame of its own between the program and the wrapper.
    __call__ = property(attrgetter("_watched"))
    __class__ = property(lambda self: type(self._real))
    __doc__ = property(attrgetter("_real.__doc__"))

    def __init__(self, routine: Routine, wrap: Wrap) -> None:
        real = self._real = routine.function
        self._watched = wrap(routine)
        for name in filter(partial(hasattr, real), UFUNC_METHODS):
            method = routine._replace(member=f"{routine.member}.{name}", function=getattr(real, name))
            setattr(self, name, wraps(method.function)(wrap(method)))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real, name)

    def __repr__(self) -> str:
        return repr(self._real)

    def __dir__(self) -> list[str]:
        return dir(self._real)

    def __eq__(self, other: object) -> bool:
        return other is self or other is self._real

    def __hash__(self) -> int:
        return hash(self._real)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self._real.__reduce_ex__(protocol)

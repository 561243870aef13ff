"""Steps in wherever JAX executes a computation. JAX has no public way to do so."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any
from unittest import mock

import jax

_HOOKS = ("_pjit_call_impl_python", "_get_fastpath_data")
_FAST_PATHS = ("_cpp_pjit_cache_fun_only", "_cpp_pjit_cache_explicit_attributes")


@dataclass(frozen=True)
class Computation:
    name: str
    jaxpr: Any
    arguments: Sequence[Any]
    donated: Sequence[bool]
    run: Callable[[], Sequence[Any]]

    def lasting_arguments(self) -> list[Any]:
        """With copies of those that `run` will delete."""
        return [
            argument.copy() if donated and isinstance(argument, jax.Array) else argument
            for argument, donated in zip(self.arguments, self.donated)
        ]


def can_intercept() -> bool:
    try:
        pjit = import_module("jax._src.pjit")
    except ImportError:
        return False
    return all(hasattr(pjit, name) for name in _HOOKS)


@contextmanager
def intercepting(handle: Callable[[Computation], Sequence[Any]]) -> Iterator[None]:
    """`handle` runs each computation of this thread, and gives its results. What it computes itself passes by."""
    pjit, thread, busy = import_module("jax._src.pjit"), threading.get_ident(), False
    execute = pjit._pjit_call_impl_python

    def hook(*arguments: Any, **params: Any) -> Any:
        nonlocal busy
        if busy or threading.get_ident() != thread or "jaxpr" not in params:
            return execute(*arguments, **params)
        rest: list[Any] = []

        def run() -> Sequence[Any]:
            results, *rest[:] = execute(*arguments, **params)
            return results  # type: ignore[no-any-return]

        donated = params.get("donated_invars") or [False] * len(arguments)
        busy = True
        try:
            return handle(Computation(str(params.get("name")), params["jaxpr"], arguments, donated, run)), *rest
        finally:
            busy = False

    # A function that has run before is called from C++, unless JAX forgets it and learns nothing new.
    with mock.patch.object(pjit, _HOOKS[0], hook), mock.patch.object(pjit, _HOOKS[1], lambda *_, **__: None):
        _forget_fast_paths(pjit)
        try:
            yield
        finally:
            _forget_fast_paths(pjit)


@contextmanager
def unguarded() -> Iterator[None]:
    """Lifts the debugging switches that the model may have set for its own code."""
    with jax.transfer_guard("allow"), jax.debug_nans(False), jax.debug_infs(False), jax.disable_jit(False):
        yield


def _forget_fast_paths(pjit: Any) -> None:
    """What XLA compiled is kept, if this release lets it."""
    caches: list[Any] = [getattr(pjit, name, None) for name in _FAST_PATHS]
    if all(hasattr(cache, "clear_all") for cache in caches):
        for cache in caches:
            cache.clear()
        caches[0].clear_all()
    else:
        jax.clear_caches()

"""Notices a case that left the process changed, so that it cannot change a later case's verdict."""

from __future__ import annotations

import functools
import os
import resource
import signal
import sys
import threading
import types
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

_MISSING = object()


class Watch:
    """Holds a shallow copy of every module, class and registry of the library.

    Comparing a dict with its copy is an identity check per entry in C, so a look takes milliseconds.
    """

    def __init__(self, packages: Iterable[str], switches: Callable[[], dict[str, Any]]) -> None:
        self._packages = {"numpy", "builtins", *packages}
        self._switches = switches
        self._modules: set[str] = set()
        self._watched: set[int] = set()
        self._labels: list[str] = []
        self._owners: list[object] = []
        self._live: list[Mapping[Any, Any]] = []
        self._copies: list[dict[Any, Any]] = []
        self._before: dict[str, Any] = {}
        self.extend()

    def extend(self, code_file: str | None = None) -> str | None:
        """Watch newly imported modules too. Names a function that `code_file` has put into one already."""
        start = len(self._live)
        for name in sys.modules.keys() - self._modules:
            self._modules.add(name)
            if name.partition(".")[0] in self._packages and isinstance(sys.modules[name], types.ModuleType):
                self._watch_module(name, sys.modules[name])
        for label, copy in zip(self._labels[start:], self._copies[start:]):
            for key, value in copy.items():
                if type(value) is types.FunctionType and value.__code__.co_filename == code_file:
                    return f"{label}.{key}"
        return None

    def arm(self) -> None:
        """Take the present state as the one that a case must leave behind."""
        self.extend()
        for index in self._differing():
            self._copies[index] = dict(self._live[index])
        self._before = self._state()

    def change(self, code_file: str) -> str | None:
        """What the last case left changed, if anything."""
        now = self._state()
        for name, value in self._before.items():
            if now.get(name, value) != value:
                return name
        self._before = now  # a lazy import may have added switches
        for index in self._differing():
            copy = self._copies[index]
            self._copies[index] = current = dict(self._live[index])
            for key in copy.keys() | current.keys():
                if self._is_patch(self._owners[index], key, copy.get(key, _MISSING), current.get(key, _MISSING)):
                    return f"{self._labels[index]}.{key}"
        return self.extend(code_file)

    def _differing(self) -> Iterator[int]:
        for index, live in enumerate(self._live):
            try:
                if live == self._copies[index]:
                    continue
            except Exception:  # a changed value that cannot be compared
                pass
            yield index

    def _watch_module(self, name: str, module: types.ModuleType) -> None:
        self._watch(name, vars(module), module)
        public = "._" not in name
        for key, value in list(vars(module).items()):
            # `type(value)`, because isinstance would wake lazy proxies and deprecation shims.
            if issubclass(type(value), dict) and not key.startswith("__") and value is not sys.modules:
                self._watch(f"{name}.{key}", value, value)
            elif public and issubclass(type(value), type) and value.__flags__ & (1 << 9):  # a heap type
                self._watch(f"{name}.{key}", vars(value), value)

    def _watch(self, label: str, live: Mapping[Any, Any], owner: object) -> None:
        if id(owner) not in self._watched:
            self._watched.add(id(owner))
            self._labels.append(label)
            self._owners.append(owner)
            self._live.append(live)
            self._copies.append(dict(live))

    def _is_patch(self, owner: object, key: Any, old: Any, new: Any) -> bool:
        """Libraries fill in lazy values and caches all the time, so only functions count."""
        if old is new or not (callable(old) or callable(new)):
            return False
        if callable(old):
            return new is not _MISSING or not isinstance(owner, dict)  # a cache may drop an entry
        if isinstance(owner, type):
            return any(key in vars(base) for base in owner.__mro__[1:])  # it hides an inherited method
        # A module that the library imports late registers its own rules, which is no patch.
        function = new.func if type(new) is functools.partial else new
        home = (
            function.__globals__.get("__name__", "")
            if type(function) is types.FunctionType
            else type(function).__module__
        )
        return home.partition(".")[0] not in self._packages and not isinstance(function, type)

    def _state(self) -> dict[str, Any]:
        return {
            "os.environ": dict(os.environb),
            "numpy.seterr": np.geterr(),
            "the recursion limit": sys.getrecursionlimit(),
            "the memory limit": [resource.getrlimit(r) for r in (resource.RLIMIT_AS, resource.RLIMIT_DATA)],
            "a running timer": signal.getitimer(signal.ITIMER_REAL) != (0, 0),
            "a running thread": sum(type(thread).__name__ != "_DummyThread" for thread in threading.enumerate()),
            "the standard streams": (id(sys.stdin), id(sys.stdout), id(sys.stderr)),
            **self._switches(),
        }

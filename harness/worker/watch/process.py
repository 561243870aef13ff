"""Watches one process: each library from the moment that it is imported.

Every Python process of a watched program loads this module, so it imports nothing heavy until a library comes.
"""

from __future__ import annotations

import atexit
import faulthandler
import gc
import os
import sys
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from .imports import after_import

if TYPE_CHECKING:
    from .checker import LiveChecker
    from .log import Log

LIBRARIES = ("torch", "jax", "cupy")
# The candidate's device, a colon, and the folder of the logs.
WATCH_VARIABLE = "GPUCOMPAT_WATCH"


def variables_for(folder: str, device: str, inherited: Mapping[str, str]) -> dict[str, str]:
    """With these, any Python process watches itself, and so do its children."""
    startup = os.path.join(os.path.dirname(os.path.abspath(__file__)), "startup")
    path = os.pathsep.join(filter(None, [startup, inherited.get("PYTHONPATH")]))
    return {WATCH_VARIABLE: f"{device}:{folder}", "PYTHONPATH": path}


def watch_if_asked() -> None:
    device, _, folder = os.environ.get(WATCH_VARIABLE, "").partition(":")
    if folder:
        Process(folder, device).start(until_exit=True)


class Process:
    def __init__(self, folder: str, device: str) -> None:
        self._folder, self._on_gpu = folder, device == "gpu"
        self._log: Log | None = None
        self._checkers: list[LiveChecker] = []
        self._hooks = ExitStack()
        self._until_exit = False

    def start(self, until_exit: bool = False) -> None:
        self._until_exit = until_exit
        os.register_at_fork(after_in_child=self._forked)
        for library in LIBRARIES:
            self._hooks.enter_context(after_import(library, partial(self._watch, library)))

    def stop(self) -> None:
        self.pause()
        self._hooks.close()
        self._checkers, self._log = [], None

    def pause(self) -> None:
        """Bring the log up to date."""
        for checker in self._checkers:
            checker.pause()

    def begin(self) -> None:
        for checker in self._checkers:
            checker.begin()

    def ended_by(self, error: BaseException) -> None:
        if self._log and isinstance(error, Exception):
            from ..serve import describe

            call = next(filter(None, (checker.call_behind(error) for checker in self._checkers)), None)
            told = describe(error)
            self._log.write("ended", message=told["message"], trace=told["trace"], call=call)

    def _watch(self, library: str) -> ExitStack:
        hooks = ExitStack()
        try:
            from .checker import LiveChecker
            from .log import Log

            if self._log is None:
                self._log = Log(self._folder)
                self._record_crashes()
        except Exception as error:  # as without NumPy, or in too old a Python
            with suppress(OSError), open(os.path.join(self._folder, "obstacle"), "w") as file:
                file.write(f"{sys.executable} cannot be watched: {error}")
            return hooks
        version = str(getattr(sys.modules[library], "__version__", ""))
        packages = {library: version, "numpy": sys.modules["numpy"].__version__, "python": sys.version.split()[0]}
        self._log.write("started", library=library, packages=packages, python=sys.executable)
        checker = LiveChecker(library, self._on_gpu, self._log)
        try:
            hooks.enter_context(import_module(f"{__package__}.{library}").watching(checker))
        except Exception as error:
            checker.skip(f"all of {library} {version} ({error!r})")
        self._checkers.append(checker)
        hooks.enter_context(checker.pausing_for(gc, "collect"))
        if self._until_exit:
            # Again for each library, so that it runs before that library's own clean-up.
            atexit.unregister(self._at_exit)
            atexit.register(self._at_exit)
        return hooks

    def _record_crashes(self) -> None:
        if self._until_exit and self._log:
            # It stays open to the very end, when Python would warn of a file object.
            faulthandler.enable(os.open(f"{self._log.path}.crash", os.O_WRONLY | os.O_CREAT), all_threads=False)

    def _forked(self) -> None:
        if self._log:
            with suppress(OSError):
                self._log.begin()
                self._record_crashes()
            self.begin()

    def _at_exit(self) -> None:
        self.pause()
        if error := _uncaught_error():
            self.ended_by(error)
        with suppress(Exception):
            self._hooks.close()


def _uncaught_error() -> BaseException | None:
    """Python keeps it in `sys.last_value`, whoever has replaced `sys.excepthook`.

    pytest and consoles put errors that they caught there too, but those never reached the outermost frame.
    """
    error = getattr(sys, "last_value", None)
    trace = getattr(error, "__traceback__", None)
    return error if trace and trace.tb_frame.f_back is None else None

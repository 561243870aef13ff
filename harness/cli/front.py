"""`gpucompat run` and `sweep` as thin fronts on the pytest plugin."""

import io
import os
import re
from contextlib import redirect_stderr, redirect_stdout
from unittest import mock

import pytest

from ..session.session import Observer
from ..words import UnableError, UsageError
from .console import RunConsole

# Nothing of the surrounding project's pytest set-up applies. Each option is one word, because xdist
# rewrites any argument that names an existing path.
_BARE_PYTEST = [
    f"--config-file={os.devnull}",
    "--disable-plugin-autoload",
    "--noconftest",
    "--assert=plain",
    "--capture=no",
    "--tb=no",
    "--no-summary",
    "-qq",
    "-pgpucompat.plugin",
    *(f"-pno:{name}" for name in ("cacheprovider", "faulthandler", "logging", "stepwise", "warnings")),
]


class _Shown(RunConsole, Observer):
    """The console, as the plugin that hears of the run."""


def run_plugin(arguments: list[str], as_json: bool) -> Observer:
    observer, printed = _Shown(as_json), io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(printed), mock.patch.dict(os.environ):
            for name in (
                "PYTEST_ADDOPTS",
                "PYTEST_PLUGINS",
                "PYTEST_XDIST_WORKER",
                "PYTEST_XDIST_AUTO_NUM_WORKERS",
            ):
                os.environ.pop(name, None)
            status = pytest.main([*_BARE_PYTEST, *arguments], plugins=[observer])
    finally:
        observer.stop()
    if observer.error:
        raise observer.error
    last_words = "\n".join(printed.getvalue().strip().splitlines()[-15:])
    if observer.report is None or observer.folder is None:
        raise UnableError(f"the run ended before any report was written:\n{last_words}")
    if status in (pytest.ExitCode.INTERNAL_ERROR, pytest.ExitCode.USAGE_ERROR) and not observer.report.notes:
        observer.report.notes.append(last_words)
    observer.conclude(observer.report, observer.folder, observer.fail_on)
    return observer


def xdist_arguments(workers: str, remotes: list[str], scheduling: list[str]) -> list[str]:
    if not re.fullmatch(r"\d+|auto", workers):
        raise UsageError(f"-n: found {workers!r}; expected a number, or auto")
    if remotes and workers != "1":
        raise UsageError("give -n or --tx, not both; --tx 4*popen adds four local workers")
    if not remotes and workers in ("0", "1"):
        return []
    places = [f"--tx={remote}" for remote in remotes] or [f"--numprocesses={workers}"]
    return ["-pxdist.plugin", *scheduling, *places]

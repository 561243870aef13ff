"""CPU and GPU parity of a function in one call, for a project's own tests."""

import atexit
import inspect
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import pytest

from harness.case.loader import load_one
from harness.engine.engine import Engine
from harness.engine.options import Options
from harness.judge.result import Result
from harness.parity.case_file import write_case
from harness.plugin import chosen
from harness.project import read_fail_on
from harness.report.describe import describe_skip
from harness.report.exits import happenings
from harness.report.terminal import explain_result
from harness.words import CandidateChoice, UsageError
from harness.worker.trees import named_leaves

_LIBRARY_OF_PACKAGE = {
    "jax": "jax",
    "jaxlib": "jax",
    "flax": "jax",
    "equinox": "jax",
    "torch": "torch",
    "cupy": "cupy",
}


def assert_parity(
    function: Callable[..., Any],
    *args: Any,
    library: str | None = None,
    candidate: CandidateChoice | None = None,
    **keys: Any,
) -> Result:
    """Assert that `function(*args)` and its gradient agree between CPU and GPU. With no GPU, skip the test.

    Arrays in `args` are moved to each device. So is each module that `function` is, captures or is given,
    and its parameters are differentiated too. `keys` are keys of a case, such as `gradient=False`.
    """
    __tracebackhide__ = True
    library = library or _library_of(function, args)
    with tempfile.TemporaryDirectory() as folder:
        path = write_case(Path(folder), function, args, {"library": library, **keys})
        pythonpath = tuple(Path(entry) for entry in sys.path if entry and "-packages" not in entry)
        result = _engine(candidate or chosen("candidate") or "auto", pythonpath).run(load_one(str(path)))
    fail_on = read_fail_on(chosen("fail-on"))
    if happenings(result) & {"fail", "flaky", "invalid", *fail_on}:
        # Without the lines that point at the case file, which is gone.
        lines = [line for line in explain_result(result) if folder not in line or "invalid" in result.verdict]
        if result.failure and (result.failure.mode, result.failure.role) == ("ad_unsupported", "both"):
            lines.append("  hint:    to leave an argument out of the gradient, pass gradient={'wrt': [the others]}")
        raise AssertionError("\n".join(lines))
    if result.verdict in ("skip", "unverified"):
        pytest.skip(describe_skip(result))
    if result.verdict == "known" and result.failure:
        pytest.xfail(f"known: {result.failure.mode}")
    return result


@cache
def _engine(candidate: CandidateChoice, pythonpath: tuple[Path, ...]) -> Engine:
    """One for all calls, so that only the first pays for importing the library."""
    engine = Engine(Options(candidate=candidate, pythonpath=pythonpath))
    atexit.register(engine.close)
    return engine


def _library_of(function: Any, args: tuple[Any, ...]) -> str:
    """From the arguments' types, or else from the function's class, its own module or the modules that it uses."""
    used: list[Any] = []
    if inspect.isfunction(function):
        found = inspect.getclosurevars(function)
        used = [*found.globals.values(), *found.nonlocals.values()]
    given = [*args, *named_leaves("args", args).values(), getattr(function, "__self__", function)]
    kinds = [kind for value in given for kind in type(value).__mro__]
    for clues in ([*kinds, function], used):
        homes = (clue.__name__ if inspect.ismodule(clue) else getattr(clue, "__module__", None) for clue in clues)
        libraries = {_LIBRARY_OF_PACKAGE.get(str(home).partition(".")[0]) for home in homes} - {None}
        if len(libraries) == 1:
            return str(libraries.pop())
    raise UsageError("assert_parity cannot tell which library this is; pass library='jax', 'torch' or 'cupy'")

"""CPU and GPU parity of a function in one call, for a project's own tests."""

import atexit
import inspect
import os
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pytest

from harness.case.fields import RESERVED
from harness.case.loader import load_one
from harness.case.strict_yaml import dump_yaml
from harness.engine.engine import Engine
from harness.engine.options import Options
from harness.judge.result import Result
from harness.plugin import chosen_candidate
from harness.report.terminal import explain_result
from harness.words import CandidateChoice, UsageError

_LIBRARY_OF_PACKAGE = {
    "jax": "jax",
    "jaxlib": "jax",
    "flax": "jax",
    "equinox": "jax",
    "torch": "torch",
    "cupy": "cupy",
}
# The pickle is this process's own, read by the same interpreter, and stands for the function's source.
_CODE = """\
import pickle

with open("function.pickle", "rb") as file:
    function, arguments = pickle.load(file)

{build}
def model({parameters}):
    return {callee}({call})
"""


def assert_parity(
    function: Callable[..., Any],
    *args: Any,
    library: str | None = None,
    candidate: CandidateChoice | None = None,
    **keys: Any,
) -> Result:
    """Assert that `function(*args)` and its gradient agree between CPU and GPU. With no GPU, skip the test.

    `function` may be a lambda, a closure, or a module whose parameters are then differentiated too.
    Arrays in `args` are moved to each device. `keys` are keys of a case, such as `gradient=False`.
    """
    __tracebackhide__ = True
    library = library or _library_of(function, args)
    with tempfile.TemporaryDirectory() as folder:
        path = _write_case(Path(folder), function, args, {"library": library, **keys})
        pythonpath = tuple(Path(entry) for entry in sys.path if entry and "-packages" not in entry)
        result = _engine(candidate or chosen_candidate(), pythonpath).run(load_one(str(path)))
    if result.verdict in ("fail", "flaky", "invalid"):
        # Without the lines that point at the case file, which is gone.
        raise AssertionError(
            "\n".join(line for line in explain_result(result) if folder not in line or "invalid" in result.verdict)
        )
    if result.verdict in ("skip", "unverified"):
        pytest.skip(f"{result.verdict}: {'; '.join(result.notes)}")
    if result.verdict == "known" and result.failure:
        pytest.xfail(f"known: {result.failure.mode}")
    return result


@cache
def _engine(candidate: CandidateChoice, pythonpath: tuple[Path, ...]) -> Engine:
    """One for all calls, so that only the first pays for importing the library."""
    engine = Engine(Options(candidate=candidate, pythonpath=pythonpath))
    atexit.register(engine.close)
    return engine


def _write_case(folder: Path, function: Any, args: tuple[Any, ...], keys: dict[str, Any]) -> Path:
    is_module = not inspect.isroutine(function) and any(c.__name__ == "Module" for c in type(function).__mro__)
    try:
        names = [] if is_module else list(inspect.signature(function).parameters)
    except ValueError:  # a built-in
        names = []
    inputs, call = {}, []
    for index, value in enumerate(args):
        if not _is_array(value):
            call.append(f"arguments[{index}]")
            continue
        own = names[index] if index < len(names) else ""
        taken = ("", "args", "function", "arguments", *RESERVED)
        name = f"arg{index}" if own in taken else own
        dtype = str(value.dtype).rpartition(".")[2]
        np.save(folder / f"{name}.npy", _on_host(value, dtype))
        inputs[name] = {"file": f"{name}.npy", "dtype": dtype}
        call.append(name)
    provided = [name for name in ("xp", "target") if name in names[len(args) :]]
    (folder / "function.pickle").write_bytes(_pickled(function, [None if _is_array(a) else a for a in args]))
    code = _CODE.format(
        build="def build():\n    return function\n" if is_module else "",
        parameters=", ".join([*inputs, *provided, *(["module"] if is_module else [])]),
        callee="module" if is_module else "function",
        call=", ".join([*call, *(f"{name}={name}" for name in provided)]),
    )
    label = getattr(function, "__name__", type(function).__name__)
    (folder / "parity.yaml").write_text(dump_yaml({"id": label, "inputs": inputs, "code": code, **keys}))
    return folder / "parity.yaml"


def _pickled(function: Any, arguments: list[Any]) -> bytes:
    """A test module's functions go by value, since pytest may have imported it under no findable name."""
    tests = [
        module
        for module in list(sys.modules.values())
        if "@pytest_ar" in getattr(module, "__dict__", ()) and "-packages" not in os.fspath(module.__file__ or "")
    ]
    with ExitStack() as stack:
        for module in tests:
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        return bytes(cloudpickle.dumps((function, arguments)))


def _is_array(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, type)


def _on_host(value: Any, dtype: str) -> np.ndarray:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if dtype == "bfloat16" else value
    array = np.asarray(value.get() if hasattr(value, "get") else value)
    return array.astype(np.float32) if dtype == "bfloat16" else array


def _library_of(function: Any, args: tuple[Any, ...]) -> str:
    """From the arrays' types, or else from the function's class, its own module or the modules that it uses."""
    used: list[Any] = []
    if inspect.isfunction(function):
        found = inspect.getclosurevars(function)
        used = [*found.globals.values(), *found.nonlocals.values()]
    for clues in ([*map(type, args), *type(function).__mro__, function], used):
        homes = (clue.__name__ if inspect.ismodule(clue) else getattr(clue, "__module__", None) for clue in clues)
        libraries = {_LIBRARY_OF_PACKAGE.get(str(home).partition(".")[0]) for home in homes} - {None}
        if len(libraries) == 1:
            return str(libraries.pop())
    raise UsageError("assert_parity cannot tell which library this is; pass library='jax', 'torch' or 'cupy'")

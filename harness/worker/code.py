"""A case's code: loaded afresh for every attempt, and called with arguments by name."""

from __future__ import annotations

import ast
import inspect
import os
import sys
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from harness.worker.job import CaseMistake, Job

MODULE_NAME = "gpucompat_case"


@dataclass(frozen=True)
class Target:
    """The `target` argument."""

    device: str
    native: Any
    role: str


@contextmanager
def case_imports(job: Job) -> Iterator[None]:
    """Let the code import from its project and its folder, and forget the folder's modules afterwards."""
    path, known = list(sys.path), set(sys.modules)
    # The folder comes last, so that a case's `random.py` or `jax.py` shadows nothing.
    folders = [job.folder, os.path.dirname(job.code_file)] if job.code_file else [job.folder]
    sys.path[:] = [*job.pythonpath, *path, *folders]
    os.chdir(job.folder)
    # Bytecode is dated to the second, so after a quick `git checkout` it could stand for the old source.
    sys.dont_write_bytecode = True
    try:
        yield
    finally:
        sys.path[:] = path
        for folder in folders:
            sys.path_importer_cache.pop(folder, None)
        for name in set(sys.modules) - known:
            file = getattr(sys.modules[name], "__dict__", {}).get("__file__") or ""
            # Another folder may have a module of the same name.
            if any(file.startswith(os.path.join(f, name.partition(".")[0])) for f in folders):
                del sys.modules[name]


def load_code(job: Job) -> types.ModuleType:
    last = sys.modules.get(MODULE_NAME)
    if job.reuse_code and last and vars(last).get("__job__") == (job.scratch, job.code) and _is_stateless(last, job):
        return last
    module = types.ModuleType(MODULE_NAME)
    module.__file__ = job.code_file
    sys.modules[MODULE_NAME] = module
    exec(compile(job.code, job.code_file, "exec", dont_inherit=True), vars(module))
    vars(module)["__job__"] = job.scratch, job.code
    return module


def _is_stateless(module: types.ModuleType, job: Job) -> bool:
    """Whether its top level holds nothing that a run could have changed, such as a generator or a list."""
    kinds = (types.ModuleType, types.FunctionType, type, int, float, str)
    values = (value for name, value in vars(module).items() if not name.startswith("__"))
    return "global " not in job.code and all(isinstance(value, kinds) for value in values)


def arguments_for(function: Callable[..., Any], offered: Mapping[str, Any], spare: list[str]) -> dict[str, Any]:
    """What `function` asks for out of `offered`. A `**kwargs` gets the names in `spare`."""
    label = getattr(function, "__name__", "model")
    if not callable(function):
        raise CaseMistake(f"expected a function, and found {type(function).__name__}")
    if hasattr(function, "named_parameters") and list(function.named_parameters()):
        raise CaseMistake(f"expected a function, and found a {type(function).__name__}; return a module from build()")
    chosen = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            chosen.update({key: offered[key] for key in spare})
        elif parameter.kind is parameter.VAR_POSITIONAL:
            continue
        elif name in offered and parameter.kind is not parameter.POSITIONAL_ONLY:
            chosen[name] = offered[name]
        elif parameter.default is parameter.empty:
            raise CaseMistake(f"{label}() asks for {name!r}; allowed, by keyword: {', '.join(offered)}")
    return chosen


def check_options(compiler: Callable[..., Any], options: Mapping[str, Any] | None) -> None:
    if not options:
        return
    allowed = list(inspect.signature(compiler).parameters)[1:]
    for name in options:
        if name not in allowed:
            raise CaseMistake(f"compile: {name!r} is no option of {compiler.__name__}; allowed: {', '.join(allowed)}")


def model_syntax(code: str) -> Iterator[ast.AST]:
    """Every syntax node outside `build` and `prepare`, whose products all targets share."""
    for statement in ast.parse(code).body:
        if getattr(statement, "name", None) not in ("build", "prepare"):
            yield from ast.walk(statement)

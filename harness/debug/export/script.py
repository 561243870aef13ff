"""Writes the script from its templates, with only the parts that the case needs."""

import inspect
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
import jinja2.ext

from harness.case.case import Case
from harness.case.fields import listed
from harness.case.inputs import inspect_input
from harness.case.schema import LIBRARIES
from harness.debug.export.literals import comment, file_literal, input_source, literal
from harness.debug.export.plan import Plan, plan_for
from harness.debug.export.sources import Sources, fits_beside, parameters_of, read_sources
from harness.engine.caches import cache_variables
from harness.judge.result import Result
from harness.report.describe import describe_tags
from harness.words import Device, UsageError
from harness.worker import numbers
from harness.worker.script import SWITCHES

OPENING = '"""Shows one failure.'
_STANDARD_MODULES = """
    atexit base64 contextlib dataclasses faulthandler inspect multiprocessing os pathlib pickle random shutil
    signal subprocess sys tempfile types warnings zlib
""".split()  # noqa: SIM905
_UNPACKERS = ("base64", "zlib")
# NumPy's type for a bfloat16 input. PyTorch rounds it on the way to the device.
_BFLOAT16 = {"jax": "jnp.bfloat16", "cupy": "ml_dtypes.bfloat16"}
# Where the case's own text goes, once the rest has been tidied.
_SLOT = re.compile(r"__slot_(\w+)__")


def write_script(case: Case, result: Result, device: Device, pythonpath: Sequence[Path]) -> str:
    if case.spec.library not in LIBRARIES:
        raise UsageError(f"export writes scripts for jax, torch, cupy and script, not {case.spec.library}")
    sources = read_sources(case, pythonpath)
    plan = plan_for(case, result, device, sources.text)
    slots: list[str] = []

    def kept(text: str) -> str:
        slots.append(text)
        return f"__slot_{len(slots) - 1}__"

    context = {
        **_inputs(case),
        **_model(case, plan, result, sources),
        **(_jax(case, sources) if case.spec.library == "jax" else {}),
        "spec": case.spec,
        "plan": plan,
        "heading": _heading(case, result),
        "sources": sources,
        "folder": str(case.path.parent),
        "env": {**case.spec.env, **(SWITCHES["tf32"] if case.spec.command and plan.tf32_off else {})},
        "restart": any(name.startswith(("LD_", "PYTHON", "MALLOC_")) for name in case.spec.env),
        "cache_variables": cache_variables(Path()),
        "kept": kept,
        "quoted": lambda value: kept(literal(value)),
    }
    template = _templates().get_template(f"{case.spec.library}.py.j2")
    inline = not (plan.isolated or sources.files or case.spec.command)
    inline = inline and fits_beside(case.code, _tidied(template.render(context, inline=True, files={}), _UNPACKERS))
    files = {**sources.files, **({} if case.spec.command else {"the_model.py": case.code.encode()})}
    embedded = {} if inline else {name: file_literal(content) for name, content in files.items()}
    packed = context["data"] or any(source.startswith("zlib.") for source in embedded.values())
    text = _tidied(template.render(context, inline=inline, files=embedded), _UNPACKERS if packed else ())
    return _SLOT.sub(lambda found: slots[int(found[1])], text)


class _KeepEmptyLines(jinja2.ext.Extension):
    """Jinja swallows the empty lines that follow a line statement."""

    def preprocess(self, source: str, name: str | None, filename: str | None = None) -> str:
        return re.sub(r"\n(?=\n)", '\n{{ "" }}', source)


@cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("harness.debug.export"),
        line_statement_prefix="%",
        extensions=[_KeepEmptyLines],
        keep_trailing_newline=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters["literal"] = literal
    return environment


def _tidied(text: str, needed: Sequence[str]) -> str:
    """Import what is used, and leave two empty lines around each top-level block."""
    used = [name for name in _STANDARD_MODULES if name in needed or re.search(rf"(?<![\w.]){name}\.\w", text)]
    text = text.replace("# imports\n", "".join(f"import {name}\n" for name in used) + "\n", 1)
    text = re.sub(r"\n{3,}", "\n\n", text).lstrip()
    text = re.sub(r"\n+(?=def |if __name__)", "\n\n\n", text)
    return re.sub(r"(?m)^(    .*\n)\n(?=\S)", r"\1\n\n", text)


def _heading(case: Case, result: Result) -> list[str]:
    lines = [case.spec.title or case.id, *filter(None, [case.spec.source])]
    if failure := result.failure:
        lines += [f"Seen: {describe_tags(failure)}", failure.message.partition("\n")[0]]
    return [comment(line) for line in lines]


def _inputs(case: Case) -> dict[str, Any]:
    spec, folder = case.spec, case.path.parent
    bfloat16 = _BFLOAT16.get(spec.library, '"float32"')
    written = {name: input_source(name, item, folder, bfloat16) for name, item in spec.inputs.items()}
    dtypes = {name: inspect_input(item, folder)[0] for name, item in spec.inputs.items()}
    return {
        "inputs": {name: source for name, (source, _) in written.items()},
        "data": {name: packed for name, (_, packed) in written.items() if packed},
        "streams": any("stream(" in source for source, _ in written.values()),
        "bfloat16": [name for name, dtype in dtypes.items() if dtype == "bfloat16"],
        "x64": any(dtype in ("float64", "complex128", "int64", "uint64") for dtype in dtypes.values()),
    }


def _model(case: Case, plan: Plan, result: Result, sources: Sources) -> dict[str, Any]:
    spec, failure, defined = case.spec, result.failure, sources.defined
    gradient = None if spec.library == "script" else spec.gradient
    own_vjp = "vjp" in defined and gradient is not None and gradient.mode == "reverse"
    # CuPy's finite differences only repeat what the outputs show, unless they alone fail.
    if spec.library == "cupy" and not own_vjp and not (failure and failure.phase == "gradient"):
        gradient = None
    # An error in the gradient would be taken for the refusal that the forward pass owes.
    if plan.check == "refuse" and failure and failure.phase != "gradient":
        gradient = None
    states = plan.check == "compare" and (not failure or any(n.startswith("state") for n in failure.names))
    return {
        "code": case.code.strip("\n"),
        "code_path": str(case.code_path),
        "matrix": case.combination,
        "has_build": "build" in defined,
        "has_model": "model" in defined or "build" not in defined,
        "has_prepare": "prepare" in defined,
        "has_vjp": own_vjp,
        "gradient": gradient,
        "stems": _stems(case, result),
        "state": states and "build" in defined,
        "options": spec.compile,
        "tolerances": {name: pair for name, pair in plan.tolerances.items() if gradient or not name.startswith("grad")},
        "directions": "\n\n".join(map(inspect.getsource, (numbers.scatter_of, numbers.direction))),
    }


def _stems(case: Case, result: Result) -> list[str]:
    """`gradient.wrt`, and the first name of each tied weight that it reaches by another."""
    wrt = (case.spec.gradient.wrt if case.spec.gradient else None) or []
    taken = [diff.name.removeprefix("grad.") for diff in result.diffs if diff.name.startswith("grad.module.")]
    return [*wrt, *(name for name in taken if not any(f"{name}.".startswith(f"{stem}.") for stem in wrt))]


def _jax(case: Case, sources: Sources) -> dict[str, Any]:
    """What is jitted is a wrapper, so options that name the model's arguments are taken out."""
    options = {key: value for key, value in (case.spec.compile or {}).items() if not key.startswith("donate")}
    order = parameters_of(case.code, "model") or list(case.spec.inputs)
    static = listed(options.pop("static_argnames", None))
    static = [*static, *(order[i] for i in listed(options.pop("static_argnums", None)) if i < len(order))]
    kinds = {kind: kind in sources.text for kind in ("linen", "nnx")}
    # The module's class may come from a package that the code merely imports.
    if not any(kinds.values()) and (sources.folders or "flax" in str(case.spec.requires)):
        kinds = dict.fromkeys(kinds, True)
    return {
        **kinds,
        "options": None if case.spec.compile is None else options,
        "static": [name for name in static if name not in case.combination],
        "numpy_weights": bool(re.search(r"import numpy|from numpy", sources.text)),
    }

"""With no GPU: the failure that one would give, where a CPU worker can foresee it."""

import ast
import re
import sys
from collections.abc import Sequence
from dataclasses import replace

from harness.case.case import Case
from harness.case.schema import Expect
from harness.engine.trial import Side, Trial
from harness.judge.result import Result
from harness.judge.verdict import describes

_LIBRARIES = ("jax", "torch", "cupy")
# These keep nothing that depends on the device from one call to the next.
_STATELESS = {
    *sys.stdlib_module_names, *_LIBRARIES,
    "cupyx", "diffrax", "equinox", "flax", "ml_dtypes", "numpy", "optax", "scipy", "triton",
}  # fmt: skip


def predict(trial: Trial, cpu: Side, expects: Sequence[Expect], result: Result) -> None:
    """Fill in `predicted` and `predicted_known`. The worker is told nothing of `expects`."""
    case = trial.case
    if result.failure or case.spec.library not in _LIBRARIES:
        return
    # A project's module may have chosen its device on import, or may cache a stand-in for a later case.
    apart = not _imported(case.code) <= _STATELESS
    outcome = trial.attempt(
        cpu,
        trial.worker(cpu, fresh=apart),
        purpose="foresight",
        keep=not apart,
        task="foresee",
        task_options={"library": case.spec.library, "shown_file": trial.tagger.code_file},
    )
    if not (foreseen := outcome.details.get("foreseen")):
        return
    raised = replace(outcome, ending="raised", kind="error", output="", **foreseen)
    result.predicted = predicted = trial.tagger.error(raised, "candidate", "gpu")
    predicted.location = predicted.location or f"{trial.tagger.code_file}:{_entry_line(case)}"
    result.predicted_known = any(expect.device != "cpu" and describes(expect, predicted, "gpu") for expect in expects)


def _imported(code: str) -> set[str]:
    names = []
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            names.append(node.module or "")
    return {name.partition(".")[0] for name in names}


def _entry_line(case: Case) -> int:
    """Where the model is defined, for an error that passes through no line of the code."""
    found = re.search(r"^def model\b", case.code, re.M) or re.search(r"^def build\b", case.code, re.M)
    return case.code_line + (case.code.count("\n", 0, found.start()) if found else 0)

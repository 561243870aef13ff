"""What a script must do to show one failure, and no more."""

import math
import re
from dataclasses import dataclass
from typing import Literal

from harness.case.case import Case
from harness.debug.recurrence import runs_needed
from harness.judge.result import Diff, Result
from harness.words import Device

# error: it must run. compare: two runs must agree. refuse: it must raise. slopes: against finite differences.
Check = Literal["error", "compare", "refuse", "slopes"]
Runner = tuple[Literal["reference", "candidate"], Device]

_CUDA_ERRORS = ["CUDA error", "cudaError", "CUDA_ERROR"]
_FEWEST_REPEATS, _MOST_REPEATS = 10, 100


@dataclass(frozen=True)
class Plan:
    check: Check
    # The run that comes first and makes the weights, and whether it is eager although the case is compiled.
    first: Runner | None
    first_is_eager: bool
    # The run that fails.
    subject: Runner
    # rtol and atol for each result that differed. Empty where no mismatch is known.
    tolerances: dict[str, tuple[float, float]]
    # Texts that mark an error as a fault, where the case asks for a refusal.
    symptoms: list[str]
    repeats: int
    # Each run needs a process of its own.
    isolated: bool
    tf32_off: bool
    timed: bool
    forbid_host_reads: bool
    prove_placement: bool
    # The gradients that the model leaves are results: its only gradients, or others beside the script's.
    own_backward: Literal["no", "only", "beside"]
    reentrant: bool


def plan_for(case: Case, result: Result, device: Device, text: str) -> Plan:
    """`text` is all of the case's code. Without a failure, the plan looks for any."""
    spec, failure = case.spec, result.failure
    notes = {note.partition(":")[0] for note in result.notes}
    modes = {failure.mode} if failure else {expect.mode for expect in spec.expect}
    message = failure.message if failure else ""
    check = _check(case, result)
    reference: Runner = ("reference", "cpu")
    on_reference = failure is not None and failure.role == "reference"
    on_reference &= check != "compare" or "compiled and eager" in message
    subject: Runner = reference if on_reference else ("candidate", device)
    first: Runner | None = None
    if check == "compare":
        first = reference if spec.reference else subject
    elif check == "error" and spec.reference is True and not on_reference:
        sound = all(a.outcome == "returned" for a in result.attempts if (a.role, a.purpose) == (reference[0], "run"))
        first = reference if sound else None
    unsteady = "varies" in notes or (failure is None and any(expect.flaky for expect in spec.expect))
    repeats = _repeats(result, unsteady)
    # Such code asks which devices its process has, and a reference's process has no GPU.
    sniffs = bool(re.search(r"is_available|device_count|default_backend|devices\(|set_default_", text))
    isolated = bool(spec.cache or "crash" in modes or sniffs or (repeats > 1 and "reused_worker" not in notes))
    blames_tf32 = spec.precision == "float32" and "tf32_off" not in notes
    beside = any(diff.name.startswith("grad.own.") for diff in result.diffs)
    return Plan(
        check=check,
        first=first,
        first_is_eager=check == "compare" and first == reference and "no_eager" not in notes,
        subject=subject,
        tolerances={d.name: _tolerance(case, d, unsteady) for d in result.diffs if failure and d.name in failure.names},
        symptoms=_symptoms(message) if failure and failure.mode != "wrong_result" else _CUDA_ERRORS,
        repeats=repeats,
        isolated=isolated and spec.library != "script",
        tf32_off=check in ("compare", "slopes")
        and subject[1] == "gpu"
        and spec.reference is True
        and not (blames_tf32 or spec.tolerance or "beyond_tf32" in notes),
        timed="timeout" in modes,
        forbid_host_reads=spec.forbid_host_reads
        and subject[1] == "gpu"
        and (failure is None or failure.mode == "scalar_indexing"),
        prove_placement="is not on the GPU" in message,
        own_backward="no" if "own_backward" not in notes else "beside" if beside else "only",
        reentrant="reentrant" in notes,
    )


def _check(case: Case, result: Result) -> Check:
    failure = result.failure
    if case.spec.reference == "raises":
        return "refuse"
    if failure is None:
        return "compare"
    if not failure.names:
        return "error"
    return "slopes" if "finite differences" in failure.message else "compare"


def _repeats(result: Result, unsteady: bool) -> int:
    """Enough runs to meet a failure that comes and goes, even at the low end of its rate."""
    rate = result.flakiness.signatures.get(result.failure.signature) if result.failure else None
    if rate is None or rate.failures == rate.runs:
        return _FEWEST_REPEATS if unsteady else 1
    return max(_FEWEST_REPEATS, runs_needed(rate.rate_low, 0.01, _MOST_REPEATS))


def _tolerance(case: Case, diff: Diff, unsteady: bool) -> tuple[float, float]:
    """Well below the difference that was seen, which the engine has found to be well above the noise."""
    if given := case.spec.tolerance:
        return given.rtol, given.atol
    if "float" not in (diff.dtype or "") and "complex" not in (diff.dtype or ""):
        return 0.0, 0.0
    ours, theirs = (complex("nan" if v is None else v) for v in (diff.reference, diff.candidate))
    gap = abs(ours - theirs)
    if not math.isfinite(gap):
        return 0.0, math.inf  # the shape, the type or the place of NaNs is what differs
    atol = gap / 4
    if unsteady and diff.error:
        atol *= min(1.0, 0.2 / diff.error)  # the next run's garbage may be far smaller
    rtol = min(1e-3, atol / abs(ours)) if ours else 1e-3
    return float(f"{rtol:.2g}"), float(f"{atol:.2g}")


def _symptoms(message: str) -> list[str]:
    """The longest stretch of the first line that has no number or path in it."""
    line = message.partition("\n")[0]
    return [max(re.split(r"\S*[\d/]\S*", line), key=len).strip() or line]

"""What is known about one case after a run. This is the `results` entry of report.json."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from ..notes import Code, Note
from ..words import Change, Component, Device, FailureRole, Metric, Mode, Phase, Role, Symptom, Verdict

# Strict JSON has no NaN, infinity or complex numbers, so those are written as text.
Value = bool | int | float | str
_AS_TEXT = GetPydanticSchema(lambda *_: core_schema.no_info_after_validator_function(Note, core_schema.str_schema()))


class Record(BaseModel):
    # Fields from a later release survive a merge or a re-rendering.
    model_config = ConfigDict(extra="allow", allow_inf_nan=False)


class Unrefined(Record):
    """A failure as it was first tagged. Baselines and `expect`s from before operations were named go by this."""

    signature: str
    component: Component
    role: FailureRole
    # Stands for the case, in the signature of a wrong result that names no operation.
    fingerprint: str = ""


class Failure(Record):
    mode: Mode
    library: str
    component: Component
    role: FailureRole
    device: Device
    phase: Phase
    message: str
    signature: str
    trace: str = ""
    # "file:line" of the deepest frame in the case's own code.
    location: str | None = None
    # For a mismatch: the results that differ.
    names: list[str] = Field(default_factory=list)
    # For a wrong result.
    symptom: Symptom | None = None
    # The operator at fault as its library names it, its shapes, strides, types and options, the layer and line that
    # called it, and the GPU kernels that it launched.
    operation: str | None = None
    call: str | None = None
    place: str | None = None
    kernels: list[str] = Field(default_factory=list)
    # That call's own results, held against float64.
    call_diffs: list["Diff"] = Field(default_factory=list)
    # A case that makes that one call, relative to the report.
    case: str | None = None
    unrefined: Unrefined | None = None


class Diff(Record):
    """One named result, held against the reference's."""

    name: str
    ok: bool
    # exact | rounding | referee | dtype | tolerance | sensitivity | tf32 | structure | finite_differences
    rule: str = "exact"
    # False where agreement shows nothing: no finite element, or an allowance that zeros would meet.
    checked: bool = True
    # A difference that is not one of values, such as "missing on the candidate".
    problem: str | None = None
    shape: list[int] | None = None
    dtype: str | None = None
    size: int = 0
    # Root mean square of the difference and of the allowance, relative to that of the result.
    error: float | None = None
    allowed: float | None = None
    # The rest is filled in for a mismatch.
    differing: int = 0
    index: list[int] | None = None
    reference: Value | None = None
    candidate: Value | None = None
    exact: Value | None = None
    nearer: FailureRole | None = None
    # A `tolerance:` that would pass.
    rtol: float | None = None
    atol: float | None = None
    # Largest absolute difference in each of up to 64 equal runs of the flattened result; null: not finite.
    profile: list[float | None] = Field(default_factory=list)
    # What `reference` and `candidate` stand for, where they are not the CPU and the GPU.
    sides: list[str] | None = None
    # The saved arrays: an .npz file, relative to the report.
    arrays: str | None = None


class Rate(Record):
    """How often something failed, with the exact 95% interval."""

    runs: int = 0
    failures: int = 0
    rate_low: float = 0.0
    rate_high: float = 1.0


class Flakiness(Rate):
    signatures: dict[str, Rate] = Field(default_factory=dict)
    # Those of them that an `expect` covers.
    known: list[str] = Field(default_factory=list)
    # For each of them, the unrefined signatures that differ from it.
    coarse: dict[str, list[str]] = Field(default_factory=dict)


class AttemptRecord(Record):
    role: Role
    device: Device
    # "run" counts towards the verdict. Others gather evidence, such as "float64" or "tf32 off".
    purpose: str = "run"
    # returned | raised | crashed | timed_out
    outcome: str
    seconds: float
    fresh: bool
    # Set where the attempt, or the comparison of its results, failed.
    signature: str | None = None
    message: str | None = None


class Experiment(Record):
    """One rerun of a failing case with a single switch changed."""

    switch: str
    # cures | no_change | changes | not_applicable
    effect: str
    workaround: str = ""
    detail: str = ""


class Explanation(Record):
    experiments: list[Experiment] = Field(default_factory=list)
    # The first layer or operation that differs when it is fed the reference's inputs.
    first_difference: str | None = None
    sanitizer: str | None = None
    # The XLA pass, or the part of torch.compile, that the experiment `passes` turns off.
    compiler_part: str | None = None


class PastRun(Record):
    started: str
    verdict: Verdict
    signature: str | None = None


class Turn(Record):
    """A run in which a case broke, recovered or began to fail otherwise."""

    started: str
    verdict: Verdict
    # Its verdict in the run before, and what has changed since that one: `name: [then, now]`, and the case itself.
    was: Verdict
    versions: dict[str, list[str | None]] = Field(default_factory=dict)
    edited: bool = False


class Movement(Record):
    changed: bool = False
    # The start of the run that it was held against, and what differs from that one, as name: [then, now].
    since: str | None = None
    versions: dict[str, list[str | None]] = Field(default_factory=dict)


class Drift(Movement):
    # The largest relative root mean square by which a result moved. Null: in presence, shape, type or NaN.
    size: float | None = None
    # The results that moved furthest.
    names: list[str] = Field(default_factory=list)
    # It was held against saved results, and these are theirs.
    in_full: bool = False
    diffs: list[Diff] = Field(default_factory=list)


class Round(Record):
    """What one fresh process measured."""

    # Seconds of a call: medians of several, and the quickest of all.
    samples: list[float] = Field(min_length=1)
    fastest: float | None = None
    # Seconds of two fixed pieces of Python, which tell how quick the host was.
    yardstick: float = Field(gt=0)
    memory_yardstick: float | None = None
    # Shares of the time: what its threads together waited for a core, and what the host spent computing.
    waiting: float = 0.0
    host_share: float = 1.0
    peak_bytes: int | None = None
    # Peaks that are closer than this cannot be told apart.
    grain: int = 0


class Cost(Movement):
    # Of one call of the model and its gradient, and what the first call took beyond that.
    seconds: float = 0.0
    compile_seconds: float = 0.0
    peak_bytes: int | None = None
    rounds: list[Round] = Field(default_factory=list)
    # What changed, and what may have: it was not measured again, or the host was slower too.
    metrics: list[Metric] = Field(default_factory=list)
    unconfirmed: list[Metric] = Field(default_factory=list)
    # Now over then.
    time_ratio: float | None = None
    memory_ratio: float | None = None

    def alone(self) -> "Cost":
        """Without what it was held against."""
        own = {"seconds": self.seconds, "compile_seconds": self.compile_seconds, "peak_bytes": self.peak_bytes}
        return Cost.model_validate({**own, "rounds": self.rounds})


class Figures(Record):
    """What a case's next run is held against."""

    digest: str = ""
    imprints: dict[str, str] = Field(default_factory=dict)
    cost: Cost | None = None


class Night(Record):
    """A case's figures in one run."""

    started: str
    drifted: bool = False
    # 0 if it did not drift, and otherwise as `Drift.size`.
    drift: float | None = 0.0
    cost_changed: bool = False
    metrics: list[Metric] = Field(default_factory=list)
    # Where it moved: what had changed since the run that it was held against. Null if that run is not at hand.
    drift_versions: dict[str, list[str | None]] | None = None
    cost_versions: dict[str, list[str | None]] | None = None
    seconds: float | None = None
    peak_bytes: int | None = None


class CaseHistory(Record):
    # When the present signature first appeared.
    first_seen: str | None = None
    # It has both passed and failed under the same versions.
    flips: bool = False
    turns: list[Turn] = Field(default_factory=list)
    runs: list[PastRun] = Field(default_factory=list)
    # Oldest first, and ending with this run. Empty unless it drifted or was measured in one of them.
    nights: list[Night] = Field(default_factory=list)


class Operations(Record):
    """How many calls were checked on their own inputs, and the operators that could not be."""

    checked: int = 0
    unchecked: list[str] = Field(default_factory=list)


class Result(Record):
    id: str
    verdict: Verdict
    title: str | None = None
    library: str | None = None
    tags: list[str] = Field(default_factory=list)
    source: str | None = None
    # The case file, relative to the working folder where it is inside it, and the line of its code.
    path: str = ""
    line: int = 1
    # A hash of the case and of the files that it reads.
    digest: str = ""
    notes: list[Annotated[Note, _AS_TEXT]] = Field(default_factory=list)
    failure: Failure | None = None
    predicted: Failure | None = None
    # Whether an `expect` describes the prediction.
    predicted_known: bool = False
    change: Change | None = None
    diffs: list[Diff] = Field(default_factory=list)
    # For a pass: the largest relative error that could have gone unnoticed, and whether that is over 5%.
    resolution: float | None = None
    weak: bool = False
    operations: Operations | None = None
    # A fingerprint of each of the candidate's results by name, and the file of the whole ones, relative to the report.
    imprints: dict[str, str] = Field(default_factory=dict)
    saved: str | None = None
    drift: Drift | None = None
    cost: Cost | None = None
    flakiness: Flakiness = Field(default_factory=Flakiness)
    attempts: list[AttemptRecord] = Field(default_factory=list)
    seconds: float = 0.0
    # The shell command that runs this case again.
    again: str = ""
    # A script that shows the failure without gpucompat, relative to the report.
    script: str | None = None
    explanation: Explanation | None = None
    history: CaseHistory | None = None

    def has_note(self, *codes: Code) -> bool:
        return any(note.code in codes for note in self.notes)

"""A run: one attempt of the candidate, held against one of the reference."""

from dataclasses import dataclass, field

from harness.judge.compare import Comparison
from harness.judge.outcome import Outcome
from harness.judge.result import Failure
from harness.worker.numbers import Arrays


@dataclass(frozen=True)
class Reference:
    """The CPU's attempt, and for a compiled case its eager one too."""

    outcome: Outcome
    eager: Outcome | None = None


@dataclass
class Run:
    failures: list[Failure] = field(default_factory=list)
    comparison: Comparison = field(default_factory=lambda: Comparison([]))
    notes: list[str] = field(default_factory=list)
    # Whether a clean run proves anything.
    shown: bool = True
    reference: Reference | None = None
    candidate: Outcome | None = None
    # What the comparison held against each other.
    compared: tuple[Arrays, Arrays] = field(default_factory=lambda: ({}, {}))

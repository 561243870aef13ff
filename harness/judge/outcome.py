"""What came of one attempt."""

from dataclasses import dataclass, field
from typing import Any, Literal

from harness.words import Phase
from harness.worker.numbers import Arrays


@dataclass
class Outcome:
    ending: Literal["returned", "raised", "crashed", "timed_out"]
    phase: Phase = "build"
    results: Arrays = field(default_factory=dict)
    # Why it did not return. `kind` is error, mistake, placement, exit, script, start, oom_kill or server_lost.
    kind: str = ""
    message: str = ""
    trace: str = ""
    # The start and the end of what the process printed.
    output: str = ""
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    seconds: float = 0.0
    # The cases that the same process ran before; empty for a fresh one.
    after: list[str] = field(default_factory=list)

    @property
    def returned(self) -> bool:
        return self.ending == "returned"

    @property
    def passed_forward(self) -> bool:
        """Its forward results are whole, though its gradient may have raised."""
        return self.returned or (self.phase == "gradient" and bool(self.results))

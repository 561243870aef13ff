"""Options that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer

from harness.words import CandidateChoice


class Candidate(StrEnum):
    auto = "auto"
    gpu = "gpu"
    cpu = "cpu"

    @property
    def choice(self) -> CandidateChoice:
        return self.value  # type: ignore[return-value]


CandidateOption = Annotated[
    Candidate,
    typer.Option(
        "--candidate",
        case_sensitive=False,
        help="Where the candidate runs. auto: the GPU if there is one. gpu: insist on one. cpu: the CPU.",
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON alone on standard output.")]
CaseArgument = Annotated[
    str, typer.Argument(metavar="CASE", help="A case file, or FILE::ID for one combination of a matrix.")
]

"""Further runs that a comparison may ask for."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from harness.worker.numbers import Arrays


@dataclass(frozen=True)
class Probe:
    side: Literal["reference", "candidate"]
    float64: bool = False
    # Move every input, weight and cotangent by up to this many units of its type's rounding, or of `floor`
    # where that is coarser. The same seed with the opposite sign moves each the opposite way.
    units: float = 0.0
    floor: float = 0.0
    seed: int = 0
    tf32_off: bool = False

    @property
    def purpose(self) -> str:
        parts = {"float64": self.float64, "nudged": self.units, "tf32 off": self.tf32_off}
        return ", ".join(name for name, present in parts.items() if present) or "again"


# Gives the results, or None where that run cannot be made or fails.
Rerun = Callable[[Probe], Arrays | None]

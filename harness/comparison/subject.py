"""What `check` compares, the ways in which it may ask for more, and the terms that it holds them to."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple, Protocol

import numpy as np

from .dtypes import EPSILON, Arrays, dtype_name
from .keys import Key, Results


class Variation(NamedTuple):
    """A way to evaluate a subject again."""

    float64: bool = False
    # Move every input, weight and cotangent by up to this many units of its type's rounding, or of `floor` where that
    # is coarser. The same seed with the opposite sign moves each the opposite way.
    units: float = 0.0
    floor: float = 0.0
    seed: int = 0
    tf32_off: bool = False
    # Nothing is changed: this tells an evaluation from the earlier ones.
    repeat: int = 0
    forward_only: bool = False
    # In place of results, the tables that `slopes` judges.
    slopes: bool = False
    # Equal elements and whole numbers are nudged too, each by itself. Only for a single operation.
    ties_broken: bool = False
    # Every operation's float result is moved by up to a unit of its rounding, by `seed`, and sums run in plain order.
    jittered: bool = False
    # Random numbers are made equal on all devices, or switched off.
    same_draws: bool = False
    # Added to the seed of the global generators while the model runs.
    other_seed: int = 0

    def size_for(self, array: np.ndarray) -> float:
        """The share of itself by which an element may be moved."""
        return self.units * max(EPSILON[dtype_name(array)], self.floor)

    @property
    def purpose(self) -> str:
        parts = {"float64": self.float64, "nudged": self.units, "tf32 off": self.tf32_off}
        parts |= {"jittered": self.jittered, "same draws": self.same_draws, "other seed": self.other_seed}
        named = ", ".join(name for name, present in parts.items() if present)
        return "finite differences" if self.slopes else named or "again"


PLAIN = Variation()
FLOAT64 = Variation(float64=True)
TF32_OFF = Variation(tf32_off=True)


class Subject(Protocol):
    """Something that can be evaluated: a case on a target, or results that are already in hand."""

    def evaluate(self, variation: Variation) -> Results | None:
        """None where this variation cannot be made, or fails. Asking twice gives the same results."""


def draws_of(subject: Subject, variation: Variation) -> str | None:
    """The random numbers of an evaluation that has been made, as `Backend.random_draws` tells them.

    None for a subject that lacks the optional method `draws`, or does not know.
    """
    told: str | None = getattr(subject, "draws", lambda variation: None)(variation)
    return told


@dataclass(frozen=True)
class Recorded:
    results: Mapping[Variation, Results]

    def evaluate(self, variation: Variation) -> Results | None:
        return self.results.get(variation)


@dataclass(frozen=True)
class Without:
    """A subject, less some of its results."""

    subject: Subject
    keys: frozenset[Key]

    def evaluate(self, variation: Variation) -> Results | None:
        results = self.subject.evaluate(variation)
        return results and {key: array for key, array in results.items() if key not in self.keys}

    def draws(self, variation: Variation) -> str | None:
        return draws_of(self.subject, variation)


@dataclass(frozen=True)
class Terms:
    """What a comparison must know beside the results."""

    # The rounding that `precision:` accepts, where that is coarser than float32's.
    accepted_rounding: float = 0.0
    # rtol and atol, in place of the automatic rule.
    tolerance: tuple[float, float] | None = None
    # Or that only for some results, by a glob on the name. The first that matches counts.
    named_tolerances: dict[str, tuple[float, float]] = field(default_factory=dict)
    # Whether the candidate may have used TF32, and what that counts as.
    tf32: Literal["absent", "allowed", "refused"] = "absent"
    # The inputs and weights, by name.
    start: Arrays = field(default_factory=dict)
    # Results that are not compared, such as the gradients that a kernel does not have.
    ignored: frozenset[Key] = frozenset()
    # The results' own types say how finely they were computed, whatever the inputs' are.
    trust_types: bool = False
    # The two sides drew other random numbers.
    other_draws: bool = False
    # The model makes calls that have more than one right answer of these kinds, and each gave a right one.
    ambiguous: frozenset[Literal["signs", "ties", "pivots"]] = frozenset()
    # The subjects are one call of one operation.
    one_operation: bool = False
    # If that operation is a sum: how many of its terms are equal.
    equal_terms: int = 0
    # It is a matrix product or a convolution, so each element of a result is a sum of products.
    is_product: bool = False
    # The candidate is the CPU too, so the reference at its own precision would only repeat it.
    same_kernels: bool = False

    def named_tolerance(self, key: Key) -> tuple[float, float] | None:
        # A name such as `output[0]` is no glob for itself.
        fitting = (glob for glob in self.named_tolerances if glob == str(key) or fnmatchcase(str(key), glob))
        return self.named_tolerances.get(next(fitting, ""))

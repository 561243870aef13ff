"""The two subjects of one comparison, with results that line up."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

from harness.comparison.dtypes import EPSILON, Arrays, dtype_name, is_inexact
from harness.comparison.keys import Kind, Results
from harness.comparison.subject import PLAIN, Subject, Terms, Variation


@dataclass(frozen=True)
class Sides:
    reference: Subject
    candidate: Subject
    terms: Terms
    # The reference's plain results, and the candidate's.
    expected: Results
    actual: Results
    # `actual` is from a run with TF32 off, and so further runs are too.
    tf32_off: bool = False

    @classmethod
    def of(cls, reference: Subject, candidate: Subject, terms: Terms) -> Sides:
        expected, actual = reference.evaluate(PLAIN) or {}, candidate.evaluate(PLAIN) or {}
        start = terms.start
        return cls(reference, candidate, terms, completed(expected, actual, start), completed(actual, expected, start))

    def without_tf32(self, actual: Results) -> Sides:
        return replace(self, actual=actual, tf32_off=True)

    def on_reference(self, variation: Variation) -> Results:
        """Empty where that run cannot be made."""
        return self._evaluate(self.reference, variation)

    def on_candidate(self, variation: Variation) -> Results:
        if self.tf32_off and not variation.float64:
            variation = variation._replace(tf32_off=True)
        return self._evaluate(self.candidate, variation)

    @cached_property
    def floor(self) -> float:
        """The coarsest rounding that is accepted, where that is coarser than a result's type.

        A float64 result of narrower inputs, as `loss.item()` is, has no more than float32's digits.
        """
        narrower = self._input_roundings and min(self._input_roundings) >= EPSILON["float32"]
        return self.terms.accepted_rounding or (EPSILON["float32"] if narrower and not self.terms.trust_types else 0.0)

    @cached_property
    def coarsest(self) -> float:
        """It sets how many units inputs are moved by. Inputs count too, since each moves in units of its own type."""
        own = [EPSILON[dtype_name(array)] for array in self.expected.values() if is_inexact(array)]
        return max([self.floor, *self._input_roundings, *(own or [EPSILON["float32"]])])

    @cached_property
    def _input_roundings(self) -> list[float]:
        return [EPSILON[dtype_name(array)] for array in self.terms.start.values() if is_inexact(array)]

    def _evaluate(self, subject: Subject, variation: Variation) -> Results:
        results = subject.evaluate(variation)
        return completed(results, self.expected, self.terms.start) if results else {}


def completed(results: Results, other: Results, start: Arrays) -> Results:
    """`results`, with the first value of any state that only `other` has changed."""
    unchanged = [key for key in other if key.kind is Kind.STATE and key not in results and key.source in start]
    return {**results, **{key: start[key.source] for key in unchanged}} if unchanged else results

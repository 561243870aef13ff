"""Catches a training step that is lost or reversed, and so small that it hides in the rounding of its weights."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from harness.comparison.dtypes import EPSILON, Arrays, dtype_name, widen
from harness.comparison.finding import Comparison, Finding, Ruling, finding_of
from harness.comparison.keys import Key, Kind
from harness.comparison.pair import Pair
from harness.comparison.sides import Sides
from harness.comparison.subject import FLOAT64, TF32_OFF, Variation
from harness.notes import Code

# In units of the weight's rounding: a smaller step is no step to speak of.
_CLEAR = 8
# Adam's step turns round with a gradient's sign, so it takes this share of the weights, and a few prove nothing.
_MOSTLY, _FEWEST = 0.75, 4
# An output is a stepped weight if its first few elements are within this share of that weight's.
_BARELY, _GLANCE = 0.01, 64


def with_updates_checked(sides: Sides, comparison: Comparison) -> Comparison:
    """`comparison`, with each result failed whose step is wrong."""
    moved = [finding.key for finding in comparison.findings if finding.error and not finding.key.is_gradient]
    wrong = {key: finding for key in moved if (finding := _wrong_step(sides, key))}
    if not wrong:
        return comparison
    findings = [wrong.get(finding.key, finding) for finding in comparison.findings]
    return replace(comparison, findings=findings, notes=[Code.UPDATE.note()])


def _wrong_step(sides: Sides, key: Key) -> Finding | None:
    expected, epsilon = sides.expected[key], EPSILON[dtype_name(sides.expected[key])]
    start = _start_of(key, expected, sides.terms.start)
    if start is None or start.shape != expected.shape or epsilon > EPSILON["float32"]:
        return None
    pair = Pair(expected, sides.actual[key])

    def clear(before: np.ndarray, after: np.ndarray) -> np.ndarray:
        return np.asarray(np.abs(after - before) > _CLEAR * epsilon * np.abs(before))

    def off(before: np.ndarray, after: np.ndarray, other: np.ndarray, share: float = 0.5) -> np.ndarray:
        return np.asarray(clear(before, after) & (np.abs(other - after) > share * np.abs(after - before)))

    steps = pair.count(clear, start, expected)
    if steps < _FEWEST or pair.count(off, start, expected, pair.candidate) <= _MOSTLY * steps:
        return None
    # Where a gradient is zero in truth, its step is noise, which neither of the first two repeats.
    exact = sides.on_reference(FLOAT64).get(key)
    moved = sides.on_reference(Variation(units=2, seed=1)).get(key)
    without = pair.candidate if sides.terms.tf32 == "absent" else sides.on_candidate(TF32_OFF).get(key)
    others = [array for array in (exact, moved, without) if array is not None and pair.fits(array)]

    def missed(before: np.ndarray, after: np.ndarray, *runs: np.ndarray) -> np.ndarray:
        steady = ~off(before, after, runs[0], 0.25) & ~off(before, after, runs[1])
        return np.asarray(steady & off(before, after, runs[2]))

    if len(others) < 3 or pair.count(missed, start, expected, *others) <= _MOSTLY * steps:
        return None
    return finding_of(key, pair, Ruling(False, "update"), exact)


def _start_of(key: Key, result: np.ndarray, start: Arrays) -> np.ndarray | None:
    """The weight that changed state was, or the array that an output barely differs from, as in JAX's steps."""
    if key.kind is Kind.STATE:
        return start.get(key.source)
    for array in start.values():
        if array.shape == result.shape and array.dtype == result.dtype:
            before, after = widen(array.flat[:_GLANCE]), widen(result.flat[:_GLANCE])
            if np.abs(after - before).sum() < _BARELY * np.abs(before).sum():
                return array
    return None

"""The last resort for a result that one referee's run cannot vouch for.

A ReLU that falls on the other side of its kink, or a solver that takes one more step, moves a healthy result far beyond
rounding. Such a difference passes only if all three of these hold:

1. moving the inputs slightly changes the CPU's own result about as much;
2. the candidate in float64 agrees with the CPU in float64, which exposes a fault at every precision;
3. the difference does not come back alike on moved inputs, which exposes a fault of one precision.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from harness.comparison.dtypes import EPSILON, dtype_name, is_inexact
from harness.comparison.finding import Ruling
from harness.comparison.keys import Key, Results
from harness.comparison.pair import RMS, Distance, Pair, limits_for
from harness.comparison.referee import Referee, tapered
from harness.comparison.screen import LargestGradient, identical
from harness.comparison.sides import Sides
from harness.comparison.subject import FLOAT64, Variation

SEEDS = (1, 2, 3)
# Multiples of what nudges do: a few nudges miss the worst case, but a wide allowance must not grow wider.
_GENEROUS, _STRICT = 4, 1.5
# A gradient this much smaller than the largest is zero in truth. Its noise is a few units of that one's rounding.
_ZERO_SHARE, _ZERO_UNITS = 1e-9, 16
# Two float64 runs agree within this share: well below a 0.1% fault, and above a pinned float32 step.
_FLOAT64_SHARE = 1e-4
# Steps of a 64th of a unit are so small that a smooth function bends by far less than this share of their effect.
_TINY_STEP, _BEND_SHARE, _FLOAT64_NOISE = 1 / 64, 0.1, 1e-11
# Far enough to leave a kink behind, and near enough for a fault to look the same. It is at least a few units.
_FAR, _FAR_UNITS = 2.0**-12, 4.0
# Two unrelated differences are 1.4 times their size apart.
_ALIKE_SHARE = 0.4


@dataclass
class Suspect:
    pair: Pair
    referee: Referee | None
    # The most that rounding has been seen to do to the CPU's own result.
    spread: Distance

    @property
    def allowance(self) -> Distance:
        return np.asarray(np.maximum(self.pair.type_allowance, tapered(self.pair, self.spread, _GENEROUS, _STRICT)))

    @property
    def explained(self) -> bool:
        return self.pair.within(self.pair.difference, self.allowance)


def by_sensitivity(
    sides: Sides, pairs: dict[Key, Pair], referees: dict[Key, Referee], unrepeatable: set[Key]
) -> dict[Key, Ruling]:
    """A result that is `unrepeatable` would seem sensitive to anything, so it never passes."""
    largest = LargestGradient(sides.expected)
    suspects = {key: _suspect(pair, referees.get(key), largest.beside(key)) for key, pair in pairs.items()}
    standing = {key: suspect for key, suspect in suspects.items() if key not in unrepeatable}
    _measure_spread(sides, standing)
    standing = {key: suspect for key, suspect in standing.items() if suspect.explained}
    for test in (_differ_in_float64, _come_back):
        for key in test(sides, standing) if standing else ():
            del standing[key]
            suspects[key].spread = np.zeros_like(suspects[key].spread)
    return {key: Ruling(key in standing, "sensitivity", suspect.allowance) for key, suspect in suspects.items()}


def _suspect(pair: Pair, referee: Referee | None, largest_gradient: float) -> Suspect:
    spread = np.zeros_like(pair.scale)
    if referee and referee.cpu_is_near:
        spread = referee.cpu_error  # a long sum's error, which small moves of its terms leave as it is
    if referee and referee.truth < _ZERO_SHARE * largest_gradient:
        spread = np.maximum(spread, _ZERO_UNITS * pair.epsilon * largest_gradient)
    return Suspect(pair, referee, spread)


def _measure_spread(sides: Sides, suspects: dict[Key, Suspect]) -> None:
    """Opposite moves, so that one of each two crosses any kink that is within reach."""
    reach = limits_for(sides.coarsest).reach
    for seed in SEEDS:
        for sign in (1, -1):
            unexplained = {key: suspect for key, suspect in suspects.items() if not suspect.explained}
            if not unexplained:
                return
            moved = sides.on_reference(Variation(units=sign * reach, floor=sides.floor, seed=seed))
            for key, suspect in unexplained.items():
                if suspect.pair.fits(moved.get(key)):
                    effect = suspect.pair.distance(moved[key], suspect.pair.reference)
                    suspect.spread = np.maximum(suspect.spread, effect)


def _differ_in_float64(sides: Sides, suspects: dict[Key, Suspect]) -> list[Key]:
    exact = sides.on_reference(FLOAT64)
    twin = sides.on_candidate(FLOAT64) if exact else {}
    differing = {}
    for key, suspect in suspects.items():
        pair = suspect.pair
        if all(_is_wide(run.get(key), pair) for run in (exact, twin)) and pair.epsilon != EPSILON["float64"]:
            allowance = _FLOAT64_SHARE * np.maximum(pair.scale, suspect.spread)
            if not pair.within(pair.distance(exact[key], twin[key]), allowance):
                differing[key] = suspect
    if differing and _referee_is_rough(sides, exact):
        return _come_back(sides, differing, float64=True)
    return list(differing)


def _referee_is_rough(sides: Sides, exact: Results) -> bool:
    """Whether it rounds coarsely inside, or is chaotic: three tiny equal steps then have unequal effects."""
    runs = [sides.on_reference(Variation(float64=True, units=step * _TINY_STEP, seed=1)) for step in (1, 2, 3)]
    largest = LargestGradient(exact)
    for key, array in exact.items():
        if is_inexact(array) and all(key in run and run[key].shape == array.shape for run in runs):
            first, second, third = (run[key] for run in runs)
            pair = Pair(first, third)
            bend = pair.measure(lambda a, b, c: np.nan_to_num(np.abs(a + c - 2 * b), posinf=0), first, second, third)
            # Against the largest gradient too: one that is zero in truth is all rounding.
            noise = _FLOAT64_NOISE * max(pair.scale[RMS], largest.beside(key))
            if bend[RMS] > max(_BEND_SHARE * pair.difference[RMS], noise):
                return True
    return False


def _come_back(sides: Sides, suspects: dict[Key, Suspect], float64: bool = False) -> list[Key]:
    pairs = {key: suspect.pair for key, suspect in suspects.items() if float64 or _may_be_fault(suspect)}
    if float64:
        first = _both(sides, FLOAT64, pairs)
    else:
        first = {key: (pair.reference, pair.candidate) for key, pair in pairs.items()}
    units = max(_FAR_UNITS, _FAR / sides.coarsest)
    for seed in SEEDS:
        now = _both(sides, Variation(float64, units, sides.floor, seed), pairs) if pairs else {}
        pairs = {key: pair for key, pair in pairs.items() if key in now and _alike(pair, first[key], now[key])}
    return list(pairs)


def _both(sides: Sides, variation: Variation, pairs: dict[Key, Pair]) -> dict[Key, tuple[np.ndarray, np.ndarray]]:
    expected = sides.on_reference(variation)
    actual = sides.on_candidate(variation) if expected else {}
    return {
        key: (expected[key], actual[key])
        for key, pair in pairs.items()
        if pair.fits(expected.get(key)) and pair.fits(actual.get(key))
        # Whole-number inputs do not move, and the same run gives the same rounding errors.
        if not (pair.inexact and identical(expected[key], pair.reference))
    }


def _alike(pair: Pair, first: tuple[np.ndarray, np.ndarray], second: tuple[np.ndarray, np.ndarray]) -> bool:
    """Whether the candidate differs from the reference in the same way in two runs."""

    def signed(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        if not pair.inexact:
            return pair.apart(expected, actual)
        return np.asarray(np.nan_to_num(actual - expected, posinf=0, neginf=0))

    change = pair.measure(lambda a, b, c, d: np.abs(signed(c, d) - signed(a, b)), *first, *second)
    return bool(change[RMS] < _ALIKE_SHARE * pair.distance(*first)[RMS])


def _may_be_fault(suspect: Suspect) -> bool:
    """A steady difference is no fault if it is tiny, or if the candidate is the one nearer the truth."""
    pair, referee = suspect.pair, suspect.referee
    if referee and (referee.noise_only or 2 * referee.gpu_error[RMS] < referee.cpu_error[RMS]):
        return False
    return not pair.within(pair.difference, pair.limits.doubt * pair.rounding)


def _is_wide(array: np.ndarray | None, pair: Pair) -> bool:
    if array is None or not pair.fits(array):
        return False
    return not pair.inexact or EPSILON.get(dtype_name(array)) == EPSILON["float64"]

"""Where a mismatch is and how large: the figures that a report shows."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from .dtypes import widen
from .pair import Distance, Pair
from .spool import let_go, stretches

# Given a stretch of the reference and of the candidate, which of the elements differ.
Marks = Callable[[np.ndarray, np.ndarray], np.ndarray]

_PROFILE_POINTS = 64
# A side is the nearer by a clear margin only: a referee that drew other random numbers is far from both.
_NEARER = 2
# Rounding a figure to two digits may lower it by 5%.
_HEADROOM = 1.06


def marks_beyond(pair: Pair, allowance: Distance | None) -> Marks:
    """The elements that stand out. Where no single one does, those that raise the mean, or else any that differ."""
    if not pair.inexact:
        return lambda expected, actual: np.asarray(expected != actual)

    def marks(limits: np.ndarray) -> Marks:
        return lambda expected, actual: pair.beyond(expected, actual, limits)

    tries = [] if allowance is None else [allowance[:, 1], allowance[:, 0]]
    for limits in [*tries, pair.limits.rounding * pair.rounding[:, 1]]:
        if pair.count(marks(limits), pair.reference, pair.candidate):
            return marks(limits)
    return marks(limits if pair.misplaced else 0 * limits)


def figures_of(pair: Pair, marks: Marks, exact: np.ndarray | None) -> dict[str, Any]:
    """By the names of a report's diff."""
    exact = exact if pair.fits(exact) else None
    size, points = pair.reference.size, min(_PROFILE_POINTS, pair.reference.size)
    usual = sum(float(np.abs(values * 1.0).sum()) for (values,) in pair.walk(pair.reference)) / max(pair.finite, 1)
    differing, worst, worst_distance, ratio, start = 0, 0, -1.0, 0.0, 0
    profile, from_truth = np.zeros(points), np.zeros(2)
    for parts in stretches(pair.reference, pair.candidate, *([] if exact is None else [exact])):
        expected, actual, *truth = map(widen, parts)
        finite = np.isfinite(expected) & np.isfinite(actual)
        wrong = np.where(finite, marks(expected, actual), pair.misplaced_in(expected, actual, finite))
        expected, actual = expected * 1.0, actual * 1.0
        distance = np.where(finite, np.abs(expected - actual), np.where(wrong, np.inf, 0))
        differing += int(np.count_nonzero(wrong))
        at = int(np.argmax(np.where(wrong, distance, -1)))
        if wrong[at] and distance[at] > worst_distance:
            worst, worst_distance = start + at, float(distance[at])
        if truth:
            from_truth += [_total_distance(side[wrong], truth[0][wrong] * 1.0) for side in (expected, actual)]
        ratio = max(ratio, float((distance / (np.abs(expected) + usual))[finite].max(initial=0.0)))
        point = np.arange(start, start + distance.size) * points // size
        firsts = np.flatnonzero(np.diff(point, prepend=-1))
        profile[point[firsts]] = np.maximum(profile[point[firsts]], np.maximum.reduceat(distance, firsts))
        start += distance.size
    figures: dict[str, Any] = {
        "differing": differing,
        "index": [int(i) for i in np.unravel_index(worst, pair.reference.shape)],
        "reference": _value(pair.reference, worst),
        "candidate": _value(pair.candidate, worst),
        "profile": [float(f"{top:.3g}") if top < 1e308 else None for top in profile],
    }
    if exact is not None:
        cpu, gpu = from_truth
        nearer = "reference" if _NEARER * cpu < gpu else "candidate" if _NEARER * gpu < cpu else "both"
        figures.update(exact=_value(exact, worst), nearer=nearer)
    # Huge integers may differ by less than a float can tell, and what lets one bool pass would let them all.
    if 0 < (largest := float(profile.max())) < math.inf and pair.dtype != "bool":
        # Split between the two terms, so that neither a large element nor a zero needs an absurd figure.
        split = 0 < ratio * usual < 1e300
        figures.update(rtol=_rounded_up(ratio) if split else 0.0, atol=_rounded_up(ratio * usual if split else largest))
    return figures


def _total_distance(values: np.ndarray, truth: np.ndarray) -> float:
    apart = ~((values == truth) | (np.isnan(values) & np.isnan(truth)))
    return float(np.nan_to_num(np.abs(values - truth)[apart], nan=np.inf, posinf=np.inf).sum())


def _value(array: np.ndarray, index: int) -> Any:
    """Strict JSON has no NaN, infinity or complex numbers, so those become text."""
    value = widen(array.reshape(-1)[index : index + 1]).item()
    let_go(array)
    return str(value) if isinstance(value, complex) or not math.isfinite(value) else value


def _rounded_up(value: float) -> float:
    return float(f"{min(max(value, 5e-324) * _HEADROOM, 1.7e308):.2g}")

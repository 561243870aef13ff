"""The rule for a single operation. Its inputs are exact and rounding cannot grow in it, so float64 is its reference.

Its allowance is a multiple of what nudging its inputs by one unit of rounding does to the float64 result.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np

from .dtypes import EPSILON, dtype_name, is_inexact, narrow, widen
from .finding import Comparison, Finding, Ruling, finding_of
from .keys import Key, Results
from .pair import LARGEST, RMS, Distance, Pair, rms_of
from .screen import first_look
from .spool import elementwise
from .subject import FLOAT64, PLAIN, TF32_OFF, Subject, Terms, Variation
from .tf32 import TF32_EPSILON

# Multiples of the noise. Healthy calls reach 1.2 in 16 bits and under TF32, where one last rounding is all their error,
# and 61 in float32. A float64 call is held against another float64 algorithm, which may be the worse one.
_COARSE_MULTIPLE, _FLOAT32_MULTIPLE, _FLOAT64_MULTIPLE = 4, 256, 2**16
# Each addition rounds, so a product's error grows as the root of the length of its sums, and no nudge shows that.
# cuDNN's gradient of a weight has reached 0.7 times that root. The limit stays below a fault of 0.1%.
_ROOT_MULTIPLE, _MOST_MULTIPLE = 4, 4096
# Opposite nudges cross any step that is within reach. Several seeds are needed where the result is a single number.
# The last ones move equal elements apart, which shows the noise of a sum whose terms cancel in pairs.
_NUDGES = [(1, 1, False), (1, -1, False), (2, 1, False), (3, 1, True), (4, 1, True), (5, 1, True)]
_BEND_SHARE = 0.1
# A nudged float64 result that moves by less than this share of the call's numbers has made no jump.
_LEAST_JUMP = 1e-12
# Added one by one, equal terms round alike, and a sum drifts by up to this share of a unit for each. No nudge shows
# that. A sum that has drifted past the limit has lost too much to be called right.
_DRIFT, _MOST_DRIFT = 1 / 4, 0.01
# Float64's own noise is this much smaller than float32's. An array that is larger than the other figure is a mask.
_ZERO_SHARE, _MASK = 1e-6, 1e4


def check_operation(reference: Subject, candidate: Subject, terms: Terms) -> Comparison:
    """Not `shown` where there is no float64 form."""
    if reference.evaluate(FLOAT64) is None:
        return Comparison(shown=False)
    actual, floor = candidate.evaluate(PLAIN) or {}, terms.accepted_rounding
    found = _against_float64(reference, actual, floor, terms, thorough=terms.tf32 == "absent")
    if found.ok or terms.tf32 == "absent":
        return found
    without = candidate.evaluate(TF32_OFF)
    if without and not (strict := _against_float64(reference, without, floor, terms)).ok:
        return strict
    return _against_float64(reference, actual, max(floor, TF32_EPSILON), terms)


def _against_float64(
    reference: Subject, actual: Results, floor: float, terms: Terms, thorough: bool = True
) -> Comparison:
    exact = reference.evaluate(FLOAT64) or {}
    # After the first, a result that the devices lay out differently is a buffer for their own backward passes.
    keys = [
        key for index, key in enumerate(actual) if key in exact and (not index or exact[key].shape == actual[key].shape)
    ]
    expected = {key: _rounded(exact[key], actual[key]) for key in keys}
    findings, pairs = first_look(expected, {key: actual[key] for key in keys}, floor)
    for key, pair in pairs.items() if thorough else ():
        findings[key] = _settle(key, pair, reference, floor, terms)
    return Comparison(list(findings.values()))


def _settle(key: Key, pair: Pair, reference: Subject, floor: float, terms: Terms) -> Finding:
    exact = (reference.evaluate(FLOAT64) or {})[key]
    multiple = _multiple_for(pair, terms)
    noise, unmatched = pair.rounding / 2, _misplaced(pair, pair.reference) if pair.misplaced else None
    if pair.inexact and pair.scale[LARGEST] < _MASK:
        # A solver's error follows its largest element, also where the truth is zero. Only a mask must not count so.
        noise = np.maximum(noise, noise[0])
    if pair.inexact and pair.scale[RMS] < _ZERO_SHARE * pair.difference[RMS]:
        # No nudge moves what is zero for all inputs, as a lone element's normalisation is. Its noise follows them.
        noise = np.maximum(noise, pair.epsilon * _size_of(filter(is_inexact, terms.start.values())))

    def agrees() -> bool:
        near = not pair.inexact or pair.within(pair.difference, multiple * noise)
        return near and (unmatched is None or not unmatched.any())

    for other, is_nudged in _other_answers(key, pair, reference, floor, terms) if not agrees() else ():
        if unmatched is not None:
            unmatched &= _misplaced(pair, other)
        if pair.inexact:
            # The CPU's own error counts in full only where the candidate shares it.
            noise = np.maximum(noise, pair.distance(other, exact) * (1 if is_nudged else _COARSE_MULTIPLE / multiple))
        if agrees():
            break
    if pair.inexact and not agrees():
        noise = np.maximum(noise, min(terms.equal_terms * _DRIFT * pair.epsilon, _MOST_DRIFT) * pair.scale / multiple)
    allowance: Distance = multiple * noise
    finding = finding_of(key, pair, Ruling(agrees(), "referee", allowance if pair.inexact else None), exact)
    # A sum that cancels is known only to the rounding of its terms, so its resolution is relative to those.
    terms_size = max(pair.scale[RMS], noise[RMS] / pair.epsilon) if pair.inexact else 0
    return replace(finding, allowed=float(allowance[RMS] / terms_size)) if finding.ok and terms_size else finding


def _multiple_for(pair: Pair, terms: Terms) -> float:
    if pair.epsilon != EPSILON["float32"]:
        return _COARSE_MULTIPLE if pair.epsilon > EPSILON["float32"] else _FLOAT64_MULTIPLE
    if not terms.is_product:
        return _FLOAT32_MULTIPLE
    factors = sorted(array.size for array in terms.start.values())[-2:]
    # It is K for M by K times K by N, and near enough for a convolution. Slicing the call leaves it as it is.
    length = math.sqrt(math.prod(factors) / max(1, pair.reference.size))
    return min(max(_FLOAT32_MULTIPLE, _ROOT_MULTIPLE * math.sqrt(length)), _MOST_MULTIPLE)


def _other_answers(
    key: Key, pair: Pair, reference: Subject, floor: float, terms: Terms
) -> Iterator[tuple[np.ndarray, bool]]:
    """Answers that are as right as the float64 one, and whether each comes from nudged inputs."""
    nudges = _NUDGES if pair.inexact else [nudge for nudge in _NUDGES if not nudge[2]]
    variations = [Variation(True, sign, floor, seed, ties_broken=broken) for seed, sign, broken in nudges]
    # The CPU at the call's own precision shows what the operator means by a cast, an overflow or a long sum.
    variations[1:1] = [] if terms.same_kernels else [PLAIN]
    for variation in variations:
        other = (reference.evaluate(variation) or {}).get(key)
        if other is None or not pair.fits(other):
            continue
        if not variation.ties_broken or _is_smooth(key, pair, reference, variation, terms):
            yield other, variation != PLAIN


def _is_smooth(key: Key, pair: Pair, reference: Subject, nudge: Variation, terms: Terms) -> bool:
    """Whether the opposite nudge has the opposite effect. Breaking a tie that matters is a jump, not noise."""
    runs = [(reference.evaluate(each) or {}).get(key) for each in (nudge, nudge._replace(units=-nudge.units), FLOAT64)]
    ahead, behind, exact = (run if run is not None and pair.fits(run) else pair.reference for run in runs)
    bend = pair.measure(lambda a, b, c: np.abs(a + b - 2 * c), ahead, behind, exact)
    moved = pair.distance(ahead, exact)[RMS]
    if bend[RMS] <= _BEND_SHARE * moved:
        return True
    # A nudge by float64's own unit does no more than the reference's rounding, which has no direction.
    size = max(pair.scale[RMS], _size_of(terms.start.values()))
    return bool(pair.epsilon == EPSILON["float64"] and moved <= _LEAST_JUMP * size)


def _size_of(inputs: Iterable[np.ndarray]) -> float:
    return max((size for size in map(rms_of, inputs) if size < _MASK), default=0.0)


def _misplaced(pair: Pair, answer: np.ndarray) -> np.ndarray:
    """Where the candidate has another integer, NaN or infinity than this answer."""

    def marks(expected: np.ndarray, actual: np.ndarray) -> np.ndarray:
        expected, actual = widen(expected), widen(actual)
        return pair.misplaced_in(expected, actual, np.isfinite(expected) & np.isfinite(actual))

    return elementwise(marks, _rounded(answer, pair.candidate), pair.candidate)


def _rounded(exact: np.ndarray, like: np.ndarray) -> np.ndarray:
    alike = is_inexact(exact) and is_inexact(like) and (exact.dtype.kind == "c") == (like.dtype.kind == "c")
    return narrow(widen(exact), dtype_name(like)) if alike and exact.dtype != like.dtype else exact

"""One result of the reference beside the candidate's, and how distances between them are measured."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from harness.worker.numbers import EPSILON, dtype_name, widen

# A distance is a table: a row per band of magnitudes, and a column each for root mean square and maximum.
# Row 0 is the whole array.
Gap = NDArray[np.float64]

# The first further band holds the elements up to this multiple of the median magnitude.
_BULK = 64.0
_BAND_RATIO = 1024.0
_MOST_BANDS = 6
# Bands exist to catch gross errors that huge elements would hide, so they are held less tightly.
_BAND_SLACK = 4.0
# Below these, a device may flush to zero (float32 and bfloat16) or has no digits left.
_TINY = {"float64": 2.3e-308, "complex128": 2.3e-308, "float16": 2.0**-24}


@dataclass(frozen=True)
class Limits:
    """The numbers of the comparison for one class of type. docs/verdicts.md gives their reasons."""

    # In units of rounding: agreement that needs no referee.
    rounding: float
    # The candidate's error may be this multiple of the noise that the referee shows.
    multiple: float
    # In units of rounding: the allowance where there is no referee.
    fallback: float
    # In units of rounding: a difference beyond this needs more evidence than the referee's word.
    doubt: float
    # In units of rounding: how far inputs are moved to find kinks and adaptive steps.
    reach: float


_FINE = Limits(rounding=16, multiple=64, fallback=256, doubt=800, reach=64)
_COARSE = Limits(rounding=1, multiple=4, fallback=6, doubt=8, reach=2)
# float64 never has a referee, so its allowance must cover an ordinary condition number.
_DOUBLE = Limits(rounding=64, multiple=64, fallback=2**16, doubt=2**16, reach=2**12)


def limits_for(epsilon: float) -> Limits:
    return _COARSE if epsilon > EPSILON["float32"] else _FINE if epsilon > EPSILON["float64"] else _DOUBLE


def floor_for(precision: str) -> float:
    """The rounding that a case's `precision` accepts, where that is coarser than float32's."""
    return EPSILON[precision] if precision in ("float16", "bfloat16") else 0.0


def size_of(magnitudes: np.ndarray) -> tuple[float, float]:
    """Root mean square and maximum, without overflow or underflow in the squares."""
    largest = float(magnitudes.max(initial=0.0))
    if not 0 < largest < np.inf:
        return largest, largest
    scaled = magnitudes / largest
    return largest * float(np.sqrt(np.einsum("i,i", scaled, scaled) / scaled.size)), largest


class Pair:
    """Two arrays of one shape and type. Distances cover the elements that are finite in both."""

    def __init__(self, reference: np.ndarray, candidate: np.ndarray, floor: float = 0.0) -> None:
        self.reference, self.candidate = reference, candidate
        self.dtype = dtype_name(reference)
        self.inexact = self.dtype in EPSILON
        self.epsilon = max(EPSILON[self.dtype], floor) if self.inexact else 0.0
        self.limits = limits_for(self.epsilon)
        self.tiny = _TINY.get(self.dtype, 1.2e-38)
        self.finite = np.isfinite(reference).reshape(-1) & np.isfinite(candidate).reshape(-1)
        self._kept = slice(None) if self.finite.all() else self.finite

    def values(self, array: np.ndarray) -> np.ndarray:
        return widen(array.reshape(-1)[self._kept])

    def apart(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """The distance at each element. A third run that is not finite there shows nothing."""
        one, other = self.values(first), self.values(second)
        if not self.inexact:
            return np.asarray(one != other, np.float64)  # an index is right or wrong, never near
        distance: np.ndarray = np.abs(one - other)
        if not np.isfinite(distance.max(initial=0.0)):
            distance[~(np.isfinite(one) & np.isfinite(other))] = 0
        return distance

    def gap(self, first: np.ndarray, second: np.ndarray) -> Gap:
        return self._by_band(self.apart(first, second))

    @cached_property
    def difference(self) -> Gap:
        return self.gap(self.reference, self.candidate)

    @cached_property
    def scale(self) -> Gap:
        """The size of the reference."""
        return self._by_band(self._magnitudes)

    @cached_property
    def rounding(self) -> Gap:
        """One unit of rounding."""
        return np.maximum(self.scale * self.epsilon, self.tiny)

    def within(self, gap: Gap, allowance: Gap) -> bool:
        return bool((gap[0] <= allowance[0]).all() and (gap[1:] <= allowance[1:] * _BAND_SLACK).all())

    def relative(self, gap: Gap) -> float | None:
        ratio = gap[0, 0] / self.scale[0, 0] if self.scale[0, 0] else 0.0 if gap[0, 0] == 0 else np.inf
        return float(ratio) if np.isfinite(ratio) else None

    def beyond(self, allowance: Gap) -> np.ndarray:
        """Which of the finite elements differ by more than the allowance for any one element."""
        distance = self.apart(self.reference, self.candidate)
        found: np.ndarray = distance > allowance[0, 1]
        for band, allowed in zip(self._bands, allowance[1:, 1], strict=True):
            found |= band & (distance > allowed * _BAND_SLACK)
        return found

    def _by_band(self, magnitudes: np.ndarray) -> Gap:
        return np.array([size_of(magnitudes), *(size_of(magnitudes[band]) for band in self._bands)])

    @cached_property
    def _magnitudes(self) -> np.ndarray:
        return np.abs(self.values(self.reference)) if self.inexact else np.ones(self.reference.size)

    @cached_property
    def _bands(self) -> list[np.ndarray]:
        return [self._magnitudes <= top for top in self._tops]

    @cached_property
    def _tops(self) -> list[float]:
        """Upper bounds of nested sets of smaller elements, so that a mask's -1e30 hides nothing."""
        magnitudes = self._magnitudes
        # Distinct values, so that a constant counts once however often it stands. An odd stride avoids columns.
        sample = np.unique(magnitudes[:: magnitudes.size // 4096 | 1])
        sample = sample[sample > 0]
        if not sample.size:
            return []
        top, largest = float(sample[(sample.size - 1) // 2]) * _BULK, float(magnitudes.max())
        tops: list[float] = []
        while top < largest and len(tops) < _MOST_BANDS:
            tops.append(top)
            top = max(top * _BAND_RATIO, float(sample[sample > top].min(initial=largest)) * _BULK)
        return tops

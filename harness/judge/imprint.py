"""A few numbers that tell how far one result is from another, without either."""

import base64
import hashlib
import math
import struct
import zlib
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from ..comparison.dtypes import dtype_name, is_inexact, widen
from ..comparison.spool import STRETCH, stretches

_SUMS = 8
# The first byte tells the method, since imprints that were made in different ways cannot be compared.
_METHOD, _LAYOUT = 1, struct.Struct(f"<BIQd{_SUMS}d2f")
# Of the weights. With a large prime in it, they do not repeat with the rows of an array.
_PERIOD = 8 * 8191
# Elements from this size on are a mask, such as -1e9 before a softmax, if they are this multiple of all others.
_MASK, _MASK_GAP = 1e8, 1e4


class Imprint(NamedTuple):
    # A hash of its shape, its type, and where it is masked or not finite.
    form: int
    elements: int
    # Its root mean square.
    scale: float
    # Of its elements over their norm, with fixed random weights. The distance of two results carries over to these.
    sums: tuple[float, ...]
    # Relative: how far the runs of one night were apart, and how far it was from the reference.
    spread: float = 0.0
    error: float = 0.0

    def text(self) -> str:
        noise = (min(figure, 1e30) for figure in (self.spread, self.error))
        return base64.b64encode(
            _LAYOUT.pack(_METHOD, self.form, self.elements, self.scale, *self.sums, *noise)
        ).decode()

    @classmethod
    def read(cls, text: str) -> Self | None:
        try:
            method, form, count, scale, *sums, spread, error = _LAYOUT.unpack(base64.b64decode(text))
        except (ValueError, struct.error):
            return None
        return cls(form, count, scale, tuple(sums), spread, error) if method == _METHOD else None

    def growth(self, other: Self) -> float:
        return abs(other.scale - self.scale) / (self.scale or other.scale or 1)

    def distance(self, other: Self) -> float:
        """An estimate of the relative root mean square of their difference."""
        return math.hypot(self.growth(other), math.dist(self.sums, other.sums)) if self.form == other.form else math.inf


def imprint_of(array: np.ndarray, error: float = 0.0) -> Imprint:
    """A mask is left out, as it would drown all the rest. `error` is relative to the whole array."""
    whole = _summed(array, math.inf)
    if not (is_inexact(array) and whole.scale * math.sqrt(whole.elements) >= _MASK and _has_mask(array)):
        return whole._replace(error=error)
    rest = _summed(array, _MASK)
    return rest._replace(error=error * whole.scale / rest.scale)


def _has_mask(array: np.ndarray) -> bool:
    below, above = 0.0, math.inf
    for sizes in map(np.abs, _values(array)):
        below = max(below, float(sizes[sizes < _MASK].max(initial=0)))
        above = min(above, float(sizes[sizes >= _MASK].min(initial=math.inf)))
    return 0 < below * _MASK_GAP <= above < math.inf


@np.errstate(all="ignore")
def _summed(array: np.ndarray, limit: float) -> Imprint:
    """Of an element that is not below `limit`, only the place and the sign count."""
    form, done = zlib.crc32(f"{array.shape} {dtype_name(array)}".encode()), 0
    # Over the largest magnitude so far, so that no square overflows.
    largest, squares, sums = 0.0, 0.0, np.zeros(_SUMS)
    for values in _values(array):
        if not (counted := np.abs(values) < limit).all():
            places = np.flatnonzero(~counted)
            kinds = np.nan_to_num(np.sign(values[places]) * (1 + np.isinf(values[places]))).astype("<i8")
            form, values = zlib.crc32(((places + done) * 5 + kinds).tobytes(), form), np.where(counted, values, 0)
        if (top := float(np.abs(values).max(initial=0))) > largest:
            squares, sums, largest = squares * (largest / top) ** 2, sums * (largest / top), top
        values = values / (largest or 1)
        squares += float(np.square(values).sum())
        values *= _weights()[done % _PERIOD :][: values.size]
        sums += [values[(first - done) % _SUMS :: _SUMS].sum() for first in range(_SUMS)]
        done += values.size
    norm = math.sqrt(squares)
    return Imprint(form, done, largest * (norm / math.sqrt(done or 1)), tuple(sums / (norm or 1)))


def _values(array: np.ndarray) -> Iterator[np.ndarray]:
    for (part,) in stretches(array):
        wide = widen(part)
        yield np.ascontiguousarray(wide).view(np.float64) if wide.dtype.kind == "c" else wide.astype(np.float64)


@cache
def _weights() -> np.ndarray:
    """Their sizes differ too, or two elements that change places would often leave a sum as it was.

    Not from NumPy's generators, whose streams may change with the very upgrade that is being tested.
    """
    uniform = np.frombuffer(hashlib.shake_128(b"imprint").digest(4 * _PERIOD), "<i4") / 2.0**31
    weights = uniform + np.copysign(0.5, uniform)
    return np.resize(weights / math.sqrt(13 / 12), _PERIOD + 2 * STRETCH)  # so that their mean square is 1

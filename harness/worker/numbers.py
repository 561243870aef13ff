"""Host arrays of any type, bfloat16 included, and the seeded numbers that all targets must share."""

from __future__ import annotations

import zlib
from typing import Any

import numpy as np

try:
    from ml_dtypes import bfloat16

    BFLOAT16: np.dtype[Any] = np.dtype(bfloat16)
except ImportError:
    BFLOAT16 = np.dtype([("bfloat16", "u2")])  # the bits alone: enough to carry and convert

Arrays = dict[str, np.ndarray]

# The gap between 1 and the next number.
EPSILON = {
    "float64": 2.0**-52,
    "complex128": 2.0**-52,
    "float32": 2.0**-23,
    "complex64": 2.0**-23,
    "float16": 2.0**-10,
    "bfloat16": 2.0**-7,
}


def dtype_name(array: np.ndarray) -> str:
    return "bfloat16" if array.dtype == BFLOAT16 else str(array.dtype.name)


def dtypes_of(arrays: Arrays) -> dict[str, str]:
    return {name: dtype_name(array) for name, array in arrays.items()}


def dtype_of(name: str) -> np.dtype[Any]:
    return BFLOAT16 if name == "bfloat16" else np.dtype(name)


def is_inexact(array: np.ndarray) -> bool:
    return dtype_name(array) in EPSILON


def portable(array: np.ndarray) -> np.ndarray:
    """The array in a type that the wire carries: 8-bit floats and long doubles are converted."""
    if array.dtype.kind in "biu" or is_inexact(array):
        return array
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64 if array.itemsize > 8 else "f4")


def widen(array: np.ndarray) -> np.ndarray:
    """float64 or complex128. Integers and booleans stay as they are."""
    if array.dtype == BFLOAT16:
        array = np.asarray(array.view(np.uint16).astype(np.uint32) << np.uint32(16)).view(np.float32)
    with np.errstate(invalid="ignore"):
        return array.astype(np.result_type(array, np.float64), copy=False) if is_inexact(array) else array


def narrow(values: np.ndarray, name: str) -> np.ndarray:
    """Round to the named type."""
    with np.errstate(over="ignore"):
        if name != "bfloat16":
            return np.asarray(values).astype(name, copy=False)
        bits = np.array(values, np.float32).reshape(-1).view(np.uint32)
    to_even = (bits + np.uint32(0x7FFF) + ((bits >> 16) & 1)) >> 16
    return to_even.astype(np.uint16).view(BFLOAT16).reshape(np.shape(values))


def seeded_normal(seed: int, name: str, shape: tuple[int, ...], dtype: str) -> np.ndarray:
    # RandomState is the stream that NumPy has frozen, so targets with different releases agree.
    stream = np.random.RandomState([seed, zlib.crc32(name.encode())])
    values: Any = stream.standard_normal(shape)
    if dtype.startswith("complex"):
        values = values + 1j * stream.standard_normal(shape)
    return narrow(values, dtype)


def scatter_of(values: np.ndarray, seed: int) -> np.ndarray:
    """A number in [-1, 1] for each element, which depends only on the seed and the element's magnitude.

    Equal elements move alike, so ties stay ties and a symmetric matrix stays symmetric.
    """
    with np.errstate(over="ignore"):
        bits = np.abs(values).astype(np.float32).reshape(-1).view(np.uint32)
    bits += np.uint32(zlib.crc32(str(seed).encode()))
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 0x9E3779B1)):
        bits ^= bits >> shift
        bits *= np.uint32(factor)
    return np.reshape(bits.view(np.int32) * 2.0**-31, values.shape)


def nudged(values: np.ndarray, size: float, seed: int, dtype: str) -> np.ndarray:
    """Wide `values`, each moved by up to `size` of itself, and still finite as `dtype`."""
    # Whole numbers are masks, labels and counts, which code compares exactly and rounding never moves.
    # A glance at the first few settles it for most arrays.
    if all(np.array_equal(part, np.rint(part)) for part in (values.flat[:64], values)):
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        moved = values * (1 + size * scatter_of(values, seed))
        return np.where(np.abs(moved) < (6e4 if dtype == "float16" else 3e38), moved, values)


def direction(values: np.ndarray, seed: int) -> np.ndarray:
    """A direction for finite differences, in proportion to each element so that a step keeps its sign."""
    finite = np.where(np.isfinite(values), values, 0)
    usual = float(np.median(np.abs(finite))) if finite.size else 0.0
    along = np.where(values == 0, usual or 1.0, finite) * scatter_of(values, seed)
    return np.asarray(along * (1 + 1j * scatter_of(values, ~seed)) if values.dtype.kind == "c" else along)


def untied_directions(values: np.ndarray, seed: int) -> list[np.ndarray]:
    """Where `direction` would move most elements alike, as in a bias of zeros: two that do not, and their sum."""
    if not values.size or 2 * np.unique(np.abs(values)).size > values.size or not np.isfinite(values).all():
        return []
    size = np.where(values == 0, float(np.median(np.abs(values))) or 1.0, np.abs(values))
    pair = [size * seeded_normal(seed, f"untied.{i}", values.shape, dtype_name(values)) for i in range(2)]
    if values.ndim > 1 and np.array_equal(values, np.swapaxes(values, -1, -2).conj()):
        # Code that takes a symmetric matrix reads half of it.
        pair = [along + np.swapaxes(along, -1, -2).conj() for along in pair]
    return [*pair, pair[0] + pair[1]]


def inner(first: np.ndarray, second: np.ndarray, conjugate: bool = True) -> float:
    """The real inner product, in float64."""
    wide = widen(first)
    with np.errstate(all="ignore"):
        return float(np.sum((wide.conj() if conjugate else wide) * widen(second)).real)

"""What can be said of two runs that drew other random numbers."""

from __future__ import annotations

import numpy as np

from harness.comparison.dtypes import widen
from harness.comparison.finding import Comparison
from harness.comparison.keys import Key, Kind
from harness.comparison.sides import Sides
from harness.comparison.spool import stretches
from harness.notes import Code

_OTHER_NUMBERS = (
    "the model drew random numbers, which differ between devices; "
    "use eval mode or dropout 0, or pass the noise or mask in as an input"
)


def despite_other_draws(sides: Sides, rough: Comparison) -> Comparison:
    """Other numbers explain other values, and even another length. They explain nothing else."""

    def is_broken(key: Key) -> bool:
        if key not in sides.expected or key not in sides.actual:
            return key.kind is Kind.OUTPUT
        expected, actual = sides.expected[key], sides.actual[key]
        lost = actual.size and _finite_count(expected) == expected.size and not _finite_count(actual)
        return bool(expected.dtype != actual.dtype or expected.ndim != actual.ndim or lost)

    broken = [finding for finding in rough.wrong if is_broken(finding.key)]
    return Comparison(broken, [Code.RANDOM.note(_OTHER_NUMBERS)], shown=False)


def _finite_count(array: np.ndarray) -> int:
    return sum(int(np.count_nonzero(np.isfinite(widen(part)))) for (part,) in stretches(array))

"""Judges a gradient by the float64 finite differences that a worker has measured."""

from typing import Literal

import numpy as np

from harness.judge.allowance import Referee, can_referee
from harness.judge.pair import Pair
from harness.judge.result import Diff
from harness.worker.numbers import Arrays

# Of the slope: ten times below the smallest fault that must be caught.
_AGREEMENT = 1e-4

Answer = Literal["agrees", "differs", "unclear"]


def slope_diffs(tables: Arrays) -> dict[str, Diff]:
    diffs = {name: _slope_diff(name, table) for name, table in tables.items() if not name.startswith("untied.")}
    for name, diff in diffs.items():
        untied = tables.get(f"untied.{name}")
        if diff.ok and untied is not None and _is_smooth(untied) and not (other := _slope_diff(name, untied)).ok:
            diffs[name] = other
    return diffs


def _is_smooth(table: np.ndarray) -> bool:
    """Equal elements may sit on a kink. There the two sides differ, as for a maximum, or slopes do not add, as for a
    median. The last direction is the sum of the two before it."""
    ahead, behind = table[:, 2], table[:, 3]
    one, other, both = measured = (ahead + behind) / 2
    doubt = max(np.abs(ahead - behind).max(), abs(one + other - both))
    return bool(doubt < np.abs(measured - table[:, 0]).max() / 20)


def _slope_diff(name: str, table: np.ndarray) -> Diff:
    """`table` has a row per direction: claimed slope, rounding, then forward and backward difference per step."""
    answers = [_answer(row, float(np.abs(table[:, 0]).max())) for row in table]
    diff = Diff(name=name, ok="differs" not in answers, rule="finite_differences", checked=set(answers) != {"unclear"})
    if not diff.ok:
        row = table[answers.index("differs")]
        measured = np.nanmedian(row[2:].reshape(-1, 2).mean(axis=1))
        diff.problem = f"along a seeded direction its slope is {row[0]:.6g}, and finite differences give {measured:.6g}"
    return diff


def strays(results: Arrays, exact: Arrays) -> list[Diff]:
    """Gradients that are grossly off their float64 form, although the outputs are not."""
    referees = {
        name: Referee(pair, exact[name], None)
        for name, array in results.items()
        if name in exact and (pair := Pair(array, array)).inexact and can_referee(pair, exact[name])
    }
    far = [name for name, referee in referees.items() if not referee.credible]
    outputs = [r for name, r in referees.items() if name.startswith("output")]
    if any(referee.cpu_error[0, 0] > referee.pair.limits.doubt * referee.pair.rounding[0, 0] for referee in outputs):
        return []  # the float64 run computed something else
    problem = "it is more than 10% off the float64 gradient on both devices"
    return [Diff(name=n, ok=False, rule="finite_differences", problem=problem) for n in far if n.startswith("grad")]


def _answer(row: np.ndarray, scale: float) -> Answer:
    claimed, rounding = row[:2]
    ahead, behind = row[2::2], row[3::2]
    measured = (ahead + behind) / 2
    # The smallest step is 2**-21, and a function's rounding is divided by it.
    miss, noise = np.abs(measured - claimed), 16 * rounding * 2.0**21
    if (miss <= _AGREEMENT * scale + noise).any():
        return "agrees"
    if np.isnan(claimed):
        return "differs" if np.isfinite(measured).all() else "unclear"
    # At a kink the two sides disagree, and under coarse rounding the steps do.
    # A step that changes nothing at all may have vanished in a cast to 16 bits.
    smooth = measured[(np.abs(ahead - behind) < miss / 2) & (measured != 0)]
    steady = any(abs(a - b) < abs(a - claimed) / 10 for i, a in enumerate(smooth) for b in smooth[:i])
    return "differs" if steady else "unclear"

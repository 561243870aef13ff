"""From findings about arrays to the `Diff` that a report shows."""

import math
from collections.abc import Iterable

import numpy as np

from harness.judge.allowance import Finding
from harness.judge.pair import Pair
from harness.judge.result import Diff, Value
from harness.worker.numbers import Arrays, dtype_name, is_inexact, widen

_PROFILE_POINTS = 64


def structural_diff(name: str, reference: np.ndarray | None, candidate: np.ndarray | None) -> Diff | None:
    """A difference of presence, shape or type. None where the two can be compared element by element."""
    if reference is None or candidate is None:
        present = candidate if reference is None else reference
        assert present is not None
        # Autodiff says "no dependence" with nothing on one path, and with zeros on another.
        ok = name.startswith("grad") and not widen(present).any()
        problem = f"missing on the {'reference' if reference is None else 'candidate'}"
        return _described(name, present, ok=ok, rule="structure", problem=None if ok else problem)
    for what, ours, theirs in (
        ("shape", list(reference.shape), list(candidate.shape)),
        ("dtype", dtype_name(reference), dtype_name(candidate)),
    ):
        if ours != theirs:
            problem = f"{what} is {ours} on the reference and {theirs} on the candidate"
            return _described(name, reference, ok=False, rule="structure", problem=problem)
    return None


def identical(reference: np.ndarray, candidate: np.ndarray) -> bool:
    """Equal to the last bit."""
    if reference.shape != candidate.shape or reference.dtype != candidate.dtype:
        return False
    return reference is candidate or reference.tobytes() == candidate.tobytes()


def all_identical(first: Arrays, second: Arrays) -> bool:
    return first.keys() == second.keys() and all(identical(first[name], second[name]) for name in first)


def identical_diff(name: str, array: np.ndarray) -> Diff:
    return _described(name, array, ok=True, checked=bool(np.isfinite(array).any() or np.isinf(array).any()), error=0.0)


def misplaced(pair: Pair) -> np.ndarray:
    """Where NaN and infinity do not match in place and kind, or where integers differ."""
    reference, candidate = pair.reference.reshape(-1), pair.candidate.reshape(-1)
    if not is_inexact(reference):
        return np.asarray(reference != candidate)
    found = np.zeros(reference.size, bool)
    ours, theirs = widen(reference[~pair.finite]), widen(candidate[~pair.finite])
    for one, other in ((ours.real, theirs.real), (ours.imag, theirs.imag)):
        alike = (one == other) | (np.isnan(one) & np.isnan(other)) | (np.isfinite(one) & np.isfinite(other))
        found[~pair.finite] |= ~alike
    return found


def diff_of(name: str, pair: Pair, finding: Finding, exact: np.ndarray | None = None) -> Diff:
    diff = _described(name, pair.reference, ok=finding.ok, rule=finding.rule)
    if is_inexact(pair.reference):
        diff.error = pair.relative(pair.difference)
        if finding.allowance is not None:
            diff.allowed = pair.relative(finding.allowance)
            zeros_would_pass = bool((finding.allowance[0] >= pair.scale[0]).all())
            diff.checked = not finding.ok or not zeros_would_pass
        if finding.ok and not pair.finite.any():
            diff.checked = False
    if not finding.ok:
        wrong = misplaced(pair)
        if is_inexact(pair.reference):
            wrong[pair.finite] = _beyond(pair, finding)
        locate(diff, pair, wrong, exact)
    return diff


def _beyond(pair: Pair, finding: Finding) -> np.ndarray:
    if finding.allowance is not None:
        # Where no single element stands out, those that raise the mean are the ones that differ.
        for allowance in (finding.allowance, finding.allowance[:, [0, 0]]):
            if (found := pair.beyond(allowance)).any():
                return found
    found = pair.beyond(pair.limits.rounding * pair.rounding)
    return found if found.any() or misplaced(pair).any() else pair.apart(pair.reference, pair.candidate) > 0


def locate(diff: Diff, pair: Pair, wrong: np.ndarray, exact: np.ndarray | None) -> None:
    """Fill in where and how large a mismatch is. `wrong` marks the flattened elements that differ."""
    reference, candidate = _as_floats(pair.reference), _as_floats(pair.candidate)
    distance = np.where(pair.finite, np.abs(reference - candidate), np.where(wrong, np.inf, 0))
    worst = int(np.argmax(np.where(wrong, distance, -1)))
    diff.differing = int(wrong.sum())
    diff.index = [int(i) for i in np.unravel_index(worst, pair.reference.shape)]
    diff.reference, diff.candidate = _value(pair.reference, worst), _value(pair.candidate, worst)
    if exact is not None and exact.shape == pair.reference.shape:
        diff.exact = _value(exact, worst)
        # Over all that differ, and by a clear margin: a referee with other random numbers is far from both.
        truth = _as_floats(exact)[wrong]
        ours, theirs = (_distance(side[wrong], truth) for side in (reference, candidate))
        diff.nearer = "reference" if 2 * ours < theirs else "candidate" if 2 * theirs < ours else "both"
    largest = float(distance.max())
    if 0 < largest < math.inf:  # huge integers may differ by less than a float can tell
        magnitude = np.abs(reference[pair.finite])
        # Split between the two terms, so that neither a large element nor a zero needs an absurd figure.
        usual = float(magnitude.mean()) if magnitude.size else 0.0
        ratio = float((distance[pair.finite] / (magnitude + usual)).max(initial=0.0)) if usual else math.inf
        fits = 0 < ratio * usual < 1e300
        diff.rtol, diff.atol = (_rounded_up(ratio), _rounded_up(ratio * usual)) if fits else (0.0, _rounded_up(largest))
    parts = np.array_split(distance, min(_PROFILE_POINTS, distance.size))
    diff.profile = [float(f"{top:.3g}") if (top := part.max()) < 1e308 else None for part in parts]


def in_order(names: Iterable[str]) -> list[str]:
    """Outputs, then state, then gradients: the order in which they are computed."""
    rank = {"state": 1, "grad1": 2, "grad": 3}
    return sorted(dict.fromkeys(names), key=lambda name: rank.get(name.partition(".")[0], 0))


def weights_behind(names: Iterable[str]) -> dict[str, str]:
    """For each result that is changed state, the name of the weight that it started as."""
    return {name: "module" + name.removeprefix("state") for name in names if name.partition(".")[0] == "state"}


def _described(name: str, array: np.ndarray, **fields: object) -> Diff:
    return Diff.model_validate(
        {"name": name, "shape": array.shape, "dtype": dtype_name(array), "size": array.size, **fields}
    )


def _as_floats(array: np.ndarray) -> np.ndarray:
    flat = widen(array.reshape(-1))
    return flat if is_inexact(flat) else flat.astype(np.float64)


def _distance(values: np.ndarray, truth: np.ndarray) -> float:
    with np.errstate(all="ignore"):
        apart = ~((values == truth) | (np.isnan(values) & np.isnan(truth)))
        return float(np.nan_to_num(np.abs(values - truth)[apart], nan=np.inf, posinf=np.inf).sum())


def _value(array: np.ndarray, index: int) -> Value:
    value = widen(array.reshape(-1)[index : index + 1]).item()
    return str(value) if isinstance(value, complex) or not math.isfinite(value) else value


def _rounded_up(value: float) -> float:
    return float(f"{min(max(value, 5e-324) * 1.06, 1.7e308):.2g}")

"""Whether a case's results have moved since an earlier run. docs/nightly.md gives the rule."""

import math
from collections.abc import Mapping, Sequence

from ..comparison.check import check
from ..comparison.dtypes import EPSILON, dtype_name
from ..comparison.finding import Finding
from ..comparison.keys import Results, in_order
from ..comparison.screen import identical, is_zero
from ..comparison.subject import PLAIN, Recorded
from .compare import diff_of
from .imprint import Imprint, imprint_of
from .result import Diff, Drift

# A move must be this multiple of what the result's own runs, and its own rounding errors, differ by.
_BEYOND_SPREAD, _BEYOND_ERROR = 3.0, 3.0
# Below these, the order of a sum on the host is explanation enough.
_LEAST, _LEAST_64_BIT = 16 * EPSILON["float32"], 1e-12
_MOST_NAMES = 8
# With no error of its own, so that a gradient which is only rounding noise may appear.
_ABSENT = Imprint(form=-1, elements=0, scale=0.0, sums=(), error=math.inf)


def imprints_of(runs: Sequence[Results], diffs: Sequence[Diff], has_failed: bool) -> dict[str, str]:
    """By result name. `diffs` hold the first of the runs against the reference."""
    errors = {diff.name: _error_of(diff) for diff in diffs}
    imprints = {}
    for key in in_order(key for run in runs for key in run):
        array, *others = (run[key] for run in runs if key in run)
        # Autodiff says "no dependence" with nothing in one release, and with zeros in another.
        if key.is_gradient and all(map(is_zero, [array, *others])):
            continue
        first = imprint_of(array, errors.get(str(key), math.inf if has_failed else 0.0))
        each = [first, *(imprint_of(other) for other in others if not identical(other, array))]
        comes_and_goes = 1 + len(others) < len(runs)
        spread = math.inf if comes_and_goes else max(one.distance(other) for one in each for other in each)
        least = _LEAST if EPSILON.get(dtype_name(array), 0) >= EPSILON["float32"] else _LEAST_64_BIT
        imprints[str(key)] = first._replace(spread=max(spread, least / _BEYOND_SPREAD)).text()
    return imprints


def drift_between(then: Mapping[str, str], now: Mapping[str, str]) -> Drift | None:
    pairs = _pairs(then, now)
    sizes = {name: one.distance(other) for name, (one, other) in pairs.items()}
    return _drift(sizes, [name for name, pair in pairs.items() if _has_moved(*pair)]) if pairs else None


def drift_in_full(saved: Results, results: Results, then: Mapping[str, str], now: Mapping[str, str]) -> Drift:
    """The one check finds what differs, and the imprints say how much each result varies by itself."""
    pairs, findings = _pairs(then, now), check(Recorded({PLAIN: saved}), Recorded({PLAIN: results})).findings
    sizes, diffs = {}, []
    for finding in findings:
        name = str(finding.key)
        sizes[name] = _error_of(finding)
        if _differs_in_full(finding, *pairs[name]) if name in pairs else not finding.ok:
            diffs.append(diff_of(finding).model_copy(update={"sides": ["saved", "now"]}))
    drift = _drift(sizes, [diff.name for diff in diffs])
    drift.in_full, drift.diffs = True, [diff for diff in diffs if diff.name in drift.names]
    return drift


def _differs_in_full(finding: Finding, one: Imprint, other: Imprint) -> bool:
    """A mismatch of a few elements may be small for the whole. It stands if the check allowed for all the noise."""
    is_beyond_noise = _noise(one, other) < max(min(_error_of(finding), 1.0), min(finding.allowed or 0.0, 1.0))
    return _has_moved(one, other) or (not finding.ok and is_beyond_noise)


def _pairs(then: Mapping[str, str], now: Mapping[str, str]) -> dict[str, tuple[Imprint, Imprint]]:
    """A result that one night lacks has changed in form, unless it comes and goes anyway."""
    if not all(any(map(Imprint.read, night.values())) for night in (then, now)):
        return {}
    pairs = {}
    for name in {**now, **then}:
        one, other = (Imprint.read(night[name]) if name in night else _ABSENT for night in (then, now))
        if one and other:
            pairs[name] = one, other
    return pairs


def _drift(sizes: dict[str, float], moved: list[str]) -> Drift:
    moved = sorted(moved, key=lambda name: -sizes[name])
    size = sizes[moved[0]] if moved else max(sizes.values(), default=0.0)
    return Drift(changed=bool(moved), size=size if math.isfinite(size) else None, names=moved[:_MOST_NAMES])


def _noise(one: Imprint, other: Imprint) -> float:
    """A library may choose another kernel in each process, which rounds otherwise, though no worse."""
    return max(_BEYOND_SPREAD * max(one.spread, other.spread), _BEYOND_ERROR * min(one.error, other.error))


def _has_moved(one: Imprint, other: Imprint) -> bool:
    if one.form != other.form:
        return _noise(one, other) < 1
    # Rounding errors have no direction, so they move the scale of a large result less than they move its elements.
    share = min(1.0, max(4 / math.sqrt(one.elements or 1), 0.1))
    by_rounding = _BEYOND_ERROR * min(one.error, other.error) * share
    of_scale = max(_BEYOND_SPREAD * max(one.spread, other.spread), by_rounding)
    return one.distance(other) > _noise(one, other) or one.growth(other) > of_scale


def _error_of(diff: Diff | Finding) -> float:
    return diff.error if diff.error is not None else 0.0 if diff.ok else math.inf

"""Whether a case has become slower or bigger than in an earlier run. docs/nightly.md gives the rule."""

import math
from collections.abc import Callable, Sequence
from statistics import median

from ..words import Metric
from .result import Cost, Round

# Fresh processes in one measurement. A change is then measured as often again.
ROUNDS = 3
_FACTOR = 1.1
_SIGNIFICANCE = 0.002
# Several threads together can wait for more than all of the time.
_MOST_WAITING = 0.75
# The measured share leaves out the host's own work in synchronising. That is at most this, however long the call.
_SYNCHRONISING_SECONDS = 1e-4

_Pick = Callable[[list[float]], float]


def cost_of(rounds: Sequence[Round], first_call: float) -> Cost:
    seconds = _seconds(rounds)
    return Cost(
        seconds=seconds, compile_seconds=max(0.0, first_call - seconds), peak_bytes=_peak(rounds), rounds=list(rounds)
    )


def held_against(then: Cost, now: Cost) -> Cost:
    first, again = now.rounds[:ROUNDS], now.rounds[ROUNDS:]
    moves = moves_between(then.rounds, first)
    confirmed = sorted(metric for metric, _ in moves.items() & moves_between(then.rounds, again).items())
    # It may be the host's doing or the case's, and a later run can tell.
    is_doubted = "time" not in confirmed and all(_took_longer(then.rounds, half) for half in (first, again) if half)
    suspected: set[Metric] = set() if again else set(moves)
    figures = {
        "changed": bool(confirmed),
        "metrics": confirmed,
        "unconfirmed": sorted(suspected | ({"time"} if is_doubted else set())),
        "time_ratio": now.seconds / then.seconds if then.seconds else None,
        "memory_ratio": now.peak_bytes / then.peak_bytes if now.peak_bytes is not None and then.peak_bytes else None,
    }
    return now.model_copy(update=figures)


def reaching_back(in_doubt: Cost | None, earlier: Cost) -> Cost:
    """The baseline in place of a night that is in doubt. Held against that, a real change would never be reported."""
    if not in_doubt or "memory" not in in_doubt.metrics:
        return earlier
    # Its change in memory has been reported, so its peak stands.
    peak = {"peak_bytes": in_doubt.peak_bytes}
    rounds = [each.model_copy(update=peak) for each in earlier.rounds]
    return earlier.model_copy(update={**peak, "rounds": rounds, "metrics": ["memory"]})


def moves_between(then: Sequence[Round], now: Sequence[Round]) -> dict[Metric, int]:
    """For each metric that has moved: 1 if it rose, and -1 if it fell."""
    if not (then and now):
        return {}
    moves: dict[Metric, int] = {
        # The earlier night cannot be measured again, so a fall must be beyond the host at its worst on that night.
        "time": _is_slower(then, now, min) - _is_slower(now, then, max),
        "memory": _is_bigger(then, now) - _is_bigger(now, then),
    }
    return {metric: move for metric, move in moves.items() if move}


def has_risen(cost: Cost) -> bool:
    ratios = {"time": cost.time_ratio, "memory": cost.memory_ratio}
    return any((ratios[metric] or float("inf")) > 1 for metric in cost.metrics)


def _is_slower(quick: Sequence[Round], slow: Sequence[Round], host_at: _Pick) -> bool:
    """And by more than the host explains. Other work can only add time, so each side counts at its best."""
    least = _FACTOR * _hosts_part(quick, slow, host_at) * max(_spread(quick), _spread(slow))
    fastest = _ratio(quick, slow, lambda each: each.fastest) or math.inf
    return min(fastest, _best(slow) / _best(quick)) >= least and _took_longer(quick, slow)


def _spread(rounds: Sequence[Round]) -> float:
    """Of a usual call to the fastest. A neighbour that slows most calls so much may have slowed the fastest as well.

    The yardsticks miss that, since they are short enough to fall into its pauses.
    """
    return max(1.0, _best(rounds) / min(each.fastest or math.inf for each in rounds))


def _took_longer(quick: Sequence[Round], slow: Sequence[Round]) -> bool:
    if _seconds(slow) < _FACTOR * _seconds(quick) or _best(slow) < _FACTOR * _best(quick):
        return False
    from scipy.stats import mannwhitneyu

    return bool(mannwhitneyu(_samples(slow), _samples(quick)).pvalue < _SIGNIFICANCE)


def _hosts_part(quick: Sequence[Round], slow: Sequence[Round], host_at: _Pick) -> float:
    """The factor by which a slower or a busier host would have slowed the call."""
    slowing = max(
        _ratio(quick, slow, lambda each: each.yardstick, host_at) or 1,
        _ratio(quick, slow, lambda each: each.memory_yardstick, host_at) or 1,
        1,
    )
    crowding = _ratio(quick, slow, lambda each: 1 / (1 - min(each.waiting, _MOST_WAITING)), host_at) or 1
    share = min(1.0, max(each.host_share for each in quick) + _SYNCHRONISING_SECONDS / _best(quick))
    return (1 + share * (slowing - 1)) * max(crowding, 1)


def _ratio(
    quick: Sequence[Round], slow: Sequence[Round], figure: Callable[[Round], float | None], pick: _Pick = min
) -> float | None:
    """Of the slow side's figure that `pick` chooses, to the quick side's least."""
    below, above = (list(filter(None, map(figure, rounds))) for rounds in (quick, slow))
    return pick(above) / min(below) if above and below else None


def _best(rounds: Sequence[Round]) -> float:
    return min(median(each.samples) for each in rounds)


def _is_bigger(small: Sequence[Round], big: Sequence[Round]) -> bool:
    """Peaks are all but exact, so every one must be beyond every other."""
    most = max((each.peak_bytes for each in small if each.peak_bytes is not None), default=None)
    least = min((each.peak_bytes for each in big if each.peak_bytes is not None), default=None)
    if most is None or least is None:
        return False
    return least >= _FACTOR * most and least - most > max(each.grain for each in (*small, *big))


def _samples(rounds: Sequence[Round]) -> list[float]:
    return [sample for each in rounds for sample in each.samples]


def _seconds(rounds: Sequence[Round]) -> float:
    return median(_samples(rounds))


def _peak(rounds: Sequence[Round]) -> int | None:
    peaks = [each.peak_bytes for each in rounds if each.peak_bytes is not None]
    return int(median(peaks)) if peaks else None

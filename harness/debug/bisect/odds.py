"""How far passing runs can be trusted, when a bad version fails only some of the time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

# The rarest failure that the bad end is run often enough to show, at the confidence asked for.
RAREST = 0.3
# The chance of a wrong answer is shared out: the bad end may never show its failure, a bad version may pass
# every time, and the rate may be lower than it looks.
_SHARES = 4


@dataclass
class Tally:
    """What the runs of one version showed."""

    passes: int = 0
    failures: int = 0
    # Why it can be called neither good nor bad.
    skipped: str | None = None

    @property
    def runs(self) -> int:
        return self.passes + self.failures


def allowed_doubt(confidence: float) -> float:
    return (1 - confidence) / _SHARES


def patience(confidence: float) -> int:
    """How many passes at the bad end mean that there is no failure to find."""
    return math.ceil(math.log(allowed_doubt(confidence), 1 - RAREST))


def failures_wanted(confidence: float) -> int:
    """How many failures to see at the bad end. A flaky one seldom shows so many times in a row."""
    return math.ceil(math.log(allowed_doubt(confidence), RAREST)) + 1


def doubt(tallies: Sequence[Tally], good: int, bad: int) -> float:
    """The chance that the first bad version is `good` or an earlier one, whose passes were then luck.

    By Bayes' rule, with every position up to `bad` equally likely beforehand. All bad versions fail at one
    unknown rate, uniform beforehand, so even a failure that has always shown may only look steady.
    """
    failures = sum(tally.failures for tally in tallies)
    lucky = sum(tally.passes for tally in tallies[bad + 1 :])
    logs = []
    for tally in reversed(tallies[: bad + 1]):
        lucky += tally.passes
        logs.append(_log_likelihood(failures, lucky))
    weights = [math.exp(log - logs[0]) for log in logs]
    return sum(weights[bad - good :]) / sum(weights)


@cache
def _log_likelihood(failures: int, passes: int) -> float:
    return math.lgamma(failures + 1) + math.lgamma(passes + 1) - math.lgamma(failures + passes + 2)

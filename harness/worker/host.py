"""How quick and how busy the host is while a model is timed. A shared machine's speed can halve from night to night."""

from __future__ import annotations

import math
import random
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

# About 6 MB of objects, which is more than a core's own caches hold.
_OBJECTS = 100_000


class Host:
    """Its two yardsticks are work that no upgrade of a library changes."""

    def __init__(self) -> None:
        self._scattered = [str(number) for number in range(_OBJECTS)]
        random.Random(0).shuffle(self._scattered)
        self._computing = self._reading = math.inf
        self.begin()

    def begin(self) -> None:
        self._started, self._waited = time.monotonic(), _seconds_waited()

    def try_yardsticks(self) -> None:
        """A neighbour on the same core slows the first, and one that fills the shared cache the second."""
        self._computing = min(self._computing, *(timed(_compute) for _ in range(5)))
        self._reading = min(self._reading, *(timed(lambda: sum(map(len, self._scattered))) for _ in range(2)))

    def figures(self) -> dict[str, float]:
        """By their names in a report."""
        waiting = max(0.0, _seconds_waited() - self._waited) / (time.monotonic() - self._started)
        return {"yardstick": self._computing, "memory_yardstick": self._reading, "waiting": waiting}


def timed(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def _compute() -> int:
    return sum(number * number for number in range(3000))


def _seconds_waited() -> float:
    """For a core, by all threads of this process together. Zero on a kernel that does not count it."""
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9

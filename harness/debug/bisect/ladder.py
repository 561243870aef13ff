"""A row of environments for the search to climb. Each is built, or looked into, when it is first needed."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ...envs.build import build, build_dated
from ...envs.existing import Contents, Existing
from ...envs.install import BrokenError
from ...envs.recipe import Recipe
from ...envs.store import Entry, Manifest
from ...report.escape import printable
from ...words import UnableError
from .gauge import Gauge
from .journal import BisectionJournal
from .search import Reading, Reference
from .tester import Tester

# A cost that the host may explain is measured again, since a busy spell passes. After that the rung is skipped.
_TRIES_IN_DOUBT = 3


@dataclass(frozen=True)
class Rung:
    # What sets it apart from the rung before. Without a package, it is a report's environment or an existing one.
    package: str | None
    version: str
    source: Recipe | Existing
    # The versions to confirm from inside the worker.
    pins: dict[str, str]

    @property
    def recipe(self) -> Recipe | None:
        return self.source if isinstance(self.source, Recipe) else None

    def __str__(self) -> str:
        return f"{self.package} {self.version}" if self.package else self.version


class EnvironmentLadder:
    def __init__(
        self,
        rungs: Sequence[Rung],
        tester: Tester,
        journal: BisectionJournal,
        progress: Callable[[str], None],
        gauge: Gauge | None = None,
    ) -> None:
        self.rungs = rungs
        self.ready: dict[int, Entry | Contents] = {}
        # The positions that were tried, in order.
        self.visited: list[int] = []
        # Of positions that passed without showing anything: why.
        self.unverified: dict[int, str] = {}
        self._tester = tester
        self._journal = journal
        self._progress = progress
        self._gauge = gauge

    def __len__(self) -> int:
        return len(self.rungs)

    def run(self, position: int, reference: Reference) -> Reading:
        rung = self.rungs[position]
        started = time.monotonic()
        if position not in self.visited:
            self.visited.append(position)
            self._progress(f"step {len(self.visited)}: {rung}")
            try:
                source = rung.source
                self.ready[position] = build(source) if isinstance(source, Recipe) else source.contents()
            except UnableError as error:
                # A good end that cannot be imported is a good end that fails. One that cannot be had is not.
                if position == 0 and not isinstance(error, BrokenError):
                    raise
                return self._shown(rung, Reading(problem=str(error)), started)
        for _ in range(_TRIES_IN_DOUBT):
            outcome = self._read(position, reference, started)
            if not (outcome.problem and outcome.cost):
                break
            started = time.monotonic()
        return outcome

    def _read(self, position: int, reference: Reference, started: float) -> Reading:
        rung = self.rungs[position]
        python = self.ready[position].python
        other = self.ready[0].python if reference == "good" and position else None
        against = f"{rung} against {self.rungs[0]}" if other else str(rung)
        key = f"{self._identity(position)} {self._identity(0) if other else None}"
        saved = self._journal.replay(key)
        outcome = saved or self._tester.run(
            python, other, rung.pins, self._gauge.good if self._gauge and position else None
        )
        if not saved and not outcome.problem:
            self._journal.save(key, against, outcome)
        outcome = self._gauge.read(outcome, is_good_end=position == 0) if self._gauge else outcome
        if outcome.passed and outcome.message:
            self.unverified[position] = outcome.message
        return self._shown(against, outcome, None if saved else started)

    def backdate(self, position: int) -> bool:
        manifest, recipe = self.manifest(position), self.rungs[position].recipe
        if not recipe or not manifest or manifest.as_of:
            return False
        if dated := build_dated(recipe):
            self._progress(f"  trying again with the dependencies of its own day: {dated.manifest}")
            self.ready[position] = dated
        return dated is not None

    def manifest(self, position: int) -> Manifest | None:
        found = self.ready.get(position)
        return found.manifest if isinstance(found, Entry) else None

    def _identity(self, position: int) -> str:
        """A built environment's path says what it holds. The user's own may have changed since a run was saved."""
        found = self.ready[position]
        return f"{found.python} {found.digest}" if isinstance(found, Contents) else str(found.python)

    def _shown(self, what: object, outcome: Reading, started: float | None) -> Reading:
        said = f"fails, {outcome.message}" if outcome.signature else outcome.problem or outcome.message or "passes"
        when = "saved" if started is None else f"{time.monotonic() - started:.1f} s"
        self._progress(printable(f"  {what}: {said} ({when})"))
        return outcome

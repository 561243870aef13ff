"""Which runs a case gets: warm for passes, fresh for failures."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace

from harness.engine.assess import Assessor
from harness.engine.caches import StagedCache
from harness.engine.run import Reference, Run
from harness.engine.trial import Side, Trial
from harness.engine.worker import Worker
from harness.judge.outcome import Outcome
from harness.judge.tf32 import is_lone_excuse

_CONFIRMATIONS = 2
_CACHE_WRITERS = 3


class Policy:
    def __init__(self, trial: Trial, cpu: Side, candidate: Side | None, threads: ThreadPoolExecutor, room: int) -> None:
        self.trial, self.cpu, self.candidate, self.threads, self.room = trial, cpu, candidate, threads, room
        self.spec = trial.case.spec
        self.assessor = Assessor(trial, cpu, candidate)
        self.runs: list[Run] = []
        self.cache: StagedCache | None = None
        self._reference: Reference | None = None
        # Closes the workers that were started for attempts that never came.
        self._started = ExitStack()

    def perform(self, repeat: int | None) -> list[Run]:
        if self.candidate is None and self.spec.reference is False:
            return []
        with self._started:
            if self.candidate and self.spec.cache:
                self._with_cache(repeat)
            else:
                self._first(fresh=repeat is not None)
                if repeat is not None:
                    self._fresh_runs(repeat - 1, parallel=True)
                else:
                    if self.candidate and not self._failing():
                        self._assess(self.trial.attempt(self.candidate))
                    if self._failing():
                        self._fresh_runs(_CONFIRMATIONS, parallel=False)
            self._revoke_lone_excuses()
        return self.runs

    def _first(self, fresh: bool) -> None:
        """The candidate starts as soon as the reference has made the weights, and they run side by side."""
        candidate, pending = self.candidate, list[Future[Outcome]]()
        worker = self._worker(candidate, fresh=fresh) if candidate else None

        def launch() -> None:
            if candidate and not pending:
                pending.append(self.threads.submit(self.trial.attempt, candidate, worker))

        if self.trial.prepared:
            launch()
        self._renew_reference(fresh, launch)
        launch()
        self._assess(pending[0].result() if pending else None)

    def _renew_reference(self, fresh: bool, on_setup: Callable[[], None] = lambda: None) -> None:
        if self.spec.reference is False:
            return
        if fresh:
            self.trial.pool.retire(target=self.cpu.target)
            self.trial.forget(self.cpu)
        outcome, eager = self.trial.attempt(self.cpu, on_setup=on_setup), None
        if self.cpu.compiled and outcome.returned:
            eager = self.trial.attempt(replace(self.cpu, compiled=False), purpose="eager")
        self._reference = Reference(outcome, eager)

    def _reference_in_doubt(self) -> bool:
        """It failed, or it came from a used process and a result differs from it."""
        failures = self.runs[-1].failures
        if self._reference is None or self.candidate is None:
            return self._reference is not None
        if any(failure.role != "candidate" for failure in failures):
            return True
        return bool(self._reference.outcome.after) and any(failure.names for failure in failures)

    def _fresh_runs(self, count: int, parallel: bool) -> None:
        candidate = self.candidate
        while count > 0:
            batch = min(count, self.room if parallel else _CONFIRMATIONS)
            count -= batch
            # Started together, since taking the device is most of a short attempt.
            workers = [self._worker(candidate, fresh=True) if candidate else None for _ in range(batch)]
            early = [self._submit(worker) if parallel and worker else None for worker in workers]
            for worker, started in zip(workers, early, strict=True):
                pending = started or (self._submit(worker) if worker else None)
                if self._reference_in_doubt():
                    self._renew_reference(fresh=True)
                self._assess(pending.result() if pending else None)

    def _with_cache(self, repeat: int | None) -> None:
        assert self.spec.cache
        state, self.cache = self.spec.cache.state, StagedCache(self.trial.folder / "cache")
        self._renew_reference(fresh=repeat is not None)
        filled = False
        if state in ("warm", "corrupt"):
            # No run of the case: it says nothing about the cache.
            self._on_cache(1, "fill the cache")
            filled = bool(self.cache.entries())
            if state == "corrupt":
                filled = self.cache.damage(self.spec.cache.damage, self.spec.cache.files)
            self.cache.keep()
        rounds = 0
        # One round of `shared` already holds four attempts.
        while rounds < (repeat or (1 + _CONFIRMATIONS if self._failing() else 1 if state == "shared" else 2)):
            rounds += 1
            self.cache.restore()
            if self.runs and self._reference_in_doubt():
                self._renew_reference(fresh=True)
            outcomes = self._on_cache(_CACHE_WRITERS, "run") if state == "shared" else []
            outcomes += self._on_cache(1, "run")
            runs = [self.assessor.assess(self._reference, outcome) for outcome in outcomes]
            self.runs.append(next((run for run in runs if run.failures), runs[-1]))
            filled |= state in ("cold", "shared") and bool(self.cache.entries())
        if not filled:
            self.trial.notes.append(f"cache_empty: the case filled no cache, so `cache: {state}` tested nothing")

    def _on_cache(self, count: int, purpose: str) -> list[Outcome]:
        """Attempts at the same moment, each in a fresh process on the staged cache."""
        assert self.candidate and self.cache
        workers = [
            self._own(self.trial.worker(self.candidate, fresh=True, cache=self.cache.live)) for _ in range(count)
        ]
        for worker in workers:
            worker.start()
        return [pending.result() for pending in [self._submit(worker, purpose) for worker in workers]]

    def _submit(self, worker: Worker, purpose: str = "run") -> Future[Outcome]:
        assert self.candidate
        return self.threads.submit(self.trial.attempt, self.candidate, worker, purpose, keep=False)

    def _worker(self, side: Side, fresh: bool) -> Worker:
        return self._own(self.trial.worker(side, fresh=fresh))

    def _own(self, worker: Worker) -> Worker:
        def on_error(kind: object, *_: object) -> None:
            if kind is not None:
                worker.interrupt()

        self._started.push(on_error)
        return worker

    def _assess(self, outcome: Outcome | None) -> None:
        # The two sides share a server, so the candidate may have taken the reference down with it.
        if outcome and self._reference and self._reference.outcome.kind == "server_lost":
            self._renew_reference(fresh=True)
        run = self.assessor.assess(self._reference, outcome)
        self.runs.append(run)
        if run.failures and self.candidate:
            self.trial.pool.retire(target=self.candidate.target)

    def _failing(self) -> bool:
        return any(run.failures for run in self.runs)

    def _revoke_lone_excuses(self) -> None:
        passed = [run.comparison for run in self.runs if not run.failures]
        for index, run in enumerate(self.runs):
            if "tf32" in run.comparison.notes and any(is_lone_excuse(run.comparison, other) for other in passed):
                self.runs[index] = self.assessor.assess(run.reference, run.candidate, excuse_tf32=False)

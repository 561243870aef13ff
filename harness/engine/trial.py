"""One case's attempts: where each runs, what it is given, and the log of them all."""

import os
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from harness.case.case import Case
from harness.case.errors import shown
from harness.engine.gpus import turn_on
from harness.engine.pool import Pool, Target
from harness.engine.worker import Worker
from harness.judge.diffs import weights_behind
from harness.judge.failures import Tagger
from harness.judge.outcome import Outcome
from harness.judge.probe import Probe, Rerun
from harness.judge.result import AttemptRecord
from harness.worker.job import Job
from harness.worker.numbers import Arrays, dtypes_of

# Further runs are remembered for a case's later comparisons, up to this much.
_REMEMBERED_BYTES = 1 << 30


class Mistake(Exception):
    """The case is wrong in a way that showed only once its code ran."""


@dataclass(frozen=True)
class Side:
    """A target, and whether the model is compiled there."""

    target: Target
    compiled: bool

    @property
    def role(self) -> Literal["candidate", "reference"]:
        return "candidate" if self.target.is_candidate else "reference"


class Trial:
    def __init__(self, case: Case, pool: Pool, pythonpath: list[Path], overrides: dict[str, Any]) -> None:
        """`overrides` are fields of `Job` for the candidate's attempts, such as an experiment's switches."""
        self.case, self.pool, self.overrides = case, pool, overrides
        self.arrays = case.make_inputs()
        self.prepared = case.spec.library == "script"
        self.log: list[tuple[Outcome, AttemptRecord]] = []
        self.notes: list[str] = []
        # What the candidate's worker said about its library.
        self.loaded: dict[str, str] = {}
        self.switches: list[str] = []
        self.tagger = Tagger(case.spec.library, shown(case.code_path))
        self.folder = pool.new_folder()
        self._alone = False
        self._remembered: dict[tuple[Side, Probe, bool], Arrays | None] = {}
        self._job = self._make_job(pythonpath)

    def worker(self, side: Side, *, fresh: bool, cache: Path | None = None) -> Worker:
        spec = self.case.spec
        text = " ".join([self.case.code, *spec.requires]) + (f" {spec.gradient.mode}-mode" if spec.gradient else "")
        text += " compile" if spec.compile is not None else ""
        return self.pool.fresh(side.target, text, cache) if fresh or cache else self.pool.warm(side.target, text)

    def attempt(
        self,
        side: Side,
        worker: Worker | None = None,
        purpose: str = "run",
        on_setup: Callable[[], None] = lambda: None,
        keep: bool = True,
        **changes: Any,
    ) -> Outcome:
        """Run once, by default in a warm worker. `changes` are fields of `Job`. With `keep`, it stays warm."""
        fields = {"role": side.role, "device": side.target.device, "prepared": self.prepared}
        overrides = self.overrides if side.target.is_candidate else {}
        switches = [*overrides.get("switches", ()), *changes.get("switches", ())]
        job = replace(self._job, **{**fields, **overrides, **changes, "switches": switches})
        job = job if side.compiled else replace(job, compile=None)
        alone = self._alone
        outcome = self._perform(side, worker or self.worker(side, fresh=False), job, purpose, on_setup, keep)
        crowded = side.target.is_candidate and purpose == "run" and not alone and not self.case.spec.cache
        if crowded and self._ran_out_of_memory(outcome, side):
            self._alone = True
            self.record_of(outcome).purpose = "beside others"
            self.pool.retire(candidates_only=True)
            outcome = self.attempt(side, None, purpose, on_setup, keep, **changes)
            if outcome.returned:
                self.notes.append("retried_alone: it ran out of memory at first, and not with the device to itself")
        # Where the reference has run cleanly, a candidate that returns nonsense has a fault of its own.
        if (
            outcome.kind == "mistake"
            and purpose == "run"
            and (side.role == "reference" or not self.case.spec.reference)
        ):
            raise Mistake(outcome.message)
        return outcome

    def rerun(self, reference: Side, candidate: Side, like: Arrays, forward_only: bool = False) -> Rerun:
        """Serves a comparison's requests for further runs. `like` are the reference's results."""

        def run(probe: Probe) -> Arrays | None:
            side = reference if probe.side == "reference" else candidate
            if self.case.spec.library == "script" and (probe.float64 or probe.units):
                return None
            if (key := (side, probe, forward_only)) in self._remembered:
                return self._remembered[key]
            outcome = self.attempt(
                side,
                purpose=probe.purpose,
                role="referee" if probe.float64 and probe.side == "reference" else side.role,
                reuse_code=True,
                gradient=None if forward_only else self._job.gradient,
                float64=probe.float64,
                dtypes=dtypes_of(like),
                nudge_units=probe.units,
                nudge_floor=probe.floor,
                nudge_seed=probe.seed,
                switches=["tf32"] if probe.tf32_off else [],
            )
            results = self.completed(outcome.results, like) if outcome.returned else None
            held = sum(array.nbytes for kept in self._remembered.values() for array in (kept or {}).values())
            if held < _REMEMBERED_BYTES:
                self._remembered[key] = results
            return results

        return run

    def recall(self, target: Target, probe: Probe) -> Arrays | None:
        """A further run's results, if it has been made."""
        return next(
            (kept for (side, p, _), kept in self._remembered.items() if (side.target, p) == (target, probe)),
            None,
        )

    def forget(self, side: Side) -> None:
        """Drop what a process that is now in doubt has said."""
        self._remembered = {key: value for key, value in self._remembered.items() if key[0].target != side.target}

    def completed(self, results: Arrays, other: Arrays) -> Arrays:
        """`results`, with the first value of any state that only `other` has changed."""
        unchanged = weights_behind(other)
        added = {
            name: self.arrays[key] for name, key in unchanged.items() if name not in results and key in self.arrays
        }
        return {**results, **added} if added else results

    def record_of(self, outcome: Outcome) -> AttemptRecord:
        return next(record for logged, record in self.log if logged is outcome)

    def _perform(
        self, side: Side, worker: Worker, job: Job, purpose: str, on_setup: Callable[[], None], keep: bool
    ) -> Outcome:
        def take_setup(made: Arrays) -> None:
            if not self.prepared:
                self.arrays, self.prepared = {**self.arrays, **made}, True
            on_setup()

        device = self.pool.gpu if side.target.device == "gpu" else None
        try:
            with turn_on(device, self._alone) if device else nullcontext():
                outcome = worker.attempt(self.case.id, job, self.arrays, self.case.spec.timeout, take_setup)
        except BaseException:
            worker.close()
            raise
        if side.target.is_candidate and worker.switches:
            self.loaded, self.switches = worker.loaded, worker.switches
        worker.reusable &= keep
        self.pool.put_back(side.target, worker)
        for text in ("message", "trace", "output"):
            setattr(outcome, text, getattr(outcome, text).replace(job.code_file or "\0", self.tagger.code_file))
        record = AttemptRecord.model_validate(
            {
                "role": job.role,
                "device": job.device,
                "purpose": purpose,
                "outcome": outcome.ending,
                "seconds": round(outcome.seconds, 3),
                "fresh": not outcome.after,
                "message": outcome.message[:500] or None,
            }
        )
        # Only runs are looked up again, and the others' arrays need not stay in memory.
        self.log.append((outcome if purpose == "run" else replace(outcome, results={}), record))
        return outcome

    def _ran_out_of_memory(self, outcome: Outcome, side: Side) -> bool:
        return (
            not outcome.returned and self.tagger.error(outcome, "candidate", side.target.device).mode == "out_of_memory"
        )

    def _make_job(self, pythonpath: list[Path]) -> Job:
        case, spec = self.case, self.case.spec
        self.folder.mkdir()
        code, code_file = case.code, case.code_path
        if spec.code is not None:
            # Padded, so that a line of this file is that line of the YAML file.
            code, code_file = "\n" * (case.code_line - 1) + case.code, self.folder / "case.py"
            code_file.write_text(code, encoding="utf-8")
        return Job(
            role="",
            device="",
            folder=os.fspath(case.path.parent),
            scratch=os.fspath(self.folder),
            code_file=os.fspath(code_file) if code else "",
            code=code,
            command=spec.command or [],
            pythonpath=[os.path.abspath(folder) for folder in pythonpath],
            seed=spec.seed,
            matrix=case.combination,
            declared=list(spec.inputs),
            gradient=spec.gradient.model_dump() if spec.gradient else None,
            compile=spec.compile,
            forbid_host_reads=spec.forbid_host_reads,
        )

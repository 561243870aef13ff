"""One case's attempts: where each runs, what it is given, and the log of them all."""

import os
import shutil
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

from ..case.case import Case
from ..case.errors import shown
from ..comparison.dtypes import FLOAT8, Arrays
from ..comparison.keys import Results
from ..comparison.spool import Spool
from ..comparison.subject import Variation
from ..judge.failures import Tagger
from ..judge.fingerprint import fingerprint
from ..judge.outcome import Outcome
from ..judge.result import AttemptRecord
from ..judge.subject import CaseSubject
from ..notes import Code, Note
from ..worker.job import Job
from .booking import Booking, check_admitted
from .gpus import turn_on
from .pool import Pool, Target
from .worker import Worker

# A side keeps its variations for the case's later comparisons, up to this much of the scratch folder.
_REMEMBERED_BYTES = 8 << 30


class Mistake(Exception):
    """The case is wrong in a way that showed only once its code ran."""


def job_of(case: Case) -> Job:
    """What the case itself says. The side adds where it runs."""
    spec = case.spec
    # A gradient that is asked for by name, or is known to be missing, must be an error.
    as_written = not spec.gradient or spec.gradient.wrt or any(e.mode == "ad_unsupported" for e in spec.expect)
    return Job(
        role="",
        device="",
        folder=os.fspath(case.path.parent),
        scratch="",
        code=case.code,
        command=spec.command or [],
        seed=spec.seed,
        matrix=case.combination,
        declared=list(spec.inputs),
        layouts={name: item.layout for name, item in spec.inputs.items() if item.layout != "contiguous"},
        float8={name: item.dtype for name, item in spec.inputs.items() if item.dtype in FLOAT8},
        gradient=spec.gradient.model_dump() if spec.gradient else None,
        constants=[] if as_written else None,
        reference_function=spec.reference_function,
        optional_gradient=bool(spec.reference_function) and "gradient" not in spec.model_fields_set,
        exposes_faults=bool(spec.reference_function),
        compile=spec.compile,
        forbid_host_reads=spec.forbid_host_reads,
        second_call=spec.second_call,
    )


class Attempts:
    def __init__(
        self, case: Case, pool: Pool, targets: tuple[Target, Target | None], overrides: dict[str, Any]
    ) -> None:
        """`overrides` are fields of `Job` for the candidate's attempts, such as an experiment's switches."""
        self.case, self.pool, self.folder = case, pool, pool.new_folder()
        self.folder.mkdir()
        spool = Spool(os.fspath(self.folder))
        # The inputs, and once the reference has made them, the weights.
        self.arrays = {name: spool.keep(case.make_input(name)) for name in case.spec.inputs}
        self.tagger = Tagger(case.spec.library, shown(case.code_path), fingerprint(case))
        self.log: list[AttemptRecord] = []
        self.notes: list[Note] = []
        self.job = replace(
            job_of(case), scratch=os.fspath(self.folder), prepared=case.spec.library == "script", **self._code()
        )
        cpu, candidate = targets
        if candidate is None:  # so that the server imports what the prediction will need
            cpu = replace(cpu, imports=replace(cpu.imports, text=f"{cpu.imports.text} prediction"))
        self.reference = Side(self, cpu, {})
        self.eager = Side(self, cpu, {"compile": None})
        self.candidate = Side(self, candidate, overrides) if candidate else None

    def close(self) -> None:
        if self.candidate:
            self.candidate.let_model_go()
        shutil.rmtree(self.folder, ignore_errors=True)

    def change(self, **fields: Any) -> None:
        """Change the job for all later attempts."""
        self.job = replace(self.job, **fields)
        for side in filter(None, (self.reference, self.eager, self.candidate)):
            side.forget()

    def take_setup(self, weights: list[str], made: Arrays) -> None:
        if not self.job.prepared:
            # The arrays first, since another thread may be starting an attempt.
            self.arrays = {**self.arrays, **made}
            self.job = replace(self.job, prepared=True, weights=weights)

    def _code(self) -> dict[str, Any]:
        case = self.case
        if case.spec.code is None:
            return {"code_file": os.fspath(case.code_path) if case.code else ""}
        # Padded, so that a line of this file is that line of the YAML file.
        code, file = "\n" * (case.code_line - 1) + case.code, self.folder / "case.py"
        file.write_text(code, encoding="utf-8")
        return {"code": code, "code_file": os.fspath(file)}


class Side:
    """The case on one target. `own` are the fields of `Job` in which it differs from the others."""

    def __init__(self, attempts: Attempts, target: Target, own: dict[str, Any]) -> None:
        self.attempts, self.target, self.own = attempts, target, own
        self.role: Literal["reference", "candidate"] = "candidate" if target.is_candidate else "reference"
        # What its worker said about the library.
        self.loaded: dict[str, str] = {}
        self.switches: list[str] = []
        self.variations: dict[Variation, Results | None] = {}
        self._draws: dict[Variation, str | None] = {}
        # A worker that may serve no other case, but holds the model that the repeat will call again.
        self._holder: Worker | None = None
        self._alone = False

    def worker(self, *, fresh: bool, cache: Path | None = None) -> Worker | Booking:
        pool = self.attempts.pool
        if pool.is_exclusive and self.target.device == "gpu":
            return Booking(lambda: pool.fresh(self.target, cache))
        return pool.fresh(self.target, cache) if fresh or cache else pool.warm(self.target)

    def attempt(
        self,
        worker: Worker | Booking | None = None,
        purpose: str = "run",
        on_setup: Callable[[], None] = lambda: None,
        afterwards: Literal["reuse", "close", "hold", "keep"] = "reuse",
        **changes: Any,
    ) -> Outcome:
        """Run once, by default in a warm worker. `changes` are fields of `Job`.

        With `keep`, a worker that returns stays warm even if the attempt has changed the library.
        """
        attempts, spec, alone = self.attempts, self.attempts.case.spec, self._alone
        worker = worker or self.worker(fresh=False)
        outcome = self._perform(worker, replace(self._job(), **changes), purpose, on_setup, afterwards)
        crowded = self.role == "candidate" and purpose == "run" and not alone and not spec.cache
        if crowded and not outcome.returned and self._ran_out_of_memory(outcome):
            self._alone, outcome.record.purpose = True, "beside others"
            self.let_model_go()
            attempts.pool.retire(candidates_only=True)
            outcome = self.attempt(None, purpose, on_setup, afterwards, **changes)
            if outcome.returned:
                attempts.notes.append(Code.RETRIED_ALONE.note())
        # Where the reference has run cleanly, a candidate that returns nonsense has a fault of its own.
        if outcome.kind == "mistake" and purpose == "run" and (self.role == "reference" or not spec.reference):
            raise Mistake(outcome.message)
        return outcome

    def call_again(self) -> Outcome:
        """Call the model that an attempt with `hold` loaded. Where its process has gone, another makes both calls."""
        holder, self._holder = self._holder, None
        return self.attempt(holder, afterwards="close" if holder else "reuse", second_call=True, continues=True)

    def let_model_go(self) -> None:
        holder, self._holder = self._holder, None
        if holder:
            holder.close()

    def subject(self, outcome: Outcome) -> CaseSubject:
        has_tf32 = self.target.device == "gpu" and "tf32" in self.switches
        return CaseSubject(self.role, self.target.device, outcome, self._vary, has_tf32, drawn=self._draws.get)

    def forget(self) -> None:
        self.variations = {}

    def _vary(self, variation: Variation, plain: Results) -> Results | None:
        if self.target.library == "script" and (variation.float64 or variation.units or variation.jittered):
            return None
        if not self._job().allows(variation):
            return None
        if variation in self.variations:
            return self.variations[variation]
        job = self._job().varied(variation, plain)
        outcome = self._perform(self.worker(fresh=False), job, variation.purpose, lambda: None, "reuse")
        results = outcome.results if outcome.returned else None
        self._draws[variation] = outcome.details.get("draws")
        if sum(a.nbytes for kept in self.variations.values() for a in (kept or {}).values()) < _REMEMBERED_BYTES:
            self.variations[variation] = results
        return results

    def _job(self) -> Job:
        job, imports = self.attempts.job, self.target.imports
        return replace(
            job,
            role=self.role,
            device=self.target.device,
            pythonpath=list(imports.pythonpath),
            imports=list(imports.ahead),
            # Only the reference can tell what has no derivative: on the GPU, that may be the very failure.
            constants=job.constants if self.role == "reference" else job.constants or [],
            **self.own,
        )

    def _perform(
        self, given: Worker | Booking, job: Job, purpose: str, on_setup: Callable[[], None], after: str
    ) -> Outcome:
        attempts, pool = self.attempts, self.attempts.pool

        def take_setup(weights: list[str], made: Arrays) -> None:
            attempts.take_setup(weights, made)
            on_setup()

        gpu, case = pool.gpu if self.target.device == "gpu" else None, attempts.case
        arrays = attempts.arrays if job.prepared else {name: attempts.arrays[name] for name in job.declared}
        is_booked = isinstance(given, Booking)
        with turn_on(gpu, self._alone or is_booked or job.task == "measure") if gpu else nullcontext():
            worker = given.take() if isinstance(given, Booking) else given
            try:
                outcome = worker.attempt(case.id, job, arrays, case.spec.timeout, take_setup)
            except BaseException:
                worker.close()
                raise
            if is_booked:
                worker.close()  # its context must be gone before the next one's turn
                check_admitted(outcome)
        if worker.switches:
            self.loaded, self.switches = worker.loaded, worker.switches
        pool.learn(self.target, worker)
        worker.reusable = outcome.returned if after == "keep" else worker.reusable and after != "close"
        if is_booked:
            worker.reusable = False
        elif after == "hold" and outcome.returned and not worker.reusable:
            self._holder = worker
        else:
            pool.put_back(self.target, worker)
        for text in ("message", "trace", "output"):
            setattr(outcome, text, getattr(outcome, text).replace(job.code_file or "\0", attempts.tagger.code_file))
        outcome.record = AttemptRecord.model_validate(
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
        attempts.log.append(outcome.record)
        return outcome

    def _ran_out_of_memory(self, outcome: Outcome) -> bool:
        return self.attempts.tagger.error(outcome, "candidate", self.target.device).mode == "out_of_memory"

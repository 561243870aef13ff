"""From the attempts of one run to its failures."""

import re
from dataclasses import dataclass, field, replace

from harness.engine.trial import Side, Trial
from harness.judge.compare import Comparison, allowance_notes, repeats, within_tolerance
from harness.judge.diffs import all_identical
from harness.judge.escalation import Escalation
from harness.judge.outcome import Outcome
from harness.judge.probe import Probe
from harness.judge.result import Failure
from harness.judge.signature import gist
from harness.judge.slopes import slope_diff, strays
from harness.judge.tf32 import TF32_EPSILON
from harness.worker.numbers import EPSILON, Arrays, dtypes_of

# A slip in the case's code, and no refusal of its input.
_SLIP = re.compile(r"(NameError|UnboundLocalError|ImportError|ModuleNotFoundError|SyntaxError|AttributeError)\b")
_NO_REFUSAL = ("crash", "timeout", "device_fault", "environment", "out_of_memory", "kernel_compile")
_RANDOM = (
    "random: the model drew random numbers, which differ between devices; "
    "use eval mode or dropout 0, or pass the noise or mask in as an input"
)


@dataclass(frozen=True)
class Reference:
    """The CPU's attempt, and for a compiled case its eager one too."""

    outcome: Outcome
    eager: Outcome | None = None


@dataclass
class Run:
    failures: list[Failure] = field(default_factory=list)
    comparison: Comparison = field(default_factory=lambda: Comparison([]))
    notes: list[str] = field(default_factory=list)
    # Whether a clean run proves anything.
    shown: bool = True
    reference: Reference | None = None
    candidate: Outcome | None = None
    # What the comparison held against each other.
    compared: tuple[Arrays, Arrays] = field(default_factory=lambda: ({}, {}))


class Assessor:
    def __init__(self, trial: Trial, cpu: Side, candidate: Side | None) -> None:
        self.trial, self.cpu, self.candidate = trial, cpu, candidate
        self.spec, self.tagger = trial.case.spec, trial.tagger
        self.floor = EPSILON[self.spec.precision] if self.spec.precision in ("float16", "bfloat16") else 0.0
        self._first_alone: Outcome | None = None
        self._judged: list[tuple[Side, Outcome, Outcome, bool, Run]] = []
        self._slopes: Run | None = None

    def assess(self, reference: Reference | None, candidate: Outcome | None, excuse_tf32: bool = True) -> Run:
        on_cpu = reference.outcome if reference else None
        errors = self._errors(on_cpu, candidate)
        if self.spec.reference == "raises":
            assert reference
            run = self._refusals(reference.outcome, candidate)
        elif errors:
            run = Run(errors)
        elif reference is None:
            assert candidate
            run = self._against_itself(candidate)
        else:
            run = self._against_reference(reference, candidate, excuse_tf32)
        for outcome in (on_cpu, candidate):
            run.notes = [*run.notes, *(outcome.notes if outcome else ())]
        for failure in run.failures:
            blamed = candidate if candidate and failure.role != "reference" else on_cpu
            if blamed:
                record = self.trial.record_of(blamed)
                record.signature, record.message = failure.signature, failure.message[:500]
        return replace(run, reference=reference, candidate=candidate, shown=run.shown and candidate is not None)

    def _errors(self, reference: Outcome | None, candidate: Outcome | None) -> list[Failure]:
        ours = self.tagger.error(reference, "reference", "cpu") if reference and not reference.returned else None
        if candidate is None or candidate.returned:
            return [ours] if ours else []
        assert self.candidate
        theirs = self.tagger.error(candidate, "candidate", self.candidate.target.device)
        if (
            ours
            and ours.mode == theirs.mode
            and (ours.mode != "exception" or gist(ours.message) == gist(theirs.message))
        ):
            return [self.tagger.error(candidate, "both", self.candidate.target.device)]
        return [theirs, ours] if ours else [theirs]

    def _refusals(self, reference: Outcome, candidate: Outcome | None) -> Run:
        """`reference: raises`. A refusal is an ordinary error that leaves the process sound."""
        run, faulty = Run(), {}
        for side, outcome in ((self.cpu, reference), (self.candidate, candidate)):
            if side is None or outcome is None:
                continue
            role, device = side.role, side.target.device
            if outcome.returned:
                message = f"the {role} returned a result for an input that it must refuse"
                run.failures.append(self.tagger.wrong(message, role, device, "forward", []))
            elif self.tagger.error(outcome, "both", device).mode in _NO_REFUSAL or _SLIP.match(outcome.message):
                faulty[role] = outcome
            else:
                run.notes.append(f"refused: the {role} raised {outcome.message.splitlines()[0][:200]}")
        if len(run.failures) == 2:
            message = "both targets returned a result for an input that they must refuse"
            run.failures = [self.tagger.wrong(message, "both", run.failures[1].device, "forward", [])]
        run.failures += self._errors(faulty.get("reference"), faulty.get("candidate"))
        return run

    def _against_itself(self, candidate: Outcome) -> Run:
        """`reference: false`: it must run cleanly, and give the same answer each time."""
        assert self.candidate
        first = self._first_alone = self._first_alone or candidate
        device = self.candidate.target.device
        floor = max(self.floor, TF32_EPSILON if device == "gpu" and self.spec.precision == "auto" else 0.0)
        ours, theirs = self._aligned(first, candidate)
        if tolerance := self.spec.tolerance:
            comparison = within_tolerance(ours, theirs, tolerance.rtol, tolerance.atol)
        else:
            comparison = repeats(ours, theirs, floor)
        if comparison.ok:
            return Run(notes=["no_reference: there is no CPU form, so it was only required to run cleanly"])
        failure = self.tagger.mismatch(comparison, "candidate", device, "between two runs of the candidate")
        return Run([failure], comparison, compared=(ours, theirs))

    def _against_reference(self, reference: Reference, candidate: Outcome | None, excuse_tf32: bool) -> Run:
        eager = reference.eager if reference.eager and reference.eager.returned else None
        side, baseline = (replace(self.cpu, compiled=False), eager) if eager else (self.cpu, reference.outcome)
        on_cpu = self._compare(side, baseline, self.cpu, reference.outcome, False) if eager else Run()
        run = on_cpu
        if candidate and self.candidate:
            run = self._compare(side, baseline, self.candidate, candidate, excuse_tf32)
        comparison, device = run.comparison, self.candidate.target.device if self.candidate else "cpu"
        failures, compiled = [], "between compiled and eager"
        if not on_cpu.comparison.ok:
            if candidate and not comparison.ok:
                failures = [self.tagger.mismatch(comparison, "both", device, compiled)]
            else:
                run, failures = (
                    on_cpu,
                    [self.tagger.mismatch(on_cpu.comparison, "reference", "cpu", compiled)],
                )
        elif not comparison.ok:
            blamed = self.cpu if comparison.blames_reference or self.candidate is None else self.candidate
            failures = [self.tagger.mismatch(comparison, blamed.role, blamed.target.device)]
        notes = list(run.notes)
        if reference.eager and not eager:
            notes.append(f"no_eager: it runs only when compiled; eager gave {gist(reference.eager.message)[:200]}")
        run = replace(run, failures=failures, notes=notes)
        if not failures and self.spec.gradient and (self.spec.gradient.check or self._has_vjp(baseline)):
            return self._with_slopes(run, side, baseline, both=candidate is not None)
        return run

    def _compare(self, side: Side, baseline: Outcome, subject: Side, outcome: Outcome, excuse_tf32: bool) -> Run:
        for known_side, known_baseline, known, excused, run in self._judged:
            same = all_identical(known.results, outcome.results) and all_identical(
                known_baseline.results, baseline.results
            )
            if (known_side, excused) == (subject, excuse_tf32) and same:
                return run
        ours, theirs = self._aligned(baseline, outcome)
        draws = [attempt.details.get("random") for attempt in (baseline, outcome)]
        other_numbers = all(draws) and draws[0] != draws[1]
        if tolerance := self.spec.tolerance:
            comparison = within_tolerance(ours, theirs, tolerance.rtol, tolerance.atol)
        elif other_numbers:
            comparison = repeats(ours, theirs, max(self.floor, TF32_EPSILON))
        if other_numbers and not comparison.ok:
            run = Run(notes=[_RANDOM], shown=False)
        else:
            if not tolerance:
                escalation = Escalation(ours, self.trial.rerun(side, subject, ours), self.floor)
                if excuse_tf32 and subject.target.device == "gpu" and "tf32" in self.trial.switches:
                    escalation = replace(escalation, tf32="refused" if self.spec.precision == "float32" else "allowed")
                comparison = escalation.compare(theirs)
            run = self._run_of(comparison, ours, theirs)
        self._judged = [*self._judged[-3:], (subject, baseline, outcome, excuse_tf32, run)]
        return run

    def _run_of(self, comparison: Comparison, ours: Arrays, theirs: Arrays) -> Run:
        if self.spec.library == "script" and not comparison.diffs:
            return Run(notes=["no_results: the script wrote no .npy file, so only its exit status was checked"])
        notes = comparison.notes if not self.spec.tolerance else allowance_notes(comparison.diffs)
        return Run([], comparison, notes, comparison.checked, compared=(ours, theirs))

    def _has_vjp(self, outcome: Outcome) -> bool:
        reverse = self.spec.gradient is not None and self.spec.gradient.mode == "reverse"
        return self.spec.library == "cupy" and reverse and bool(outcome.details.get("has_vjp"))

    def _with_slopes(self, run: Run, side: Side, baseline: Outcome, both: bool) -> Run:
        """Hold the CPU's gradient against float64 finite differences. The candidate has agreed with it."""
        if self.spec.library == "script" or (self.spec.library == "cupy" and not self._has_vjp(baseline)):
            return run
        slopes = self._slopes = self._slopes or self._measure_slopes(side, baseline)
        if slopes.comparison.ok:
            return replace(run, notes=[*run.notes, *slopes.notes])
        device = self.candidate.target.device if self.candidate and both else "cpu"
        failure = self.tagger.mismatch(
            slopes.comparison, "both" if both else "reference", device, "from float64 finite differences"
        )
        diffs = {diff.name: diff for diff in run.comparison.diffs}
        diffs.update({diff.name: diff for diff in slopes.comparison.diffs if not diff.ok})
        return replace(run, failures=[failure], comparison=Comparison(list(diffs.values())))

    def _measure_slopes(self, side: Side, baseline: Outcome) -> Run:
        outcome = self.trial.attempt(
            side,
            purpose="finite differences",
            role="referee",
            float64=True,
            task="finite_differences",
            dtypes=dtypes_of(baseline.results),
        )
        if not outcome.returned:
            return Run(notes=[f"gradient_unchecked: it has no float64 form: {gist(outcome.message)[:200]}"])
        diffs = {name: slope_diff(name, table) for name, table in outcome.results.items()}
        # The float64 gradient is right, so one that is far from it is wrong at its own precision.
        exact = self.trial.rerun(side, side, baseline.results)(Probe("reference", float64=True)) or {}
        for diff in strays(baseline.results, exact):
            diffs[diff.name] = diff
        unclear = [name for name, diff in diffs.items() if not diff.checked]
        note = f"gradient_unchecked: finite differences are unsteady for {', '.join(unclear[:4])}"
        return Run(comparison=Comparison(list(diffs.values())), notes=[note] if unclear else ["gradient_checked"])

    def _aligned(self, first: Outcome, second: Outcome) -> tuple[Arrays, Arrays]:
        return self.trial.completed(first.results, second.results), self.trial.completed(second.results, first.results)

"""From the attempts of one run to its failures, and whom each blames."""

import re
from dataclasses import replace

from harness.engine.comparer import Comparer
from harness.engine.gradient_check import check_gradient
from harness.engine.run import Reference, Run
from harness.engine.trial import Side, Trial
from harness.judge.compare import Comparison
from harness.judge.outcome import Outcome
from harness.judge.result import Failure
from harness.judge.signature import gist
from harness.words import Device, FailureRole, Phase

# A slip in the case's code, and no refusal of its input.
_SLIP = re.compile(r"(NameError|UnboundLocalError|ImportError|ModuleNotFoundError|SyntaxError|AttributeError)\b")
_DEVICE = re.compile("cpu|gpu|cuda", re.IGNORECASE)
_NO_REFUSAL = ("crash", "timeout", "device_fault", "environment", "out_of_memory", "kernel_compile")


class Assessor:
    def __init__(self, trial: Trial, cpu: Side, candidate: Side | None) -> None:
        self.trial, self.cpu, self.candidate = trial, cpu, candidate
        self.spec, self.tagger = trial.case.spec, trial.tagger
        self.device = (candidate or cpu).target.device
        self.comparer = Comparer(trial)
        self._first_alone: Outcome | None = None
        self._gradient_check: Comparison | None = None

    def assess(self, reference: Reference | None, candidate: Outcome | None, excuse_tf32: bool = True) -> Run:
        on_cpu = reference.outcome if reference else None
        if reference and self.spec.reference == "raises":
            run = self._refusals(reference.outcome, candidate)
        elif errors := self._errors(on_cpu, candidate):
            # A gradient's error, known or not, must not hide a wrong output.
            compared = reference and candidate and reference.outcome.passed_forward and candidate.passed_forward
            run = self._against_reference(reference, candidate, excuse_tf32) if reference and compared else Run()
            run = replace(run, failures=[*errors, *run.failures], notes=run.notes if run.failures else [])
        elif reference:
            run = self._against_reference(reference, candidate, excuse_tf32)
        else:
            assert candidate
            run = self._against_itself(candidate)
        notes = [*run.notes, *(note for outcome in (on_cpu, candidate) if outcome for note in outcome.notes)]
        if any(diff.name.startswith("grad") for diff in run.comparison.diffs):
            notes = [note for note in notes if not note.startswith("no_gradient")]
        for failure in reversed(run.failures):
            if blamed := candidate if candidate and failure.role != "reference" else on_cpu:
                record = self.trial.record_of(blamed)
                record.signature, record.message = failure.signature, failure.message[:500]
        shown = run.shown and candidate is not None
        return replace(run, notes=notes, reference=reference, candidate=candidate, shown=shown)

    def _errors(self, reference: Outcome | None, candidate: Outcome | None) -> list[Failure]:
        ours = self.tagger.error(reference, "reference", "cpu") if reference and not reference.returned else None
        if candidate is None or candidate.returned:
            return [ours] if ours else []
        theirs = self.tagger.error(candidate, "candidate", self.device)
        if ours is None:
            return [theirs]
        alike = _DEVICE.sub("", gist(ours.message)) == _DEVICE.sub("", gist(theirs.message))
        if ours.mode != theirs.mode or (ours.mode == "exception" and not alike):
            return [theirs, ours]
        assert reference
        # Where the CPU's words differ, an `expect` must cover them too.
        own = [] if alike else [self.tagger.error(reference, "both", "cpu")]
        return [self.tagger.error(candidate, "both", self.device), *own]

    def _refusals(self, reference: Outcome, candidate: Outcome | None) -> Run:
        """`reference: raises`. A refusal is an ordinary error that leaves the process sound."""
        run, faulty = Run(), {}
        # What the CPU refuses in its forward pass, an error in the candidate's gradient does not refuse.
        phase: Phase = "gradient" if reference.passed_forward and not reference.returned else "forward"
        for side, outcome in ((self.cpu, reference), (self.candidate, candidate)):
            if side is None or outcome is None:
                continue
            role, device = side.role, side.target.device
            late = outcome.passed_forward and not reference.passed_forward
            if outcome.returned or (late and self._is_refusal(outcome)):
                message = f"the {role} returned a result for an input that it must refuse"
                run.failures.append(self.tagger.wrong(message, role, device, phase, []))
            elif self._is_refusal(outcome):
                run.notes.append(f"refused: the {role} raised {outcome.message.splitlines()[0][:200]}")
            else:
                faulty[role] = outcome
        if len(run.failures) == 2:
            message = "both targets returned a result for an input that they must refuse"
            run.failures = [self.tagger.wrong(message, "both", self.device, "forward", [])]
        run.failures += self._errors(faulty.get("reference"), faulty.get("candidate"))
        return run

    def _is_refusal(self, outcome: Outcome) -> bool:
        sound = self.tagger.error(outcome, "both", self.device).mode not in _NO_REFUSAL
        return sound and outcome.kind != "mistake" and not _SLIP.match(outcome.message)

    def _against_itself(self, candidate: Outcome) -> Run:
        """`reference: false`: it must run cleanly, and give the same answer each time."""
        assert self.candidate
        first = self._first_alone = self._first_alone or candidate
        run = self.comparer.with_itself(self.candidate, first, candidate)
        if not run.comparison.ok:
            _name_sides(run.comparison, "first run", "later run")
            what = "between two runs of the candidate"
            return replace(run, failures=[self.tagger.mismatch(run.comparison, "candidate", self.device, what)])
        note = "no_reference: there is no CPU form, so it was only required to run cleanly"
        alone = Run(notes=[note, *run.notes], shown=run.shown)
        return self._with_gradient_check(alone, self.candidate, candidate, "candidate")

    def _against_reference(self, reference: Reference, candidate: Outcome | None, excuse_tf32: bool) -> Run:
        eager = reference.eager if reference.eager and reference.eager.returned else None
        side, baseline = (replace(self.cpu, compiled=False), eager) if eager else (self.cpu, reference.outcome)
        run = on_cpu = self.comparer.across(side, baseline, self.cpu, reference.outcome, False) if eager else Run()
        if candidate and self.candidate:
            run = self.comparer.across(side, baseline, self.candidate, candidate, excuse_tf32)
        failures, compiled = [], "between compiled and eager"
        if not on_cpu.comparison.ok and candidate and not run.comparison.ok:
            failures = [self.tagger.mismatch(run.comparison, "both", self.device, compiled)]
        elif not on_cpu.comparison.ok:
            run, failures = on_cpu, [self.tagger.mismatch(on_cpu.comparison, "reference", "cpu", compiled)]
        elif not run.comparison.ok:
            blamed = self.cpu if run.comparison.blames_reference or self.candidate is None else self.candidate
            failures = [self.tagger.mismatch(run.comparison, blamed.role, blamed.target.device)]
        if not on_cpu.comparison.ok:
            _name_sides(run.comparison, "eager", "compiled")
        notes = list(run.notes)
        if reference.eager and not eager:
            notes.append(f"no_eager: it runs only when compiled; eager gave {gist(reference.eager.message)[:200]}")
        run = replace(run, failures=failures, notes=notes)
        if not baseline.returned:
            return run
        # Even beside another failure, which may be known and must not hide this one.
        differs = any(name.startswith("grad") for failure in failures for name in failure.names)
        shared = candidate and candidate.returned and not differs
        return self._with_gradient_check(run, side, baseline, "both" if shared else "reference")

    def _with_gradient_check(self, run: Run, side: Side, outcome: Outcome, role: FailureRole) -> Run:
        if self._gradient_check is None:
            self._gradient_check = check_gradient(self.trial, side, outcome)
        check = self._gradient_check
        if check.ok:
            return replace(run, notes=[*run.notes, *check.notes])
        device: Device = "cpu" if role == "reference" else self.device
        failure = self.tagger.mismatch(check, role, device, "from float64 finite differences")
        diffs = {diff.name: diff for diff in run.comparison.diffs}
        diffs |= {d.name: d for d in check.diffs if not d.ok and (d.name not in diffs or diffs[d.name].ok)}
        return replace(run, failures=[*run.failures, failure], comparison=Comparison(list(diffs.values())))


def _name_sides(comparison: Comparison, *names: str) -> None:
    for diff in comparison.diffs:
        diff.sides = list(names)

"""From the attempts of one run to its failures, and whom each blames."""

from dataclasses import dataclass, field, replace
from typing import Any

from ..case.schema import Spec, Tolerance
from ..comparison.check import check, check_repeat
from ..comparison.dtypes import Arrays
from ..comparison.finding import Comparison
from ..comparison.kernels import lacking_gradients
from ..comparison.pair import floor_for
from ..comparison.slopes import check_slopes
from ..comparison.subject import PLAIN, Terms
from ..notes import Code, Note, listing
from ..words import FailureRole
from .errors import error_failures, refusal_failures
from .failures import Tagger
from .result import Failure
from .signature import gist
from .subject import CaseSubject


@dataclass(frozen=True)
class Lineup:
    """The attempts of one run."""

    # For `reference: false`, the candidate's own first run.
    reference: CaseSubject
    # None where there is no GPU.
    candidate: CaseSubject | None
    # For a compiled case: the reference, uncompiled.
    eager: CaseSubject | None = None
    # As in `Terms`.
    ambiguous: frozenset[Any] = frozenset()

    def blamed_by(self, failure: Failure) -> CaseSubject:
        return self.candidate if self.candidate and failure.role != "reference" else self.reference


@dataclass(frozen=True)
class Judgement:
    lineup: Lineup
    failures: list[Failure] = field(default_factory=list)
    comparison: Comparison = field(default_factory=Comparison)
    notes: list[Note] = field(default_factory=list)
    # Whether a clean run proves anything.
    shown: bool = True
    # The two that `comparison` holds against each other.
    compared: tuple[CaseSubject, CaseSubject] | None = None
    # The reference differs from its own uncompiled form, so no GPU kernel is the cause.
    is_wrong_compiled_on_cpu: bool = False


def terms_of(spec: Spec, start: Arrays, has_tf32: bool) -> Terms:
    """`start` holds the inputs and the weights."""
    named = spec.tolerance if isinstance(spec.tolerance, dict) else {}
    return Terms(
        accepted_rounding=floor_for(spec.precision),
        tolerance=(spec.tolerance.rtol, spec.tolerance.atol) if isinstance(spec.tolerance, Tolerance) else None,
        named_tolerances={glob: (each.rtol, each.atol) for glob, each in named.items()},
        tf32="absent" if not has_tf32 else "refused" if spec.precision == "float32" else "allowed",
        start=start,
        trust_types=spec.library == "script",
    )


def judge_run(spec: Spec, tagger: Tagger, start: Arrays, lineup: Lineup) -> Judgement:
    reference, candidate = lineup.reference if spec.reference else None, lineup.candidate
    if reference and spec.reference == "raises":
        failures, notes = refusal_failures(tagger, reference, candidate)
        judgement = Judgement(lineup, failures, notes=notes)
    elif errors := error_failures(tagger, reference, candidate):
        # A gradient's error, known or not, must not hide a wrong output.
        both = reference and candidate and reference.outcome.passed_forward and candidate.outcome.passed_forward
        found = _against_reference(spec, tagger, start, lineup) if both else Judgement(lineup)
        judgement = replace(found, failures=[*errors, *found.failures], notes=found.notes if found.failures else [])
    else:
        judgement = (_against_reference if reference else _against_itself)(spec, tagger, start, lineup)
    notes = [*judgement.notes, *(note for side in (reference, candidate) if side for note in side.outcome.notes)]
    explained = any(note.code is Code.NO_KERNEL_GRADIENT for note in notes)
    if explained or any(finding.key.is_gradient for finding in judgement.comparison.findings):
        notes = [note for note in notes if note.code is not Code.NO_GRADIENT]
    return replace(judgement, notes=notes, shown=judgement.shown and candidate is not None)


def _against_itself(spec: Spec, tagger: Tagger, start: Arrays, lineup: Lineup) -> Judgement:
    """`reference: false`: it must run cleanly, and give the same answer each time."""
    first, later = lineup.reference, lineup.candidate
    assert later
    found = _of(spec, lineup, (first, later), check_repeat(first, later, terms_of(spec, start, later.device == "gpu")))
    if not found.comparison.ok:
        _name_sides(found.comparison, "first run", "later run")
        what = "between two runs of the candidate"
        return replace(found, failures=[tagger.mismatch(found.comparison, "candidate", later.device, what)])
    alone = Judgement(lineup, notes=[Code.NO_REFERENCE.note(), *found.notes], shown=found.shown)
    return _with_slopes(spec, tagger, alone, later, "candidate")


def _against_reference(spec: Spec, tagger: Tagger, start: Arrays, lineup: Lineup) -> Judgement:
    reference, candidate = lineup.reference, lineup.candidate
    eager = lineup.eager if lineup.eager and lineup.eager.outcome.returned else None
    truth = eager or reference

    def held_against_truth(subject: CaseSubject) -> Judgement:
        # Where either stopped in its gradient, the forward results alone are compared.
        forward_only = not (truth.outcome.returned and subject.outcome.returned)
        pair = replace(truth, forward_only=forward_only), replace(subject, forward_only=forward_only)
        draws = [side.outcome.details.get("draws") for side in pair]
        terms = replace(terms_of(spec, start, subject.has_tf32), other_draws=all(draws) and draws[0] != draws[1])
        lacking = lacking_gradients(*((side.evaluate(PLAIN) or {}, side.outcome.details) for side in pair))
        terms = replace(terms, ambiguous=lineup.ambiguous, ignored=frozenset(lacking))
        found = _of(spec, lineup, pair, check(*pair, terms))
        notes = [Code.NO_KERNEL_GRADIENT.note(listing(list(map(str, lacking))))] if lacking else []
        return replace(found, notes=[*found.notes, *notes])

    on_cpu = held_against_truth(reference) if eager else Judgement(lineup)
    found, failures = held_against_truth(candidate) if candidate else on_cpu, []
    if not on_cpu.comparison.ok:
        both = candidate if not found.comparison.ok else None
        found = found if both else on_cpu
        _name_sides(found.comparison, "eager", "compiled")
        role: FailureRole = "both" if both else "reference"
        failures = [tagger.mismatch(found.comparison, role, (both or reference).device, "between compiled and eager")]
    elif candidate and not found.comparison.ok:
        blamed = reference if found.comparison.blames_reference else candidate
        failure = _clobbering(spec, tagger, found.comparison, reference, candidate)
        failures = [failure or tagger.mismatch(found.comparison, blamed.role, blamed.device)]
    elif candidate and (late := candidate.outcome.details.get("late")):
        message = f"another stream changes {listing(late)} after the model has returned"
        failures = [tagger.wrong(message, "candidate", candidate.device, "forward", late, "varies")]
    notes = [Code.NO_EAGER.note(gist(lineup.eager.outcome.message)[:200])] if lineup.eager and not eager else []
    found = replace(
        found, failures=failures, notes=[*found.notes, *notes], is_wrong_compiled_on_cpu=not on_cpu.comparison.ok
    )
    if not truth.outcome.returned:
        return found
    # Even beside another failure, which may be known and must not hide this one.
    differs = any(finding.key.is_gradient for finding in found.comparison.wrong)
    shared = candidate and candidate.outcome.returned and not differs
    return _with_slopes(spec, tagger, found, truth, "both" if shared else "reference")


def _clobbering(
    spec: Spec, tagger: Tagger, comparison: Comparison, reference: CaseSubject, kernel: CaseSubject
) -> Failure | None:
    """The failure, if the kernel has changed an input that the reference function leaves alone."""
    wrong = [found.key for found in comparison.wrong]
    inputs = [key.source for key in wrong if key.is_input and key not in reference.outcome.results]
    if not (spec.reference_function and inputs):
        return None
    message = f"the model overwrites {listing(inputs)}, which {spec.reference_function}() leaves alone"
    # This is not rounding, so the tolerance that would pass would only hide it.
    for finding in comparison.wrong:
        finding.figures.update(rtol=None, atol=None)
    return tagger.wrong(message, "candidate", kernel.device, "forward", list(map(str, wrong)), "clobbered_input")


def _of(spec: Spec, lineup: Lineup, pair: tuple[CaseSubject, CaseSubject], comparison: Comparison) -> Judgement:
    if spec.library == "script" and not comparison.findings:
        return Judgement(lineup, notes=[Code.NO_RESULTS.note()])
    return Judgement(lineup, [], comparison, comparison.notes, comparison.shown, pair)


def _with_slopes(spec: Spec, tagger: Tagger, found: Judgement, subject: CaseSubject, role: FailureRole) -> Judgement:
    slopes = _slopes_of(spec, subject)
    if slopes.ok:
        return replace(found, notes=[*found.notes, *slopes.notes])
    device = "cpu" if role == "reference" else (found.lineup.candidate or subject).device
    failure = tagger.mismatch(slopes, role, device, "from float64 finite differences")
    findings = {finding.key: finding for finding in found.comparison.findings}
    findings |= {each.key: each for each in slopes.wrong if each.key not in findings or findings[each.key].ok}
    return replace(found, failures=[*found.failures, failure], comparison=Comparison(list(findings.values())))


def _slopes_of(spec: Spec, subject: CaseSubject) -> Comparison:
    """Empty where no check against finite differences is called for."""
    gradient, reason = spec.gradient, ""
    if gradient is None or spec.library == "script":
        return Comparison()
    if spec.library == "cupy":
        if gradient.mode != "reverse" or not subject.outcome.details.get("has_vjp"):
            return Comparison()  # its gradient is finite differences already
        if subject.role == "candidate" and not gradient.check:
            # A kernel written for float32 would read float64 arrays as nonsense.
            reason = "`vjp` has no CPU form; `check: true` checks it on the GPU"
    elif not gradient.check:
        return Comparison()
    if any(note.code is Code.OWN_BACKWARD for note in subject.outcome.notes):
        reason = "only the model knows of what its own backward pass is the gradient"
    return Comparison([], [Code.GRADIENT_UNCHECKED.note(reason)]) if reason else check_slopes(subject)


def _name_sides(comparison: Comparison, *names: str) -> None:
    for finding in comparison.findings:
        finding.figures["sides"] = list(names)

"""The automatic comparison. It asks for further runs only as far as a difference makes them necessary."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from harness.judge import tf32
from harness.judge.allowance import (
    Finding,
    Referee,
    by_dtype,
    can_referee,
    dtype_allowance,
    same_but_for_signs,
)
from harness.judge.compare import Comparison, allowance_notes, first_look
from harness.judge.diffs import diff_of, misplaced
from harness.judge.pair import Pair
from harness.judge.probe import Probe, Rerun
from harness.judge.sensitivity import Inquiry
from harness.worker.numbers import EPSILON, Arrays

# Further from the referee than this share, the CPU needs an explanation even if the candidate is right.
_CPU_SHARE = 0.01


@dataclass(frozen=True)
class Escalation:
    reference: Arrays
    rerun: Rerun
    # The coarsest rounding that the case accepts, where that is coarser than its results' type.
    floor: float = 0.0
    tf32: Literal["absent", "allowed", "refused"] = "absent"
    # Of the coarsest input or weight.
    input_rounding: float = 0.0

    def compare(self, candidate: Arrays) -> Comparison:
        with np.errstate(all="ignore"):
            diffs, pairs = first_look(self.reference, candidate, self.floor)
            if not pairs:
                return Comparison(list(diffs.values()), allowance_notes(list(diffs.values())))
            far = any(misplaced(pair).any() or not by_dtype(pair).ok for pair in pairs.values())
            without = self.rerun(Probe("candidate", tf32_off=True)) if far and self.tf32 != "absent" else None
            moved = tf32.moved_by_tf32(without, candidate) if without else {}
            if without is None or not moved:
                return self._strictly(candidate, tf32_off=False)
            strict = self._strictly(without, tf32_off=True)
            if not strict.ok:
                return replace(strict, notes=[*strict.notes, "tf32_off: the figures are from a run with TF32 off"])
            if self.tf32 == "refused":
                return self._refuse(candidate, strict, list(moved))
            excused = tf32.excuse(self.reference, candidate, without, strict, self.rerun)
        if not all(diff.ok for diff in excused):
            return Comparison(
                excused,
                ["beyond_tf32: a run with TF32 off agreed, but TF32's rounding cannot explain this much"],
            )
        return Comparison(excused, ["tf32", *allowance_notes([d for d in excused if d.checked]), *strict.notes])

    def _refuse(self, candidate: Arrays, strict: Comparison, moved: list[str]) -> Comparison:
        diffs = {diff.name: diff for diff in strict.diffs}
        exact = self.rerun(Probe("reference", float64=True)) or {}
        for name, pair in first_look(self.reference, candidate, self.floor)[1].items():
            # Not noise, and far worse than without TF32, so that a reordered sum is not taken for it.
            if (
                name in moved
                and diffs[name].checked
                and (pair.relative(pair.difference) or 1) > 4 * (diffs[name].error or 0)
            ):
                diffs[name] = diff_of(name, pair, Finding(False, "tf32", dtype_allowance(pair)), exact.get(name))
        if all(diff.ok for diff in diffs.values()):
            return strict
        return Comparison(
            list(diffs.values()), ["tf32_refused: it agrees with TF32 off, and the case asks for float32"]
        )

    def _strictly(self, candidate: Arrays, tf32_off: bool) -> Comparison:
        diffs, pairs = first_look(self.reference, candidate, self.floor)
        refinable = any(pair.epsilon != EPSILON["float64"] for pair in pairs.values())
        exact = (self.rerun(Probe("reference", float64=True)) if refinable else None) or {}
        nudged = (self.rerun(Probe("reference", float64=True, units=1, floor=self.floor)) if exact else None) or {}
        findings: dict[str, Finding] = {}
        referees: dict[str, Referee] = {}
        for name, pair in pairs.items():
            if pair.inexact and name in exact and can_referee(pair, exact[name]):
                referee = Referee(pair, exact[name], nudged.get(name))
                if self._is_credible(name, referee):
                    referees[name] = referee
            if finding := _plain_finding(pair, referees.get(name)):
                findings[name] = finding
        inquiry = Inquiry(self.reference, self.rerun, self.floor, tf32_off, self.input_rounding)
        if doubtful := {name: pair for name, pair in pairs.items() if name not in findings}:
            findings.update(inquiry.settle(doubtful, referees))
        for name, pair in pairs.items():
            diffs[name] = diff_of(name, pair, findings[name], exact.get(name))
        wrong = [name for name, diff in diffs.items() if not diff.ok]
        if not wrong:
            return Comparison(list(diffs.values()), allowance_notes(list(diffs.values())))
        notes = []
        if any(name in pairs and pairs[name].inexact and _only_signs_differ(pairs[name]) for name in wrong):
            notes.append("signs: only signs differ; if these are a decomposition's vectors, return their product")
        unrepeatable = inquiry.unrepeatable.issuperset(wrong)
        cpu_is_wrong = all(name in pairs and _sides_with_candidate(pairs[name], exact.get(name)) for name in wrong)
        return Comparison(list(diffs.values()), notes, unrepeatable or cpu_is_wrong, unrepeatable)

    def _is_credible(self, name: str, referee: Referee) -> bool:
        """A referee's small value makes the CPU's mere noise, unless it is small by other random numbers."""
        pair = referee.pair
        if referee.truth >= pair.scale[0, 0] / 4 or not pair.scale[0, 0]:
            return referee.credible
        # Noise is never steady, and no draw of a real quantity is this small without being zero.
        referee.noise_only = 0 < referee.truth < 1e-6 * pair.scale[0, 0] or any(
            name in moved
            and moved[name].shape == pair.reference.shape
            and pair.gap(moved[name], pair.reference)[0, 0] > pair.scale[0, 0] / 4
            for seed in (1, 2, 3)
            for moved in [self.rerun(Probe("reference", units=pair.limits.reach, floor=self.floor, seed=seed)) or {}]
        )
        return referee.noise_only


def _plain_finding(pair: Pair, referee: Referee | None) -> Finding | None:
    """The finding where one referee's word, or the rule for the type, is enough."""
    if not pair.inexact:
        return None
    if misplaced(pair).any():
        return Finding(False, "exact")
    if referee is None:
        finding = by_dtype(pair)
        return finding if finding.ok else None
    finding = referee.finding()
    if not finding.ok or finding.allowance is None:
        return None
    if referee.noise_only:
        return finding
    # A wide allowance must not hide a fault, so it vouches only for a candidate that is near the truth.
    allowance = np.minimum(finding.allowance, pair.limits.doubt * pair.rounding)
    near = pair.within(referee.gpu_error, allowance)
    cpu_near = referee.cpu_error[0, 0] <= max(_CPU_SHARE, 16 * pair.epsilon) * pair.scale[0, 0]
    return Finding(True, "referee", allowance) if near and cpu_near else None


def _only_signs_differ(pair: Pair) -> bool:
    return not misplaced(pair).any() and same_but_for_signs(pair, pair.candidate)


def _sides_with_candidate(pair: Pair, exact: np.ndarray | None) -> bool:
    if exact is None or not can_referee(pair, exact) or not np.isfinite(pair.candidate).all():
        return False
    ours, theirs = pair.gap(pair.reference, exact), pair.gap(pair.candidate, exact)
    return pair.within(theirs, dtype_allowance(pair)) and (not pair.finite.all() or ours[0, 1] > 4 * theirs[0, 1])

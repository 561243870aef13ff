"""Compares two attempts' results by the case's rule, and serves the further runs that this asks for."""

from dataclasses import replace

import numpy as np

from harness.engine.run import Run
from harness.engine.trial import Side, Trial
from harness.judge.compare import Comparison, allowance_notes, repeats, within_tolerance
from harness.judge.diffs import all_identical
from harness.judge.escalation import Escalation
from harness.judge.outcome import Outcome
from harness.judge.pair import floor_for
from harness.judge.tf32 import TF32_EPSILON
from harness.judge.updates import check_updates
from harness.worker.numbers import EPSILON, Arrays, dtype_name, is_inexact, widen

_RANDOM = (
    "random: the model drew random numbers, which differ between devices; "
    "use eval mode or dropout 0, or pass the noise or mask in as an input"
)


class Comparer:
    """Gives runs with a comparison and no failures yet: whom a mismatch blames is the assessor's to say."""

    def __init__(self, trial: Trial) -> None:
        self.trial, self.spec = trial, trial.case.spec
        # Retries mostly repeat their results to the bit, and a comparison may take a dozen further runs.
        self._recent: list[tuple[object, Run]] = []

    @property
    def floor(self) -> float:
        """A float64 result of narrower inputs, as `loss.item()` is, has no more than float32's digits."""
        given = self._input_roundings()
        widened = given and min(given) >= EPSILON["float32"] and self.spec.library != "script"
        return floor_for(self.spec.precision) or (EPSILON["float32"] if widened else 0.0)

    def _input_roundings(self) -> list[float]:
        """Of the weights too, which are known only once the reference has built them."""
        return [EPSILON[dtype_name(array)] for array in self.trial.arrays.values() if is_inexact(array)]

    def across(self, side: Side, baseline: Outcome, subject: Side, outcome: Outcome, excuse_tf32: bool) -> Run:
        """Where either stopped in its gradient, the forward results alone are compared."""
        forward_only = not (baseline.returned and outcome.returned)
        ours, theirs = self._aligned(baseline, outcome, forward_only)
        for key, run in self._recent:
            if key == (subject, excuse_tf32) and all(map(all_identical, run.compared, (ours, theirs))):
                return run
        draws = [attempt.details.get("random") for attempt in (baseline, outcome)]
        if all(draws) and draws[0] != draws[1] and not (rough := self._roughly(ours, theirs, TF32_EPSILON)).ok:
            run = _despite_random_numbers(rough, ours, theirs)
        elif self.spec.tolerance:
            run = self._run_of(self._roughly(ours, theirs, 0.0), ours, theirs)
        else:
            rerun = self.trial.rerun(side, subject, ours, forward_only)
            escalation = Escalation(ours, rerun, self.floor, input_rounding=max(self._input_roundings(), default=0.0))
            if excuse_tf32 and subject.target.device == "gpu" and "tf32" in self.trial.switches:
                escalation = replace(escalation, tf32="refused" if self.spec.precision == "float32" else "allowed")
            comparison = escalation.compare(theirs)
            if comparison.ok and not floor_for(self.spec.precision):
                tf32 = escalation.tf32 != "absent"
                comparison = check_updates(comparison, self.trial.arrays, ours, theirs, rerun, tf32)
            run = self._run_of(comparison, ours, theirs)
        self._recent = [*self._recent[-3:], ((subject, excuse_tf32), run)]
        return run

    def with_itself(self, side: Side, first: Outcome, second: Outcome) -> Run:
        # TF32 turns the reordering of a sum into a difference of its own size.
        tf32 = side.target.device == "gpu" and self.spec.precision == "auto"
        ours, theirs = self._aligned(first, second, forward_only=False)
        return self._run_of(self._roughly(ours, theirs, TF32_EPSILON if tf32 else 0.0), ours, theirs)

    def _roughly(self, ours: Arrays, theirs: Arrays, floor: float) -> Comparison:
        """With no further run: by the case's tolerance, or else by the results' types."""
        if tolerance := self.spec.tolerance:
            comparison = within_tolerance(ours, theirs, tolerance.rtol, tolerance.atol)
        else:
            comparison = repeats(ours, theirs, max(self.floor, floor))
        return replace(comparison, notes=allowance_notes(comparison.diffs))

    def _run_of(self, comparison: Comparison, ours: Arrays, theirs: Arrays) -> Run:
        if self.spec.library == "script" and not comparison.diffs:
            return Run(notes=["no_results: the script wrote no .npy file, so only its exit status was checked"])
        shown = all(diff.checked for diff in comparison.diffs) or _shows_something(comparison, ours)
        return Run([], comparison, comparison.notes, shown, compared=(ours, theirs))

    def _aligned(self, first: Outcome, second: Outcome, forward_only: bool) -> tuple[Arrays, Arrays]:
        ours, theirs = (
            {name: array for name, array in o.results.items() if not (forward_only and name.startswith("grad"))}
            for o in (first, second)
        )
        return self.trial.completed(ours, theirs), self.trial.completed(theirs, ours)


def _shows_something(comparison: Comparison, results: Arrays) -> bool:
    """Where some results are unchecked. Zeros do not, nor a count of steps, nor a bias's gradient behind a NaN."""
    outputs = [widen(array) for name, array in results.items() if name.startswith("output")]
    if outputs and all(array.size and np.isnan(array).all() for array in outputs):
        return False
    checked = {diff.name: results[diff.name] for diff in comparison.diffs if diff.checked and diff.name in results}
    return any(widen(a).any() and (is_inexact(a) or not name.startswith("state.")) for name, a in checked.items())


def _despite_random_numbers(comparison: Comparison, ours: Arrays, theirs: Arrays) -> Run:
    """Other numbers explain other values, and even another length. They explain nothing else."""

    def is_broken(name: str) -> bool:
        if name not in ours or name not in theirs:
            return name.startswith("output")
        one, other = ours[name], theirs[name]
        lost = other.size and np.isfinite(one).all() and not np.isfinite(other).any()
        return bool(one.dtype != other.dtype or one.ndim != other.ndim or lost)

    broken = [diff for diff in comparison.diffs if not diff.ok and is_broken(diff.name)]
    return Run([], Comparison(broken), [_RANDOM], shown=False, compared=(ours, theirs))

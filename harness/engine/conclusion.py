"""From a case's runs to its verdict, notes and figures."""

from collections.abc import Collection, Sequence

from harness.case.schema import Expect
from harness.engine.run import Run
from harness.judge.compare import repeats
from harness.judge.diffs import all_identical
from harness.judge.result import Result
from harness.judge.statistics import flakiness
from harness.judge.verdict import decide, unexpected_among
from harness.words import Device

_UNREPEATABLE = (
    "random: the CPU's own results change from run to run, so nothing can be held against them; "
    "seed the model's random numbers, or pass them in as an input"
)


def conclude(
    result: Result, runs: list[Run], expects: Sequence[Expect], device: Device | None, old: Collection[str]
) -> Run | None:
    """Fill in the result. Gives the run that its failure or its diffs come from."""
    if len(runs) > 1 and all(run.failures and run.comparison.unrepeatable for run in runs):
        runs = [Run(notes=[_UNREPEATABLE], shown=False) for _ in runs]
    failures = [run.failures for run in runs]
    shown = bool(runs) and all(run.shown for run in runs)
    unexpected = unexpected_among(failures, expects, device)
    result.verdict, result.failure = decide(failures, unexpected, expects, shown, old)
    result.flakiness = flakiness(failures)
    result.flakiness.known = sorted(result.flakiness.signatures.keys() - {failure.signature for failure in unexpected})
    chosen = next((run for run in runs if result.failure in run.failures), runs[0] if runs else None)
    if chosen:
        result.diffs = chosen.comparison.diffs
        result.notes += chosen.notes
    if device is None and result.failure is None:
        result.notes.append("no_gpu: there is no GPU here, so the GPU side did not run")
    result.notes += [note for run in runs if not run.shown for note in run.notes]
    result.notes += _variation_notes(runs) + _reuse_notes(result, runs)
    if result.verdict == "known" and not all(failures) and not any(expect.flaky for expect in expects):
        result.notes.append("intermittent: some runs passed; add `flaky: true` to its `expect`")
    if result.verdict == "pass" and expects:
        result.notes.append("flaky_expected: its `expect` says that it comes and goes, and it did not come")
    return chosen


def _variation_notes(runs: list[Run]) -> list[str]:
    answers = [run.candidate.results for run in runs if run.candidate and run.candidate.returned]
    others = [answer for answer in answers[1:] if not all_identical(answers[0], answer)]
    if not others or not all(run.shown for run in runs):
        return []
    if not any(run.failures for run in runs) or all(repeats(answers[0], other).ok for other in others):
        return ["nondeterministic"]
    distinct = sum(not any(all_identical(answer, seen) for seen in answers[:i]) for i, answer in enumerate(answers))
    return [f"varies: its answers vary from run to run: {distinct} different ones in {len(answers)} runs"]


def _reuse_notes(result: Result, runs: list[Run]) -> list[str]:
    """A failure that no fresh process shows may come from what ran before, as uninitialised memory does."""
    blamed = [
        run.candidate
        if run.candidate and run.failures[0].role != "reference"
        else run.reference and run.reference.outcome
        for run in runs
        if run.failures
    ]
    if result.verdict != "flaky" or not all(outcome and outcome.after for outcome in blamed):
        return []
    before = list(dict.fromkeys(name for outcome in blamed if outcome for name in outcome.after))
    listing = ("..., " if len(before) > 20 else "") + ", ".join(before[-20:])
    return [f"reused_worker: it failed only in a process that had already run: {listing}"]

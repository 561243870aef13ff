"""The report as lines for a terminal. Every line is plain text: a case's words never act as markup."""

from collections.abc import Iterable, Set
from pathlib import Path

from ..case.errors import shown
from ..judge.result import Diff, Failure, Result
from ..notes import Code, Note, listing
from ..words import FailOn
from .calls import Fact, alone_facts, call_facts, coverage_facts, describe_weakness
from .coverage import sweep_lines
from .diffs import describe_diff, percent, side_names
from .escape import printable, shorten
from .exits import unjudged_lines
from .movements import cost_doubts, describe_cost, movement_lines
from .overview import describe_counts, gpu_caveat, group_by_signature, headline, is_predicted, weak_passes
from .record import Report

_MOST_DIFFS = 8
_MOST_MOVED = 20
_MOST_MESSAGE_LINES = 8
# Why nothing was shown.
_REASONS = (Code.DRAFT, Code.REQUIRES, Code.RANDOM, Code.UNCHECKED, Code.NOT_PREDICTED)


def result_line(result: Result) -> str:
    line = f"{result.verdict.upper():<5} {result.id}"
    if failure := result.failure:
        counts = result.flakiness
        line += f"   {_tags(failure)} · {counts.failures} of {counts.runs} runs"
    elif result.predicted:
        line += f"   predicted{' as expected' if result.predicted_known else ''}: {_tags(result.predicted)}"
    elif result.verdict in ("skip", "unverified"):
        line += "".join([f"   {note}" for note in result.notes if note.code in _REASONS][-1:])
    elif result.verdict != "invalid":
        words = ", ".join(dict.fromkeys(note.word for note in _notes(result)))
        line += f"   weak: {describe_weakness(result)}" if result.weak else ""
        line += f"   ({words})" if words else ""
    line += f"   {describe_cost(result.cost.alone())}" if result.cost else ""
    return " ".join(printable(line).split("\n"))


def explain_result(result: Result, folder: Path | None = None) -> list[str]:
    """A result's line, and under it all that is needed to act on it. `folder` holds the reports."""
    if result.verdict == "invalid":
        return [
            result_line(result),
            *_indented(note.detail if note.code is Code.INVALID else note for note in result.notes),
        ]
    failure = result.failure or result.predicted
    location = (failure and failure.location) or (result.path and f"{result.path}:{result.line}")
    lines = [location] if location else []
    if failure and (not failure.names or failure.role != "candidate"):
        message = shorten(failure.message, 1200).splitlines()
        lines += [*message[:_MOST_MESSAGE_LINES], *(["..."] if len(message) > _MOST_MESSAGE_LINES else [])]
    if result.failure:
        lines += [*_labelled(call_facts(result.failure)), *_diff_lines(result.diffs, result.failure)]
    lines += _labelled(coverage_facts(result))
    if result.verdict == "flaky" or result.flakiness.runs > 4:
        rates = result.flakiness.signatures
        lines += [
            f"rate:    {r.failures} of {r.runs}, 95% interval {r.rate_low:.1%} to {r.rate_high:.1%}: {signature}"
            for signature, r in rates.items()
        ]
    if result.verdict == "fixed":
        lines.append("its `expect` applies, but it passes: remove that, or limit it with `when`")
    lines += [f"note:    {note}" for note in _notes(result)]
    if found := result.explanation:
        lines += [f"cured:   {e.switch}: {e.workaround}" for e in found.experiments if e.effect == "cures"]
        lines += [f"part:    {found.compiler_part}"] if found.compiler_part else []
        lines += [f"first:   {found.first_difference}"] if found.first_difference else []
    lines += _labelled(alone_facts(result.failure, folder))
    return [result_line(result), *_indented([*lines, f"again:   {result.again}"])]


def problem_lines(report: Report, folder: Path | None = None) -> list[str]:
    """What needs attention. Errors with one signature are told once, since they have one cause."""
    lines: list[str] = []
    for group in group_by_signature([r for r in report.results if r.verdict in ("fail", "flaky")]):
        # Each mismatch has its own figures.
        first = group[0].failure
        told = group[:20] if first and (first.names or first.call_diffs) else group[:1]
        for result in told:
            lines += ["", *explain_result(result, folder)]
        if rest := [result.id for result in group[len(told) :]]:
            lines += _indented([f"same:    {_listing(rest)}"])
    for result in report.results:
        # Whoever runs one known failure by itself wants to see it.
        asked_for = len(report.results) == 1 and (result.verdict == "known" or result.predicted)
        if asked_for or result.verdict in ("invalid", "fixed") or is_predicted(result):
            lines += ["", *explain_result(result, folder)]
    return lines


def closing_lines(report: Report, folder: Path, fail_on: Set[FailOn] = frozenset()) -> list[str]:
    lines = [*report.notes, *(sweep_lines(report.sweep) if report.sweep else ())]
    if report.missing:
        lines.append(f"no result for {len(report.missing)} cases: {_listing(report.missing)}")
    if predicted := [result.id for result in report.results if is_predicted(result)]:
        lines.append(f"predicted to fail on a GPU: {_listing(predicted)}")
    if weak := [f"{r.id} ({percent(r.resolution)})" if r.resolution else r.id for r in weak_passes(report)]:
        lines.append(f"weak passes, with the error that could have gone unnoticed: {_listing(weak)}")
    moved = movement_lines(report)
    for heading, cases in moved.items():
        lines += [f"{heading}: {case_id}: {text}" for case_id, text in cases[:_MOST_MOVED]]
        lines += [f"{heading}: {len(cases) - _MOST_MOVED} more cases"] * (len(cases) > _MOST_MOVED)
    if doubts := cost_doubts(report):
        lines.append(f"cost may have changed, but that is not confirmed: {_listing([name for name, _ in doubts])}")
    lines += unjudged_lines(report, fail_on)
    if baseline := report.baseline:
        changed = [f"{name} {then or 'absent'} → {now or 'absent'}" for name, (then, now) in baseline.versions.items()]
        listings = {
            "new failures": [r.id for r in report.results if r.change == "new"],
            "recovered": [r.id for r in report.results if r.change == "recovered"],
            "vanished": baseline.vanished,
            "began to skip": baseline.newly_skipped,
            "flips between runs": [r.id for r in report.results if r.history and r.history.flips],
            "versions changed": changed,
        }
        lines += [f"{label}: {_listing(names)}" for label, names in listings.items() if names]
        lines += [] if listings["new failures"] or any(moved.values()) else ["Nothing is new since the baseline."]
    lines += filter(None, [gpu_caveat(report)])
    lines += [
        f"{headline(report)[1]}: {describe_counts(report) or '0 cases'} in {report.seconds:.1f} s",
        f"reports: {shown(folder.absolute())}",
    ]
    return [printable(line) for line in lines]


def _tags(failure: Failure) -> str:
    place: str = "both targets" if failure.role == "both" else failure.device
    place += " (reference)" if failure.role == "reference" else ""
    parts = [failure.mode, failure.component, failure.operation, f"{failure.library} on {place}", failure.phase]
    return " · ".join(part for part in parts if part and part != "unknown")


def _labelled(facts: list[Fact]) -> list[str]:
    return [f"{label + ':':<8} {text}" for label, text in facts]


def _diff_lines(diffs: list[Diff], failure: Failure) -> list[str]:
    # The first always, which is an output: that it agrees is half the diagnosis.
    told = [diff for diff in diffs if not diff.ok or diff is diffs[0] or len(diffs) <= _MOST_DIFFS]
    told = sorted(sorted(told, key=lambda diff: diff.ok)[:_MOST_DIFFS], key=diffs.index)
    width = max([7, *(len(diff.name) for diff in told)]) + 1
    lines = [f"{d.name:<{width}} {'agrees' if d.ok else describe_diff(d, failure.device)}" for d in told]
    wrong = [diff for diff in diffs if not diff.ok]
    if hidden := len(diffs) - len(told):
        lines.append(f"and {hidden} more results, of which {sum(diff not in told for diff in wrong)} differ")
    if wrong and wrong[0].nearer in ("reference", "candidate"):
        lines.append(f"nearer:  {side_names(wrong[0], failure.device)[wrong[0].nearer]} is nearer the float64 value")
    if wrong and all(diff.atol is not None for diff in wrong):
        rtol, atol = (max(getattr(diff, name) for diff in wrong) for name in ("rtol", "atol"))
        lines.append(f"passes:  only with tolerance: {{rtol: {rtol:g}, atol: {atol:g}}}")
    return lines


def _notes(result: Result) -> list[Note]:
    """That there is no GPU is said once for the whole run."""
    return [note for note in result.notes if note.code is not Code.NO_GPU]


def _listing(names: list[str]) -> str:
    return listing(names, 10)


def _indented(lines: Iterable[str]) -> list[str]:
    # A CI runner obeys a line that starts with `::` or holds `##[`, whatever its indent.
    parts = (part for line in lines for part in printable(line).split("\n"))
    return [f"  {'> ' if part.lstrip().startswith('::') else ''}{part}".replace("##[", "## [") for part in parts]

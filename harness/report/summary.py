"""summary.md: what broke, since when, and what changed."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from ..judge.result import Result
from .calls import describe_weakness
from .coverage import sweep_lines
from .describe import describe_result, describe_tags
from .escape import markdown_block, markdown_code, markdown_text, shorten
from .movements import cost_doubts, movement_lines
from .overview import (
    describe_counts,
    gpu_caveat,
    group_by_signature,
    headline,
    is_incomplete,
    is_new,
    is_old,
    is_predicted,
    plural,
    weak_passes,
)
from .record import Baseline, Report
from .versions import gpu_models

# GitHub drops the whole summary of a step that writes over 1 MiB, and other commands may share the step.
MAX_BYTES = 900_000
_MAX_GROUPS = 30
_MAX_ITEMS = 30
_MARKS = {"bad": "❌", "doubtful": "⚠️", "good": "✅"}


def render_summary(report: Report, folder: Path | None = None) -> str:
    kept, size = [], 0
    for block in _blocks(report, folder):
        size += len(block.encode()) + 2
        if size > MAX_BYTES:
            kept.append("This summary is cut short. The rest is in `report.html`.")
            break
        kept.append(block)
    return "\n\n".join(kept) + "\n"


def _blocks(report: Report, folder: Path | None) -> Iterator[str]:
    results = report.results
    yield from _opening(report)
    yield from _failures("New failures" if report.baseline else "Failures", list(filter(is_new, results)), folder)
    if report.baseline:
        yield from _changes(report.baseline, results)
    yield from _failures("Still failing", list(filter(is_old, results)), folder)
    lists = {
        "Coverage": [markdown_text(line) for line in sweep_lines(report.sweep)] if report.sweep else [],
        "Invalid cases": [_with_reason(r) for r in results if r.verdict == "invalid"],
        "No result": [markdown_code(case_id) for case_id in report.missing],
        "Fixed: remove `expect`": [markdown_code(r.id) for r in results if r.verdict == "fixed"],
        **{
            heading.capitalize(): [f"{markdown_code(case_id)}: {markdown_text(text)}" for case_id, text in cases]
            for heading, cases in {**movement_lines(report), "cost in doubt": cost_doubts(report)}.items()
        },
        "Weak passes": [f"{markdown_code(r.id)}: {describe_weakness(r)}" for r in weak_passes(report)],
        "Recovered": [markdown_code(r.id) for r in results if r.change == "recovered"],
        "Passed and failed under the same versions": [
            markdown_code(r.id) for r in results if r.history and r.history.flips
        ],
        "Predicted to fail on a GPU": [
            f"{markdown_code(r.id)}: {markdown_text(describe_tags(r.predicted))}"
            for r in results
            if r.predicted and is_predicted(r)
        ],
    }
    for title, items in lists.items():
        yield from _section(title, items)


def _opening(report: Report) -> Iterator[str]:
    tone, text = headline(report)
    yield f"## {_MARKS[tone]} gpucompat: {text}"
    environment = report.environment
    facts = [
        *gpu_models(environment),
        environment.driver and f"driver {environment.driver}",
        environment.git_commit and f"commit {environment.git_commit[:12]}",
        report.shard and f"shard {report.shard.index} of {report.shard.count}",
        f"{report.seconds:,.0f} s",
    ]
    counts = describe_counts(report, ",")
    about = " · ".join(markdown_text(fact) for fact in facts if fact)
    yield f"**{plural(len(report.results), 'case')}{': ' if counts else ''}{counts}** · {about}"
    if is_incomplete(report):
        yield "> **This run is incomplete.** A case that has no result may be failing."
    if caveat := gpu_caveat(report):
        yield f"> **{caveat}**"
    if report.notes:
        yield _bullets([markdown_text(note) for note in report.notes])


def _failures(title: str, results: list[Result], folder: Path | None) -> Iterator[str]:
    if not results:
        return
    yield f"### {title} ({len(results):,})"
    groups = group_by_signature(results)
    for group in groups[:_MAX_GROUPS]:
        first = group[0]
        tags = describe_tags(first.failure) if first.failure else first.verdict
        dates = [r.history.first_seen for r in group if r.history and r.history.first_seen]
        since = f" · first seen {markdown_text(min(dates)[:10])}" if dates else ""
        yield f"**{markdown_text(tags)}** · {plural(len(group), 'case')}{since}"
        yield _bullets([_with_place(result) for result in group], limit=5)
        yield markdown_block(shorten(describe_result(first, folder), 4000))
    if len(groups) > _MAX_GROUPS:
        yield f"`report.html` has {plural(len(groups) - _MAX_GROUPS, 'more signature')}."


def _changes(baseline: Baseline, results: list[Result]) -> Iterator[str]:
    since = f"since {markdown_text(baseline.started[:10]) or 'the baseline'}"
    versions = [
        f"{markdown_text(name)}: {' → '.join(markdown_code(value) if value else 'absent' for value in pair)}"
        for name, pair in baseline.versions.items()
    ]
    if not versions:
        yield f"No version has changed {since}."
    yield from _section(f"Versions changed {since}", versions)
    yield from _section("Vanished", [markdown_code(case_id) for case_id in baseline.vanished])
    skipped = set(baseline.newly_skipped)
    yield from _section("Newly skipped", [_with_reason(r) for r in results if r.id in skipped])


def _section(title: str, items: Sequence[str]) -> Iterator[str]:
    if items:
        yield f"### {title} ({len(items):,})"
        yield _bullets(items)


def _bullets(items: Sequence[str], limit: int = _MAX_ITEMS) -> str:
    rest = [f"and {len(items) - limit:,} more"] if len(items) > limit else []
    return "\n".join(f"- {item}" for item in [*items[:limit], *rest])


def _with_place(result: Result) -> str:
    flaky = " (flaky)" if result.verdict == "flaky" else ""
    place = f" at {markdown_code(f'{result.path}:{result.line}')}" if result.path else ""
    return f"{markdown_code(result.id)}{flaky}{place}"


def _with_reason(result: Result) -> str:
    return f"{markdown_code(result.id)}: {markdown_text('; '.join(result.notes)) or result.verdict}"

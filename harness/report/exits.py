"""From a report to an exit code."""

import re
from collections.abc import Set

from ..judge.cost import has_risen
from ..judge.result import Result
from ..notes import listing
from ..words import Exit, FailOn
from .overview import FAILING, is_incomplete, is_predicted
from .record import Report

GIT_GOOD, GIT_BAD, GIT_SKIP = 0, 1, 125
_UNBUILDABLE = re.compile(r"(ImportError|ModuleNotFoundError|SyntaxError|IndentationError|TabError)\b")


def exit_code(report: Report, fail_on: Set[FailOn]) -> Exit:
    verdicts = {result.verdict for result in report.results}
    # One shard may well hold only skipped cases; the merge judges the whole.
    if is_incomplete(report) or (verdicts == {"skip"} and (report.shard is None or report.shard.count == 1)):
        return Exit.UNABLE
    if "invalid" in verdicts:
        return Exit.USAGE
    return Exit.FAILED if any(happenings(result) & fail_on for result in report.results) else Exit.OK


def unjudged_lines(report: Report, fail_on: Set[FailOn]) -> list[str]:
    """Without these, a gate that had nothing to compare would look like one that found nothing."""
    ran = [result for result in report.results if result.verdict in ("pass", "fixed")]
    gates: dict[FailOn, tuple[list[str], str]] = {
        "drift": ([r.id for r in ran if not r.drift], "results of the same, unedited case in an earlier run"),
        "cost": ([r.id for r in ran if not (r.cost and r.cost.since)], "--measure, now and in an earlier run"),
    }
    return [
        f"--fail-on {gate} could not judge {listing(ids)}: it needs {need}"
        for gate, (ids, need) in gates.items()
        if ids and gate in fail_on
    ]


def git_bisect_code(report: Report) -> int:
    """For `git bisect run`. `expect` is ignored, and a commit that cannot be tested is skipped."""
    failures = [result.failure for result in report.results if result.failure]
    broken = [f for f in failures if f.mode == "environment" or _UNBUILDABLE.match(f.message)]
    if len(broken) < len(failures):
        return GIT_BAD
    clean = report.results and all(result.verdict in ("pass", "fixed") for result in report.results)
    return GIT_GOOD if clean and not is_incomplete(report) else GIT_SKIP


def happenings(result: Result) -> set[str]:
    """The words of `--fail-on` that a result answers to."""
    found = {str(result.verdict)}
    if result.verdict in FAILING and result.change == "new":
        found.add("new")
    if result.weak:
        found.add("weak")
    if result.drift and result.drift.changed:
        found.add("drift")
    if result.cost and has_risen(result.cost):
        found.add("cost")
    if is_predicted(result):
        found.add("predicted")
    return found

"""Shows a run on the terminal: a line per case as it ends, a progress bar, and what needs attention."""

import os
import re
import sys
from collections.abc import Set
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.text import Text

from ..judge.result import Result
from ..report.github import publish
from ..report.record import Report, report_json
from ..report.terminal import closing_lines, problem_lines, result_line
from ..words import FailOn

_VERDICT = re.compile(r"PASS|FAIL|FLAKY|KNOWN|FIXED|UNVERIFIED|SKIP|INVALID")
_STYLES = {
    "PASS": "green",
    "FAIL": "bold red",
    "FLAKY": "bold magenta",
    "INVALID": "bold red",
    "FIXED": "bold cyan",
}


class RunConsole:
    def __init__(self, as_json: bool) -> None:
        self.as_json = as_json
        self._console = Console(file=sys.stderr if as_json else sys.stdout, soft_wrap=True, highlight=False)
        self._progress: Progress | None = None

    def begin(self, total: int) -> None:
        if self._console.is_terminal and total:
            columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
            self._progress = Progress(*columns, console=self._console, transient=True, redirect_stdout=False)
            self._progress.add_task("", total=total)
            self._progress.start()

    def advance(self, result: Result) -> None:
        self._print(result_line(result))
        if self._progress:
            self._progress.advance(self._progress.task_ids[0])

    def stop(self) -> None:
        if self._progress:
            self._progress.stop()

    def conclude(self, report: Report, folder: Path, fail_on: Set[FailOn]) -> None:
        for line in [
            *problem_lines(report, folder),
            "",
            *closing_lines(report, folder, fail_on),
            *publish(report, os.environ, folder),
        ]:
            self._print(line)
        if self.as_json:
            print(report_json(report))

    def _print(self, line: str) -> None:
        if not self._console.is_terminal:
            print(line, file=self._console.file, flush=True)
            return
        text = Text(line)
        if found := _VERDICT.match(line):
            text.stylize(_STYLES.get(found[0], "yellow"), 0, found.end())
        self._console.print(text)

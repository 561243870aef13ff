"""Gathers the results of a run, keeps each on disk as it comes, and writes the reports at the end."""

import base64
import json
import time
from datetime import UTC, datetime
from pathlib import Path

from harness.judge.result import Result
from harness.notes import Code
from harness.report.environment import combine, describe_environment
from harness.report.finish import finish_report
from harness.report.journal import Journal, new_folder
from harness.report.record import Environment, Report
from harness.session.past import Past
from harness.session.selection import WorkerManifest
from harness.words import Device, UnableError

# Saved arrays and scripts of one run, together.
_MOST_FILE_BYTES = 256 << 20


class Recorder:
    def __init__(self, manifest: WorkerManifest, out: Path | None, past: Past, device: Device | None) -> None:
        self.manifest, self.past = manifest, past
        self._clock = time.monotonic()
        self._file_bytes = 0
        self._described = False
        self.report = Report(
            started=datetime.now(UTC).isoformat(timespec="microseconds"),
            complete=False,
            missing=manifest.selected,
            deselected=manifest.deselected,
            one_file=manifest.one_file,
            shard=manifest.shard,
            environment=describe_environment(device, {}, {}),
        )
        self.sound = True
        try:
            self.folder = out or new_folder()
            self._journal = Journal(self.folder, self.report)
        except OSError as error:
            raise UnableError(f"cannot write the reports to {out or 'reports/'}: {error.strerror}") from None

    def add(self, text: str) -> Result | None:
        message = json.loads(text)
        if "trouble" in message:
            self.trouble(message["trouble"])
            return None
        result = Result.model_validate(message["result"])
        self.report.results.append(result)
        try:
            if "environment" in message:
                self._take_environment(Environment.model_validate(message["environment"]))
            self._save(result, {name: base64.b64decode(content) for name, content in message["files"].items()})
            self._journal.add(result)
        except OSError as error:
            self.trouble(f"cannot write to {self.folder}: {error.strerror}")
        return result

    def trouble(self, note: str) -> None:
        """Something that makes the run incomplete."""
        self.sound = False
        if note not in self.report.notes and len(self.report.notes) < 50:
            self.report.notes.append(note)

    def finish(self) -> Report:
        report, done = self.report, {result.id: result for result in self.report.results}
        report.results = [done[name] for name in self.manifest.selected if name in done]
        report.missing = [name for name in self.manifest.selected if name not in done]
        report.complete = self.sound and not report.missing
        report.seconds = round(time.monotonic() - self._clock, 3)
        if finish_report(report, self.folder, self.past.baseline, self.past.history):
            self._journal.discard()
        return report

    def _take_environment(self, environment: Environment) -> None:
        # The workers' word counts: the controller may be another machine, with no GPU.
        merged = combine([self.report.environment, environment], self.report.notes) if self._described else environment
        self.report.environment, self._described = merged, True
        self._journal.add(merged)

    def _save(self, result: Result, files: dict[str, bytes]) -> None:
        for name, content in files.items():
            path = (self.folder / name).resolve()
            fits = self._file_bytes + len(content) <= _MOST_FILE_BYTES or not name.endswith(".npz")
            if fits and path.is_relative_to(self.folder.resolve()):
                self._file_bytes += len(content)
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                continue
            for diff in result.diffs:
                diff.arrays = None if diff.arrays == name else diff.arrays
            result.notes = list(dict.fromkeys([*result.notes, Code.ARRAYS_NOT_SAVED.note()]))

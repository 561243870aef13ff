"""The hooks of a pytest run that has cases. One process may select, run and record, or xdist may part them."""

import json
import os
import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pytest

from harness.case.loader import load_entries, with_unique_ids
from harness.engine.gpus import candidate_device
from harness.judge.result import Result
from harness.project import read_project
from harness.report.exits import exit_code
from harness.report.github import publish
from harness.report.overview import FAILING
from harness.report.record import Report
from harness.report.terminal import closing_lines
from harness.session import nodes
from harness.session.items import CaseFile, CaseItem
from harness.session.past import Past
from harness.session.plan import PlannedCase
from harness.session.recorder import Recorder
from harness.session.runner import Runner
from harness.session.selection import WorkerManifest, select
from harness.session.settings import Settings, read_settings
from harness.words import Exit, UnableError, UsageError


class Observer:
    """Registered as a plugin, it hears of a run's progress and keeps its ending."""

    report: Report | None = None
    folder: Path | None = None
    code: Exit | None = None
    error: UsageError | UnableError | None = None

    def begin(self, total: int) -> None:
        """The number of cases is known."""

    def advance(self, result: Result) -> None:
        """A case has ended."""


class CaseSession:
    def __init__(self, config: pytest.Config, settings: Settings, observer: Observer) -> None:
        self.config, self.settings, self.observer = config, settings, observer
        self.worker: dict[str, Any] | None = getattr(config, "workerinput", None)
        self.recorder: Recorder | None = None
        # What the controller tells its workers: durations, failed, old_signatures, and perhaps a plan.
        self.brief: dict[str, Any] = {"durations": {}, "failed": None, "old_signatures": {}, "plan": None}
        if self.worker is None:
            self.device = None if nodes.is_remote(config) else candidate_device(settings.engine.candidate)
            self.past = Past(settings, self.device)
            self.brief.update(durations=self.past.durations, failed=self.past.failed)
            if self.past.baseline:
                self.brief["old_signatures"] = self.past.old_signatures(Report())
        else:
            self.brief.update(json.loads(self.worker.get("gpucompat_briefing") or "{}"))
        self.runner = Runner(settings, self.brief["old_signatures"])

    @classmethod
    def create(cls, config: pytest.Config) -> "CaseSession":
        observer = next((p for p in config.pluginmanager.get_plugins() if isinstance(p, Observer)), Observer())
        with _ending_on_error(observer):
            return cls(config, read_settings(config), observer)

    def register(self, name: str) -> None:
        self.config.pluginmanager.register(self, name)
        self.config.add_cleanup(_handling(signal.default_int_handler, signal.SIGTERM).close)
        if self.worker:
            nodes.exit_with_controller(self.worker["gpucompat_channel"], lambda: self.runner.engine is not None)

    def start(self) -> None:
        """With --gpucompat-cases the controller selects, and a worker loads only the cases that it is given."""
        if self.worker is not None or not self.settings.cases:
            return
        with _ending_on_error(self.observer):
            entries = load_entries(self.settings.cases)
            manifest = select(entries, self.settings, self.brief["durations"], self.brief["failed"])
            if not manifest.matched and self.brief["failed"] != []:
                found = f"none of the {len(entries)} cases matches the filters" if entries else "no case found"
                raise UnableError(f"{found} in {', '.join(self.settings.cases)}")
            if self.past.baseline or self.past.history:
                manifest.deselected += _other_ids({entry.id for entry in entries}, self.settings.cases)
            chosen = set(manifest.selected)
            self.brief["plan"] = [
                PlannedCase.of(entry).model_dump(exclude_defaults=True) for entry in entries if entry.id in chosen
            ]
            self._record(manifest)

    def briefing(self) -> str:
        return json.dumps(self.brief)

    def collect(self, path: Path, parent: pytest.Collector) -> pytest.Collector:
        return CaseFile.from_parent(parent, path=path, run=self.runner.run)

    def take_manifest(self, text: str) -> None:
        if self.recorder is None:
            with _ending_on_error(self.observer):
                self._record(WorkerManifest.model_validate(json.loads(text)))

    def _record(self, manifest: WorkerManifest) -> None:
        if self.config.getoption("collectonly"):
            return
        given = self.settings.cases or self.config.args
        manifest.one_file = len(given) == 1 and os.path.isfile(given[0].partition("::")[0])
        self.recorder = Recorder(manifest, self.settings.out, self.past, self.device)
        if self.settings.explain:
            coming = self.recorder.report.model_copy(
                update={"results": [Result(id=n, verdict="skip") for n in manifest.selected]}
            )
            self.brief["old_signatures"].update(self.past.old_signatures(coming))
        self.observer.begin(len(manifest.selected))

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self, session: pytest.Session) -> bool | None:
        if self.brief["plan"] is None or self.config.pluginmanager.has_plugin("dsession"):
            return None
        steps = map(PlannedCase.model_validate, self.brief["plan"])
        # The id alone, so that workers with checkouts at other paths agree on it.
        session.items = [
            CaseItem.from_parent(session, name=s.id, nodeid=ascii(s.id)[1:-1], run=self.runner.run, load=s.load)
            for s in steps
        ]
        session.testscollected = len(session.items)
        self.config.hook.pytest_collection_finish(session=session)
        return True

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> Generator[None, None, None]:
        found = [item for item in items if isinstance(item, CaseItem)]
        entries = dict(zip(found, with_unique_ids(item.load() for item in found), strict=True))
        yield  # pytest's own -k, -m and --deselect
        kept = [item for item in items if isinstance(item, CaseItem)]
        for item in kept:
            item.load = lambda entry=entries[item]: entry  # type: ignore[misc]
        manifest = select(
            [entries[item] for item in kept], self.settings, self.brief["durations"], self.brief["failed"]
        )
        chosen = set(manifest.selected)
        manifest.deselected = [entry.id for entry in entries.values() if entry.id not in chosen]
        self.config.hook.pytest_deselected(items=[item for item in kept if entries[item].id not in chosen])
        items[:] = [item for item in items if not isinstance(item, CaseItem) or entries[item].id in chosen]
        if chosen or manifest.shard:
            send = self.worker["gpucompat_channel"].send if self.worker else self.take_manifest
            send(json.dumps(manifest.model_dump()))

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item: pytest.Item) -> Generator[None, Any, Any]:
        report = yield
        if isinstance(item, CaseItem) and report.when == "call" and item.message:
            report.gpucompat, report.gpucompat_verdict, item.message = item.message, item.verdict, None
            if item.verdict == "fixed":
                report.wasxfail = "fixed: its `expect` applies, but it passes"
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: Any) -> tuple[str, str, str] | None:
        return ("error", "E", "ERROR") if getattr(report, "gpucompat_verdict", "") in ("invalid", None) else None

    @pytest.hookimpl(trylast=True)
    def pytest_runtest_logreport(self, report: Any) -> None:
        # Taken off the report, which pytest keeps until the end.
        message = vars(report).pop("gpucompat", None)
        if message and self.recorder and (result := self.recorder.add(message)):
            self.observer.advance(result)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_setupnodes(self) -> None:
        if self.brief["plan"] is not None:
            nodes.copy_nothing(self.config)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any, error: object) -> None:
        if error and self.recorder:
            self.recorder.trouble(f"the xdist worker {node.gateway.id} died: {str(error).strip().splitlines()[-1]}")

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self.recorder and excinfo.type is KeyboardInterrupt:
            self.recorder.trouble("the run was interrupted")
        nodes.stop_workers(self.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with _handling(signal.SIG_IGN, signal.SIGINT, signal.SIGTERM):  # a second Ctrl-C must not lose the report
            self.runner.close()
            if self.recorder is None:
                return
            report = self.observer.report = self.recorder.finish()
        self.observer.folder = self.recorder.folder
        code = self.observer.code = exit_code(report, self.settings.fail_on)
        ours = sum(result.verdict in FAILING for result in report.results)
        # `--gpucompat-fail-on` speaks for the cases, and never for other tests that failed.
        overruled = self.config.getoption("--gpucompat-fail-on") is not None and 0 < session.testsfailed == ours
        # A pytest run in which everything was skipped succeeds, as pytest's users expect.
        worse = session.exitstatus == pytest.ExitCode.OK and (code == Exit.FAILED or not report.complete)
        if overruled or worse or session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = int(code)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if type(self.observer) is Observer and self.observer.report and self.observer.folder:
            terminalreporter.section("gpucompat")
            for line in [
                *closing_lines(self.observer.report, self.observer.folder),
                *publish(self.observer.report, os.environ, self.observer.folder),
            ]:
                terminalreporter.write_line(line)

    def pytest_unconfigure(self) -> None:
        self.runner.close()


def _other_ids(found: set[str], selectors: list[str]) -> list[str]:
    """The project's cases outside the given paths, which have not vanished."""
    project = read_project()
    usual = project.case_paths()
    if usual == selectors or not (project.cases or os.path.isdir("cases")):
        return []
    return [entry.id for entry in load_entries(filter(os.path.exists, usual)) if entry.id not in found]


@contextmanager
def _ending_on_error(observer: Observer) -> Iterator[None]:
    try:
        yield
    except (UsageError, UnableError) as error:
        observer.error = error
        pytest.exit(f"gpucompat: {error}", Exit.USAGE if isinstance(error, UsageError) else Exit.UNABLE)


def _handling(handler: Any, *numbers: signal.Signals) -> ExitStack:
    """In force from now until it is closed. Only the main thread may set a handler."""
    restoring = ExitStack()
    for number in numbers if threading.current_thread() is threading.main_thread() else ():
        restoring.callback(signal.signal, number, signal.signal(number, handler) or signal.SIG_DFL)
    return restoring

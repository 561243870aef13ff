"""The hooks of a pytest run that has results. One process may select, run and record, or xdist may part them."""

import json
import os
import signal
import threading
from collections.abc import Generator, Iterator
from contextlib import ExitStack, chdir, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pytest

from ..case.loader import load_entries, with_unique_ids
from ..engine.gpus import candidate_device
from ..judge.result import Result
from ..project import read_project
from ..report.environment import describe_environment
from ..report.escape import printable
from ..report.exits import exit_code
from ..report.github import publish
from ..report.lock import holding_folder
from ..report.overview import FAILING
from ..report.record import Report
from ..report.terminal import closing_lines
from ..words import Exit, FailOn, UnableError, UsageError
from . import nodes
from .attachments import Attachments, node_id
from .attendance import Attendance
from .items import CaseFile, CaseItem
from .past import Past
from .plan import PlannedCase
from .recorder import Recorder
from .runner import Runner
from .selection import WorkerManifest, select
from .settings import Settings, read_settings

_ATTACHMENTS = pytest.StashKey[Attachments]()


class Observer:
    """Registered as a plugin, it hears of a run's progress and keeps its ending."""

    report: Report | None = None
    folder: Path | None = None
    fail_on: frozenset[FailOn] = frozenset()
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
        self.attendance = Attendance(config)
        # Kept for a recorder that a test's result may open later.
        self._manifest = WorkerManifest(selected=[], deselected=[])
        self._troubles: list[str] = []
        # Why that one could not be opened.
        self._unrecorded: str | None = None
        # Ordinary tests that failed only because a result of theirs did.
        self._failed_by_results = 0
        # What the controller tells its workers.
        self.brief: dict[str, Any] = {
            "durations": {},
            "failed": None,
            "old_signatures": {},
            "figures": {},
            "plan": None,
        }
        if self.worker is None:
            if settings.out and not config.getoption("collectonly"):
                held = ExitStack()
                held.enter_context(holding_folder(settings.out))
                config.add_cleanup(held.close)
            self.device = None if nodes.is_remote(config) else candidate_device(settings.engine.candidate)
            self.past = Past(settings, self.device)
            self.brief.update(durations=self.past.durations, failed=self.past.failed)
            # Now, since workers are briefed before they collect, and a test's results have no id until it runs.
            if self.past.baseline or self.past.history or self.past.against:
                now = datetime.now(UTC).isoformat(timespec="microseconds")
                coming = Report(started=now, environment=describe_environment(self.device, {}, {}))
                self.brief["figures"] = {name: each.model_dump() for name, each in self.past.figures(coming).items()}
                if self.past.baseline or settings.explain:
                    self.brief["old_signatures"] = self.past.old_signatures(coming)
        else:
            self.brief.update(json.loads(self.worker.get("gpucompat_briefing") or "{}"))
        self.runner = Runner(settings, self.brief["old_signatures"], self.brief["figures"])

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

    def attachments(self, test: pytest.Item) -> Attachments:
        return test.stash.setdefault(_ATTACHMENTS, Attachments(test))

    def take_manifest(self, text: str) -> None:
        if self.recorder is None:
            self._manifest = WorkerManifest.model_validate(json.loads(text))
            self.attendance.find(self._manifest.tests)
            if self._manifest.selected or self._manifest.shard:
                with _ending_on_error(self.observer):
                    self._record(self._manifest)

    def take_attached(self, report: Any) -> None:
        """Record the results that an ordinary test has put on its report."""
        messages = vars(report).pop("gpucompat_attached")
        if self.worker is not None or self._unrecorded:
            return
        with chdir(self.config.invocation_params.dir):  # the test's fixtures may hold another folder
            try:
                if self.recorder is None:
                    self._record(self._manifest, report.duration)
            except UnableError as error:
                self._unrecorded = str(error)  # the project's other tests still run
                return
            assert self.recorder
            results = [result for result in map(self.recorder.add, messages) if result]
        self._failed_by_results += getattr(report, "gpucompat_failed", False)
        # The test could not say this: only the recorder knows where the case is kept.
        if again := [f"again:   {result.again}" for result in results if result.verdict in FAILING]:
            report.sections.append(("gpucompat", printable("\n".join(again))))

    def open(self) -> Recorder:
        """For a run that has reports even if it has no result."""
        if self.recorder is None:
            with _ending_on_error(self.observer):
                self._record(self._manifest)
        assert self.recorder
        return self.recorder

    def _record(self, manifest: WorkerManifest, elapsed: float = 0.0) -> None:
        if self.config.getoption("collectonly"):
            return
        given = self.settings.cases or self.config.args
        manifest.one_file = len(given) == 1 and os.path.isfile(given[0].partition("::")[0])
        self.recorder = Recorder(manifest, self.settings.out, self.past, self.device, elapsed)
        for note in self._troubles:
            self.recorder.trouble(note)
        if self.settings.explain and manifest.selected:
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
        tests = [node_id(item.nodeid) for item in items if not isinstance(item, CaseItem)]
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
        has_past = self.settings.baseline or self.settings.history
        manifest.tests = tests if has_past else []
        if found or manifest.shard or has_past:
            send = self.worker["gpucompat_channel"].send if self.worker else self.take_manifest
            send(json.dumps(manifest.model_dump()))

    # Outermost, so that it sees what xfail has made of the report.
    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if _ATTACHMENTS in item.stash:
            item.stash[_ATTACHMENTS].send(report, call.excinfo.value if call.excinfo else None)
            if call.when == "teardown":
                del item.stash[_ATTACHMENTS]  # a test that is run again gets the same ids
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
        self.attendance.hear(report)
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
        if error:
            note = f"the xdist worker {node.gateway.id} died: {str(error).strip().splitlines()[-1]}"
            (self.recorder.trouble if self.recorder else self._troubles.append)(note)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if self.recorder and excinfo.type is KeyboardInterrupt:
            self.recorder.trouble("the run was interrupted")
        nodes.stop_workers(self.config)

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        with _handling(signal.SIG_IGN, signal.SIGINT, signal.SIGTERM):  # a second Ctrl-C must not lose the report
            self.runner.close()
            if self.recorder is None:
                wanted = self.settings.out or self.settings.history
                if self._unrecorded and wanted and session.exitstatus == pytest.ExitCode.OK:
                    session.exitstatus = int(Exit.UNABLE)
                return
            report = self.observer.report = self.recorder.finish(self.attendance.may_remain)
        self.observer.folder, self.observer.fail_on = self.recorder.folder, self.settings.fail_on
        attached = self.recorder.attached
        counted = [result for result in report.results if not attached.get(result.id)]
        code = self.observer.code = exit_code(report.model_copy(update={"results": counted}), self.settings.fail_on)
        ours = self._failed_by_results + sum(r.verdict in FAILING and r.id not in attached for r in report.results)
        # `--gpucompat-fail-on` speaks for the results, and never for other tests that failed or were not reached.
        overruled = self.config.getoption("--gpucompat-fail-on") is not None and 0 < session.testsfailed == ours
        if code == Exit.OK and (session.shouldfail or session.exitstatus != pytest.ExitCode.TESTS_FAILED):
            overruled = False
        # A pytest run in which everything was skipped succeeds, as pytest's users expect.
        worse = session.exitstatus == pytest.ExitCode.OK and (code == Exit.FAILED or not report.complete)
        if overruled or worse or session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = int(code)

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self._unrecorded:
            terminalreporter.write_line(f"gpucompat: {self._unrecorded}")
        if type(self.observer) is Observer and self.observer.report and self.observer.folder:
            terminalreporter.section("gpucompat")
            for line in [
                *closing_lines(self.observer.report, self.observer.folder, self.observer.fail_on),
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

"""Runs cases in this process, and packs each result as the message that the recorder reads."""

import base64
import json
import traceback
from collections.abc import Mapping

from harness.case.case import Case, Entry
from harness.debug.explain import explain
from harness.debug.export import attach
from harness.engine.engine import Engine
from harness.judge.result import Result
from harness.report.baseline import failed_so_before
from harness.report.environment import describe_environment
from harness.report.overview import FAILING
from harness.session.settings import Settings
from harness.words import UnableError, UsageError


class Runner:
    def __init__(self, settings: Settings, old_signatures: Mapping[str, list[str]]) -> None:
        self.settings, self.old_signatures = settings, old_signatures
        self.engine: Engine | None = None
        self._described: object = None

    def run(self, entry: Entry) -> tuple[Result | None, str]:
        """The message is one JSON string, because xdist silently drops a report that holds any other type."""
        files: dict[str, bytes] = {}
        try:
            engine = self.engine = self.engine or Engine(self.settings.engine)
            result = engine.run(entry, files, old=self.old_signatures.get(entry.id, ()))
            if isinstance(entry, Case):
                self._follow_up(engine, entry, result, files)
        except (UnableError, UsageError) as error:
            return None, json.dumps({"trouble": str(error)})
        except (OSError, MemoryError) as error:
            return None, json.dumps({"trouble": f"could not run {entry.id}: {error!r}"})
        except Exception:
            return None, json.dumps({"trouble": f"gpucompat itself failed on {entry.id}:\n{traceback.format_exc()}"})
        message = {
            "result": result.model_dump(),
            "files": {name: base64.b64encode(content).decode() for name, content in files.items()},
        }
        if (state := (sorted(engine.loaded), len(engine.packages))) != self._described:
            self._described = state
            message["environment"] = describe_environment(engine.device, engine.packages, engine.loaded).model_dump()
        return result, json.dumps(message, allow_nan=False)

    def _follow_up(self, engine: Engine, case: Case, result: Result, files: dict[str, bytes]) -> None:
        """What the debugging tools add to a result."""
        new = not failed_so_before(result, self.old_signatures.get(case.id, ()))
        if self.settings.explain and new and result.verdict in FAILING:
            explain(engine, case, result)
        attach(engine, case, result, files)

    def close(self) -> None:
        engine, self.engine = self.engine, None
        if engine:
            engine.close()

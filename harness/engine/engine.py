"""Runs one case at a time, and keeps servers and workers warm between cases."""

import os
import shlex
import shutil
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Self

from packaging.requirements import Requirement

from ..case.case import Case, InvalidCase
from ..case.errors import shown
from ..case.secrets import secrets_of
from ..comparison.sides import completed
from ..comparison.subject import FLOAT64
from ..envs.extras import EXTRAS
from ..envs.redact import redact
from ..judge.judgement import Judgement
from ..judge.result import Figures, Result
from ..judge.verdict import applies, unmet
from ..notes import Code, Note
from ..project import import_folders
from ..words import CandidateChoice, Device, UsageError
from . import gpus
from .attempts import Attempts, Mistake
from .conclusion import conclude
from .figures import measure, take_figures
from .imports import imports_of
from .operations import examine_operations
from .options import Options
from .pool import Pool, Target
from .prediction import predict
from .redaction import hide_secrets
from .runs import Runs
from .saved_arrays import pack_arrays
from .server import ServerLost
from .small_case import small_case

_MOST_THREADS = 8


class Engine:
    def __init__(self, options: Options) -> None:
        if options.repeat is not None and options.repeat < 1:
            raise UsageError(f"repeat: found {options.repeat}; it must be at least 1")
        self.options = options
        self.device: Device | None = gpus.candidate_device(options.candidate)
        cards = gpus.visible_gpus() if self.device == "gpu" else []
        share = max(1, gpus.cores() // options.slots)
        self._room = min(_MOST_THREADS, max(1, gpus.room(cards, gpus.cores()) // options.slots))
        self._card = cards[options.slot % len(cards)] if cards else None
        self._pool = Pool(self._card, min(share, _MOST_THREADS))
        self._threads = ThreadPoolExecutor(_MOST_THREADS)
        self._environments: dict[object, str] = {}
        # What is installed in the environments under test, and by library what its candidate had loaded.
        self.packages: dict[str, str] = {}
        self._listed: set[str] = set()
        self.loaded: dict[str, dict[str, str]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._pool.close()
        self._threads.shutdown(cancel_futures=True)

    def run(
        self,
        case: Case | InvalidCase,
        files: dict[str, bytes] | None = None,
        repeat: int | None = None,
        old: Collection[str] = (),
        earlier: Figures | None = None,
        **overrides: Any,
    ) -> Result:
        """Judge a case. `files` receives what belongs beside the report, and `repeat` beats the option.

        `old` are the case's signatures in the baseline: any other failure is reported before those.
        With `earlier`, which may be empty, the result gets figures for later runs to be held against.
        `overrides` are fields of `Job` for the candidate, such as an experiment's `switches`.
        """
        if isinstance(case, InvalidCase):
            note = Code.INVALID.note(case.error)
            return Result(id=case.id, verdict="invalid", path=shown(case.path), line=case.error.line, notes=[note])
        started, result = time.monotonic(), self._blank(case)
        with self._host_turn():
            reason = self._reason_to_skip(case)
        if reason:
            result.notes.append(reason)
            return hide_secrets(result, secrets_of(case.spec))
        with self._host_turn() as turn, self.attempts(case, **overrides) as attempts:
            try:
                runs = self._judge(attempts, result, files, repeat or self.options.repeat, old)
                if earlier and attempts.candidate:
                    same = earlier if case.digest.startswith(earlier.digest) else Figures()
                    take_figures(attempts.candidate, runs, result, same, self.options, {} if files is None else files)
                    if self.options.measure:
                        turn.close()
                        result.cost = measure(attempts.candidate, runs, same.cost)
            except Mistake as mistake:
                result.verdict = "invalid"
                result.notes.append(Code.INVALID.note(f"{result.path}:{case.line}: {mistake}"))
            result.notes = list(dict.fromkeys([*result.notes, *attempts.notes]))
            result.attempts = attempts.log
            if attempts.candidate and attempts.candidate.loaded and not case.spec.env:
                self.loaded[case.spec.library] = attempts.candidate.loaded
        result.seconds = round(time.monotonic() - started, 3)
        return hide_secrets(result, secrets_of(case.spec))

    @contextmanager
    def attempts(self, case: Case, **overrides: Any) -> Iterator[Attempts]:
        """Also for tools that make single attempts of their own."""
        self._pool.close_idle()
        with closing(Attempts(case, self._pool, self.targets(case), overrides)) as attempts:
            yield attempts
        self._list_packages(case)

    def release_device(self) -> None:
        self._pool.retire(candidates_only=True)

    def targets(self, case: Case) -> tuple[Target, Target | None]:
        """The reference's, and the candidate's if there is a device for it."""
        spec, python = case.spec, self._python(case)
        variables, imports = tuple(sorted(spec.env.items())), imports_of(case, self.pythonpath(case))
        reference = os.path.abspath(self.options.reference_python or python)
        cpu = Target(reference, spec.library, variables, "cpu", False, imports)
        return cpu, Target(python, spec.library, variables, self.device, True, imports) if self.device else None

    def pythonpath(self, case: Case) -> list[Path]:
        return import_folders(case.path) if self.options.pythonpath is None else list(self.options.pythonpath)

    def versions(self, case: Case, names: Iterable[str]) -> dict[str, str | None]:
        """The versions of distributions, as seen from inside the case's own environment."""
        try:
            return self._pool.server(self._under_test(case)).versions(names)
        except ServerLost:
            return {}

    def _host_turn(self) -> ExitStack:
        """No case is timed while this is open. Imports and new CUDA contexts would disturb it, as attempts would."""
        turn = ExitStack()
        if self.options.measure:
            turn.enter_context(gpus.turn_on("host", alone=False))
        return turn

    def _judge(
        self,
        attempts: Attempts,
        result: Result,
        files: dict[str, bytes] | None,
        repeat: int | None,
        old: Collection[str],
    ) -> list[Judgement]:
        case = attempts.case
        runs = Runs(attempts, self._threads, self._room).perform(repeat)
        examined = examine_operations(attempts, runs, repeat)
        versions = self.versions(case, (Requirement(text).name for e in case.spec.expect for text in e.when))
        card = [self._card.name, self._card.architecture] if self._card else []
        expects = [e for e in case.spec.expect if applies(e, case.combination, versions, self.device, card)]
        chosen = conclude(result, examined.runs, examined.watched, expects, self.device, old)
        if self.device is None:
            predict(attempts, expects, result)
        if result.verdict == "pass" and repeat:
            result.notes.append(Code.RATE.note(result.flakiness.runs, result.flakiness.rate_high))
        checked = result.operations and result.operations.checked
        if result.verdict == "pass" and case.spec.library == "script" and self.device == "gpu" and not checked:
            result.notes.append(Code.PLACEMENT_UNPROVEN.note("only the script itself can tell whether it used the GPU"))
        if case.spec.forbid_host_reads and self.device == "cpu":
            result.notes.append(Code.HOST_READS_UNCHECKED.note())
        if files is not None and chosen and result.failure:
            files.update(self._arrays_of(attempts, result, chosen))
            if (finding := examined.finding) and finding["code"] and finding["operation"] == result.failure.operation:
                keys = {
                    "title": f"{finding['operation']} as {case.id} calls it",
                    "library": finding.get("library", case.spec.library),
                    **({"precision": "float32"} if case.spec.precision == "float32" else {}),
                }
                name, inputs = f"{case.id}-{finding['operation']}", examined.inputs or None
                result.failure.case, case_files = small_case(name, finding, inputs, **keys)
                files.update(case_files)
        return runs

    def _list_packages(self, case: Case) -> None:
        target = self._under_test(case)
        if target.python not in self._listed:
            self._listed.add(target.python)
            with suppress(ServerLost):
                self.packages.update(self._pool.server(target).packages())

    def _under_test(self, case: Case) -> Target:
        cpu, candidate = self.targets(case)
        return candidate or cpu

    def _arrays_of(self, attempts: Attempts, result: Result, run: Judgement) -> dict[str, bytes]:
        expected, actual = (subject.outcome.results for subject in run.compared) if run.compared else ({}, {})
        sides = {
            "reference": completed(expected, actual, attempts.arrays),
            "candidate": completed(actual, expected, attempts.arrays),
            "exact": attempts.eager.variations.get(FLOAT64) or attempts.reference.variations.get(FLOAT64) or {},
        }
        by_name = {side: {str(key): array for key, array in results.items()} for side, results in sides.items()}
        return pack_arrays(result.id, result.diffs, by_name)

    def _reason_to_skip(self, case: Case) -> Note | None:
        spec = case.spec
        if spec.todo is not None:
            return Code.DRAFT.note(spec.todo)
        if spec.cache and spec.cache.state == "shared" and self._pool.is_exclusive:
            return Code.REQUIRES.note("`cache: shared` needs several processes, and the GPU admits one at a time")
        if spec.command:
            program, python = spec.command[0], self._python(case)
            search = os.pathsep.join([os.path.dirname(python), spec.env.get("PATH", os.environ.get("PATH", ""))])
            if not shutil.which(case.path.parent / program if "/" in program else program, path=search):
                return Code.REQUIRES.note(f"the program {program!r} is not installed, or is not executable")
        if spec.reference is not False:
            self._pool.server(self.targets(case)[0])  # where it has a server of its own, the two import side by side
        # CuPy's CPU form is NumPy.
        needs_library = spec.library in ("jax", "torch") or (spec.library == "cupy" and self.device == "gpu")
        requirements = [*spec.requires, *([spec.library] if needs_library else [])]
        versions = self.versions(case, (Requirement(text).name for text in requirements))
        if not versions:
            return None  # nothing is required, or the server died, which the first attempt reports
        if needs_library and not self._is_missing(case):
            requirements.pop()  # it imports, as a build from source may without any metadata
        reasons = list(map(redact, unmet(requirements, versions)))
        if not reasons:
            return None
        absent = [name for text in requirements if not versions.get(name := Requirement(text).name)]
        advice = [f"{name} comes with gpucompat's extra {EXTRAS[name]}" for name in absent if name in EXTRAS]
        return Code.REQUIRES.note("; ".join([*reasons, *dict.fromkeys(advice)]))

    def _is_missing(self, case: Case) -> bool:
        greeting = self._pool.server(self._under_test(case)).greeting()
        return case.spec.library == "cupy" or greeting.get("missing") == case.spec.library

    def _python(self, case: Case) -> str:
        if not self.options.requirements:
            return os.path.abspath(self.options.python or sys.executable)
        key = case.spec.library, tuple(case.spec.requires)
        if key not in self._environments:
            from ..envs.build import environment_for

            python = environment_for(
                self.options.requirements, library=key[0], requires=key[1], gpu=self.device == "gpu"
            )
            self._environments[key] = os.fspath(python)
        return self._environments[key]

    def _blank(self, case: Case) -> Result:
        spec, options, path = case.spec, self.options, shown(case.path)
        words = [
            "gpucompat",
            "run",
            ("./" if path.startswith("-") else "") + path + (f"::{case.id}" if spec.matrix else ""),
        ]
        words += ["--candidate", "cpu"] if self.device == "cpu" else []
        words += ["--repeat", str(options.repeat)] if options.repeat else []
        words += ["--measure"] * options.measure
        words += ["--python", str(options.python)] if options.python else []
        words += [word for requirement in options.requirements for word in ("--with", redact(requirement))]
        return Result(
            id=case.id,
            verdict="skip",
            title=spec.title,
            library=spec.library,
            tags=spec.tags,
            source=spec.source,
            path=path,
            line=case.line,
            digest=case.digest,
            again=shlex.join(words),
        )


def run_case(
    case: Case,
    *,
    candidate: CandidateChoice = "auto",
    repeat: int | None = None,
    python: str | os.PathLike[str] | None = None,
) -> Result:
    """Run one case from `load_cases`. The result is the case's entry of report.json.

    `python` is the interpreter of the environment under test; by default, this one.
    """
    with Engine(Options(candidate=candidate, repeat=repeat, python=Path(python) if python else None)) as engine:
        return engine.run(case, earlier=Figures())

"""The plugin's options, checked and typed."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ..case.schema import library_name
from ..engine.options import Options, find_interpreter
from ..project import read_fail_on
from ..words import FailOn, UsageError


@dataclass(frozen=True)
class Settings:
    engine: Options
    cases: list[str]
    keyword: str | None
    tags: set[str]
    libraries: set[str]
    shard: tuple[int, int] | None
    last_failed: bool
    out: Path | None
    durations: Path | None
    baseline: Path | None
    history: Path | None
    fail_on: frozenset[FailOn]
    explain: bool


def read_settings(config: pytest.Config) -> Settings:
    def option(name: str) -> Any:
        return config.getoption(f"--gpucompat-{name}")

    def path(name: str) -> Path | None:
        return Path(option(name)).absolute() if option(name) else None

    def words(name: str) -> set[str]:
        return {word.strip() for text in option(name) or () for word in text.split(",")}

    worker = getattr(config, "workerinput", {})
    repeat, python = option("repeat"), option("python")
    if repeat is not None and not re.fullmatch(r"[1-9]\d*", repeat):
        raise UsageError(f"repeat: found {repeat!r}; expected a whole number of at least 1")
    if python and option("with"):
        raise UsageError("give --python or --with, not both: one names an environment, and the other builds one")
    against, out = path("against"), path("out")
    against = against.parent if against and against.is_file() else against
    if against and out and against.resolve() == out.resolve() and not option("save-results"):
        raise UsageError(f"--against: this run would replace the saved one in {out}; give another --out")
    try:
        libraries = set(map(library_name, words("library")))
    except ValueError as error:
        raise UsageError(f"library: {error}") from None
    return Settings(
        engine=Options(
            candidate=option("candidate") or "auto",
            repeat=repeat and int(repeat),
            python=find_interpreter(python, "python") if python else None,
            requirements=tuple(option("with") or ()),
            measure=bool(option("measure")),
            save_results=bool(option("save-results")),
            against=against,
            slot=worker.get("gpucompat_slot", 0),
            slots=worker.get("gpucompat_slots", 1),
        ),
        cases=option("cases") or [],
        keyword=option("keyword"),
        tags=words("tag"),
        libraries=libraries,
        shard=read_shard(option("shard")) if option("shard") else None,
        last_failed=bool(option("last-failed")),
        out=out,
        durations=path("durations"),
        baseline=path("baseline"),
        history=path("history"),
        fail_on=read_fail_on(option("fail-on")),
        explain=bool(option("explain")),
    )


def read_shard(text: str) -> tuple[int, int]:
    found = re.fullmatch(r"(\d+)/(\d+)", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"shard: found {text!r}; expected I/N with I from 1 to N, such as 1/4")
    return int(found[1]), int(found[2])

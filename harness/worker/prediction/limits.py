"""Known limits of the GPU libraries. docs/prediction.md describes the rules in limits.json."""

from __future__ import annotations

import builtins
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from string import Formatter
from typing import Any

# Gives a fact about one call, by its name.
Facts = Callable[[str], Any]


@dataclass(frozen=True)
class Limit:
    library: str
    # The bundled case that shows it on a real GPU.
    case: str
    # Each function that has the limit, and the name of its kernel for the message.
    calls: dict[str, str]
    where: dict[str, Any]
    error: str
    message: str
    # call | backward | second_backward | cpu_error
    at: str = "call"

    def holds(self, facts: Facts) -> bool:
        return all(_meets(facts(name), wanted) for name, wanted in self.where.items())

    def exception(self, call: str, facts: Facts) -> Exception:
        names = [name for _, name, _, _ in Formatter().parse(self.message) if name]
        words = {name: self.calls[call] if name == "kernel" else facts(name) for name in names}
        kind: type[Exception] = getattr(builtins, self.error, None) or type(self.error, (RuntimeError,), {})
        return kind(self.message.format(**words))


@cache
def all_limits() -> list[Limit]:
    return [Limit(**entry) for entry in json.loads(Path(__file__).with_name("limits.json").read_bytes())]


@cache
def limits_on(library: str, call: str) -> list[Limit]:
    return [limit for limit in all_limits() if limit.library == library and call in limit.calls]


def refusals(library: str, call: str, facts: Facts) -> Iterator[tuple[str, Exception]]:
    """Each limit that this call breaks: when its error comes, and the error."""
    for limit in limits_on(library, call):
        if limit.holds(facts):
            yield limit.at, limit.exception(call, facts)


def _meets(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return value is not None and wanted.get("above", -float("inf")) < value < wanted.get("below", float("inf"))
    return bool(value in wanted if isinstance(wanted, list) else value == wanted)

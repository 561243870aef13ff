"""What Python code imports, found without running it."""

import ast
import os
import re
import warnings
from functools import lru_cache
from pathlib import Path

_STATEMENT = re.compile(r"\bfrom\s+(\w+)[\w.]*\s+import\b|\bimport\s+([\w., ]+)")


@lru_cache(maxsize=8)  # the cases of a matrix share their code
def imported_names(code: str) -> tuple[str, ...]:
    """Each module, and each name that the code takes from one: `transformers`, and `transformers.BertModel`."""
    nodes = list(ast.walk(parsed(code))) if "import" in code else []
    names, aliases = [], {}
    for node in nodes:
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
            aliases.update(
                {a.asname or top_level(a.name): a.name if a.asname else top_level(a.name) for a in node.names}
            )
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names if alias.name != "*")]
    for node in nodes:
        if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name) and node.value.id in aliases:
            names.append(f"{aliases[node.value.id]}.{node.attr}")
    return tuple(dict.fromkeys(names))


def imported_packages(code: str) -> list[str]:
    return list(dict.fromkeys(map(top_level, imported_names(code))))


def packages_mentioned(text: str) -> set[str]:
    """For Python inside something else, such as a shell script, which cannot be parsed."""
    lists = (source or listed for source, listed in _STATEMENT.findall(text))
    return {found[0] for names in lists for part in names.split(",") if (found := re.search(r"\w+", part))}


def top_level(name: str) -> str:
    return name.partition(".")[0]


def holds_module(folder: Path, package: str) -> bool:
    return os.path.isfile(folder / f"{package}.py") or any((folder / package).glob("*.py"))


def parsed(code: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError):  # a reporter's program may be the broken thing
        return ast.Module([], [])

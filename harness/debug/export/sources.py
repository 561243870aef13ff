"""What a case's code defines and reads, found without running it."""

import ast
import os
import re
import symtable
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from harness.case.case import Case
from harness.debug.export.literals import MOST_EMBEDDED_BYTES

_FILE_NAME = re.compile(r"[\w-][\w./-]{0,200}")
# A longer text is data, and names no further files.
_LONGEST_PROGRAM = 256 << 10
_JULIA_PROJECT = ("Project.toml", "Manifest.toml")


@dataclass(frozen=True)
class Sources:
    # Files beside the case that it imports or names, by relative path.
    files: dict[str, bytes]
    # Folders that it imports from, and that are too large to copy: a project or a package.
    folders: list[str]
    # It names a file or folder that is too large to copy.
    needs_own_folder: bool
    # The code's top-level names, and all the Python that was read.
    defined: set[str]
    text: str


def read_sources(case: Case, pythonpath: Sequence[Path]) -> Sources:
    homes = [case.path.parent, case.code_path.parent]
    files: dict[str, bytes] = {}
    folders: dict[str, None] = {}
    texts, too_large = [case.code], False
    command = case.spec.command or []
    named = [*command, *(_JULIA_PROJECT if any("--project" in word for word in command) else ())]
    named += [f"{module}.py" for option, module in pairwise(command) if option == "-m"]
    pending = [(case.code, True), *((word, False) for word in named)]
    while pending:
        text, is_python = pending.pop()
        wanted = [(homes[0], name) for name in _mentions(text, is_python)]
        for module in _imports(text) if is_python else ():
            places = [*map(Path, map(os.path.abspath, pythonpath)), *homes]
            home = next((place for place in places if _holds(place, module)), None)
            if home in homes and os.path.isfile(home / f"{module}.py"):
                wanted.append((home, f"{module}.py"))
            elif home:
                folders[str(home)] = None
        for home, name in wanted:
            path = home / name
            if name in files or path == case.path or not os.path.exists(path):
                continue
            if not path.is_file() or ".." in path.parts or path.stat().st_size > MOST_EMBEDDED_BYTES:
                too_large = True
                continue
            files[name] = path.read_bytes()
            if len(files[name]) <= _LONGEST_PROGRAM and b"\0" not in files[name]:
                texts.append(files[name].decode(errors="replace"))
                pending.append((texts[-1], name.endswith(".py")))
    defined = _defined(case.code, [*pythonpath, *homes])
    return Sources(files, list(folders), too_large, defined, "\n".join(texts))


def fits_beside(code: str, script: str) -> bool:
    """Whether the code does the same pasted into the script, and run once, as imported for every run."""
    if re.search(r"\b(global|__future__|__name__|__file__)\b|import \*|@.*cache", code):
        return False
    tree = _parsed(code)
    shared = _imported(tree) & _imported(_parsed(script))
    clashes = _bound(code) & _globals(symtable.symtable(script, "script", "exec"))
    allowed = {"model", "build", "prepare", "vjp", *(name for name, _ in shared)}
    return clashes <= allowed and all(map(_is_inert, tree.body))


def parameters_of(code: str, function: str) -> list[str] | None:
    for node in _parsed(code).body:
        if isinstance(node, ast.FunctionDef) and node.name == function:
            return [argument.arg for argument in [*node.args.posonlyargs, *node.args.args]]
    return None


def _parsed(code: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(code)
    except (SyntaxError, ValueError):  # a reporter's program may be the broken thing
        return ast.Module([], [])


def _mentions(text: str, is_python: bool) -> list[str]:
    """Words that could be a file's name. A hidden file never is, since it may hold secrets."""
    if is_python:
        nodes = ast.walk(_parsed(text))
        words = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    else:
        words = re.findall(r"[\w./-]+", text)
    words = [word.removeprefix("./") for word in words]
    return [
        word
        for word in dict.fromkeys(words)
        if (_FILE_NAME.fullmatch(word) and "/." not in word) or word.startswith("../")
    ]


def _imports(code: str) -> Iterator[str]:
    for node in ast.walk(_parsed(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module.partition(".")[0]


def _holds(folder: Path, module: str) -> bool:
    return os.path.isfile(folder / f"{module}.py") or any((folder / module).glob("*.py"))


def _defined(code: str, folders: Sequence[Path]) -> set[str]:
    """The code's top-level names, with those of a local module that it takes whole."""
    names = _bound(code)
    for node in _parsed(code).body:
        if isinstance(node, ast.ImportFrom) and node.module and node.names[0].name == "*":
            stem = node.module.replace(".", "/")
            paths = [folder / name for folder in folders for name in (f"{stem}.py", f"{stem}/__init__.py")]
            for path in filter(os.path.isfile, paths):
                names |= _bound(path.read_text(errors="replace"))
    return names


def _bound(code: str) -> set[str]:
    with warnings.catch_warnings(action="ignore"):
        table = symtable.symtable(ast.unparse(_parsed(code)), "case", "exec")
    return {s.get_name() for s in table.get_symbols() if s.is_assigned() or s.is_imported()}


def _globals(table: symtable.SymbolTable) -> set[str]:
    own = {symbol.get_name() for symbol in table.get_symbols() if symbol.is_global()}
    return own.union(*map(_globals, table.get_children()))


def _imported(tree: ast.Module) -> set[tuple[str, str]]:
    """Each name that a top-level `import` binds, with its module."""
    aliases = [alias for node in tree.body if isinstance(node, ast.Import) for alias in node.names]
    return {(a.asname, a.name) if a.asname else (a.name.partition(".")[0],) * 2 for a in aliases}


def _is_inert(node: ast.stmt) -> bool:
    """It makes nothing that holds state, or that lives on a device."""
    if isinstance(node, ast.If):
        return all(map(_is_inert, [*node.body, *node.orelse]))
    if isinstance(node, ast.Import | ast.ImportFrom):
        return True
    if isinstance(node, ast.ClassDef):
        return all(map(_is_inert, node.body))
    looked_at = node.args if isinstance(node, ast.FunctionDef) else node
    stateful = ast.Call | ast.List | ast.Dict | ast.Set | ast.ListComp | ast.DictComp
    return not any(isinstance(part, stateful) for part in ast.walk(looked_at))

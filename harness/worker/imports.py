"""Imports that are made ahead of a case, so that neither their time nor their side effects count against it."""

from __future__ import annotations

import os
import pkgutil
import sys
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress


def import_all(names: Iterable[str], pythonpath: Sequence[str] = ()) -> bool:
    """A name may go on into a module's attributes, as lazy packages need. Gives whether anything was new."""
    known, path, writes = len(sys.modules), list(sys.path), sys.dont_write_bytecode
    sys.path[:0] = pythonpath
    sys.dont_write_bytecode = writes or bool(pythonpath)  # as in `case_imports`
    try:
        for name in names:
            with suppress(Exception, SystemExit):  # the case meets the same error, and reports it
                pkgutil.resolve_name(name)
    finally:
        sys.path[:] = [*path, *(entry for entry in sys.path if entry not in path and entry not in pythonpath)]
        sys.dont_write_bytecode = writes
    return len(sys.modules) > known


def imported_since(known: Collection[str], pythonpath: Sequence[str]) -> list[str]:
    """The new modules that another process could import too. Generated ones, such as compiled kernels, it could not."""
    homes = [*pythonpath, *filter(None, sys.path)]
    found = []
    for name, module in list(sys.modules.items()):
        file = "" if name in known else getattr(module, "__dict__", {}).get("__file__") or ""
        if file and any(file.startswith(os.path.join(home, *name.split("."))) for home in homes):
            found.append(name)
    return found

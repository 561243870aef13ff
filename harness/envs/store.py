"""The cache of environments: its folders, its locks, and what it records about each."""

import fcntl
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError

_MANIFEST = "gpucompat.json"


class Manifest(BaseModel):
    """Written last, so a folder without one is a build that was interrupted."""

    requirements: list[str]
    as_of: str | None = None
    # Versions by name: what was installed here, and what is linked from the environment `base`.
    installed: dict[str, str]
    borrowed: dict[str, str]
    base: str

    def __str__(self) -> str:
        return " ".join(self.requirements) + (f" (as of {self.as_of})" if self.as_of else "")


@dataclass(frozen=True)
class Entry:
    folder: Path
    # None while it is being built, or after an interruption.
    manifest: Manifest | None
    last_used: float

    @property
    def python(self) -> Path:
        return self.folder / "bin" / "python"

    def size(self) -> int:
        """In bytes. Many of these files are hard links, which uv's own cache shares."""
        total = 0
        for top, _, names in os.walk(self.folder):
            with suppress(FileNotFoundError):  # Another process is building or pruning it.
                total += sum(os.lstat(os.path.join(top, name)).st_size for name in names)
        return total


def cache_folder() -> Path:
    if named := os.environ.get("GPUCOMPAT_CACHE"):
        return Path(named).expanduser().absolute()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gpucompat")


def cached(key: str) -> Entry | None:
    """The environment `key` if it is complete. It cannot be pruned until this process ends."""
    folder = cache_folder() / "envs" / key
    _keep_in_use(folder)
    entry = _read(folder)
    if not entry.manifest or not entry.python.exists():
        return None
    os.utime(folder / _MANIFEST)
    return entry


def obtain(key: str, fill: Callable[[Path, int], Manifest]) -> Entry:
    """The environment `key`. If it is missing, one process calls `fill(folder, lock)` and others wait."""
    folder = cache_folder() / "envs" / key
    with _lock_file(folder, "build") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if entry := cached(key):
            return entry
        _delete(folder)
        try:
            manifest = fill(folder, lock.fileno())
            (folder / _MANIFEST).write_text(manifest.model_dump_json(indent=1))
        except BaseException:
            _delete(folder)
            raise
    return _read(folder)


def entries() -> list[Entry]:
    return [_read(folder) for folder in sorted(cache_folder().glob("envs/*")) if folder.is_dir()]


def remove(entry: Entry) -> bool:
    """Delete an environment, unless a process is building or using it."""
    with _lock_file(entry.folder, "use") as use, _lock_file(entry.folder, "build") as build:
        try:
            for lock in (use, build):
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return False
        _delete(entry.folder)
        return True


def _read(folder: Path) -> Entry:
    file = folder / _MANIFEST
    try:
        return Entry(folder, Manifest.model_validate_json(file.read_bytes()), file.stat().st_mtime)
    except (OSError, ValidationError):
        return Entry(folder, None, last_used=0.0)


def _delete(folder: Path) -> None:
    # The manifest goes first, so that a folder that is half deleted does not pass for a whole one.
    (folder / _MANIFEST).unlink(missing_ok=True)
    shutil.rmtree(folder, ignore_errors=True)


def _lock_file(folder: Path, purpose: str) -> IO[bytes]:
    # Never deleted: a process that waits on a deleted file would get a lock that excludes nobody.
    locks = folder.parent.with_name("locks")
    locks.mkdir(parents=True, exist_ok=True)
    return (locks / f"{folder.name}.{purpose}").open("a+b")


@cache  # The cache keeps the file open, and so the lock held, until the process ends.
def _keep_in_use(folder: Path) -> IO[bytes]:
    lock = _lock_file(folder, "use")
    fcntl.flock(lock, fcntl.LOCK_SH)
    return lock

"""Kernel caches in private folders, and the states that `cache:` puts them in."""

import os
import shutil
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal


def cache_variables(folder: Path, everything: bool = False) -> dict[str, str]:
    """Point every library's cache into `folder`. With `everything`, quick compilations are stored too."""
    variables = {
        "CUPY_CACHE_DIR": str(folder / "cupy"),
        "TRITON_CACHE_DIR": str(folder / "triton"),
        "TORCHINDUCTOR_CACHE_DIR": str(folder / "inductor"),
        "JAX_COMPILATION_CACHE_DIR": str(folder / "jax"),
    }
    return {**variables, "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0"} if everything else variables


class StagedCache:
    """A cache that every attempt finds in the same state.

    It is restored at one path, because Triton's and Inductor's entries hold absolute paths.
    """

    def __init__(self, folder: Path) -> None:
        self.live, self._kept = folder / "live", folder / "kept"
        self.live.mkdir(parents=True)
        self._kept.mkdir()

    def entries(self) -> list[Path]:
        files = (path for path in self.live.rglob("*") if path.is_file() and not path.is_symlink())
        return [file for file in files if file.stat().st_size]

    def damage(self, how: Literal["half", "empty"], names: str) -> bool:
        """Whether there was any file to damage."""
        files = [file for file in self.entries() if fnmatchcase(file.name, names)]
        for file in files:
            os.truncate(file, file.stat().st_size // 2 if how == "half" else 0)
        return bool(files)

    def keep(self) -> None:
        shutil.copytree(self.live, self._kept, symlinks=True, dirs_exist_ok=True)

    def restore(self) -> None:
        shutil.rmtree(self.live)
        shutil.copytree(self._kept, self.live, symlinks=True)

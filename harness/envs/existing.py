"""An environment that the user made, and what it holds."""

import hashlib
import json
import os
import subprocess
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

from ..words import UnableError
from .installed import installed_in

_TIMEOUT = 300
# On a line of its own, since a wrapper or a sitecustomize may print too.
_ASK = """\
import json, platform, sys
sys.path[:] = [entry for entry in sys.path if entry]
if sys.version_info < (3, 9):
    sys.exit("it is Python %s, and workers need 3.9 or later" % platform.python_version())
import numpy
print("\\ngpucompat:" + json.dumps([platform.python_version(), sys.path]))
"""


@dataclass(frozen=True)
class Contents:
    python: Path
    # By normalised name, with `python` among them.
    versions: dict[str, str]
    # Changes when anything is installed, also under the version that it had.
    digest: str


@dataclass(frozen=True)
class Existing:
    python: Path
    # The case's own, which may change what the interpreter finds.
    variables: Mapping[str, str]

    def contents(self) -> Contents:
        version, folders = self._ask()
        files = [self.python, *(found.info / "RECORD" for found in installed_in(folders).values())]
        # Also those of Debian and conda, which may have no record of their files. As with imports, the first wins.
        described = [each.metadata for each in distributions(path=folders)][::-1]
        versions: dict[str, str] = {
            canonicalize_name(each["Name"]): each["Version"] for each in described if "Name" in each
        }
        facts = [folders, [(str(file), file.stat().st_mtime_ns) for file in files], sorted(versions.items())]
        return Contents(
            self.python,
            {"python": version} | versions,
            hashlib.sha256(json.dumps(facts).encode()).hexdigest()[:16],
        )

    def _ask(self) -> tuple[str, list[str]]:
        try:
            done = subprocess.run(
                [self.python, "-c", _ASK],
                env={**os.environ, **self.variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT,
            )
        except subprocess.TimeoutExpired:
            raise UnableError(f"{self.python} did not import NumPy in {_TIMEOUT} s") from None
        except OSError as error:
            raise UnableError(f"cannot start the interpreter {self.python}: {error.strerror}") from None
        if answer := done.stdout.partition("\ngpucompat:")[2]:
            version, folders = json.loads(answer.splitlines()[0])
            return version, folders
        said = done.stderr.strip().splitlines() or [f"it does not answer as Python does (status {done.returncode})"]
        raise UnableError(f"{self.python} cannot run a case: {said[-1]}")

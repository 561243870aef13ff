"""The engine's end of a fork server."""

import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

from ..case.schema import BACKEND_GROUP, LIBRARIES
from ..envs.store import cache_folder
from ..words import UnableError
from ..worker.server import MAX_MESSAGE
from ..worker.watch.process import WATCH_VARIABLE
from .caches import cache_variables

START_SECONDS = 600
# So that a request stays below the size of a message.
_NAMES_AT_ONCE = 400
_PACKAGE_FILE = Path(__file__).parents[1] / "__init__.py"
# Loads our package from its folder alone: its parent may be a site-packages that holds another JAX.
_BOOTSTRAP = """\
import gc, importlib.util, os, sys
gc.disable()  # a server does little but import, which collections only slow down
sys.path[:] = [entry for entry in sys.path if entry]
numpy = importlib.util.find_spec("numpy")
if numpy and numpy.cached and not os.path.exists(numpy.cached) and not sys.pycache_prefix:
    # Installed without bytecode, as slim images are, the libraries would be compiled anew for every import.
    sys.pycache_prefix = os.path.join(os.environ["GPUCOMPAT_MACHINE_CACHE"], "bytecode")
    sys.dont_write_bytecode = False
    # So they would in child processes: a script, or each of Inductor's checks of the toolchain.
    os.environ.update(PYTHONPYCACHEPREFIX=sys.pycache_prefix, PYTHONDONTWRITEBYTECODE="")
spec = importlib.util.spec_from_file_location("gpucompat", sys.argv.pop(1))
spec.loader.exec_module(sys.modules.setdefault("gpucompat", importlib.util.module_from_spec(spec)))
from gpucompat.as_harness import PackageFinder
from gpucompat.worker.server import main
sys.meta_path.insert(0, PackageFinder())  # stored cases and backends may import us as `harness`
main()  # gpucompat worker
"""
_DEFAULTS = {
    # Or one worker takes 75% of the card.
    "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
    # Inductor's pool of compilers would outlive the case, and is slower for small models.
    "TORCHINDUCTOR_COMPILE_THREADS": "1",
    # A model that is built from a set would otherwise differ from server to server, and so from night to night.
    "PYTHONHASHSEED": "0",
}


class ServerLost(Exception):
    """The server died, or could not import its library. `reply` is a `raised` event."""

    def __init__(self, reply: dict[str, Any]) -> None:
        super().__init__(reply["message"])
        self.reply = reply


class ServerSpoilt(Exception):
    """An import that was made ahead has started CUDA or a thread, so this server's forks would not work."""


class Server:
    def __init__(
        self, python: str, library: str, variables: Mapping[str, str], folder: Path, threads: int, has_own_device: bool
    ) -> None:
        self.folder, self.has_own_device = folder, has_own_device
        self.last_used = time.monotonic()
        self._lock = threading.Lock()
        self._greeting: dict[str, Any] | None = None
        self._versions: dict[str, str | None] = {}
        self.imported: set[str] = set()
        # What cases imported without naming it, and so lost their workers.
        self.needed: set[str] = set()
        self._control, far = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self._control.settimeout(START_SECONDS)
        folder.mkdir()
        limits = {"OMP_NUM_THREADS": str(threads), "OPENBLAS_NUM_THREADS": str(threads)}
        environment = {**_DEFAULTS, **limits, **os.environ, **variables, **cache_variables(folder / "import")}
        environment.pop(WATCH_VARIABLE, None)  # if this process is watched, its workers are no part of the program
        environment["GPUCOMPAT_MACHINE_CACHE"] = os.fspath(cache_folder() / "machine")
        arguments = [str(_PACKAGE_FILE), str(far.fileno()), _backend_path(library), str(folder.parent)]
        with far, (folder / "log").open("wb") as log:
            try:
                # A session of its own, so that Ctrl-C reaches the engine alone, which then closes in order.
                self._process = subprocess.Popen(
                    [python, "-u", "-c", _BOOTSTRAP, *arguments],
                    env=environment,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    pass_fds=[far.fileno()],
                    start_new_session=True,
                )
            except OSError as error:
                self._control.close()
                raise UnableError(f"cannot start the interpreter {python}: {error.strerror}") from None

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def greeting(self) -> dict[str, Any]:
        """Waits for the import. A `raised` event if that failed."""
        with self._lock:
            if self._greeting is None:
                try:
                    self._greeting = self._receive()
                except ServerLost as lost:
                    self._greeting = lost.reply
            return self._greeting

    def versions(self, names: Iterable[str]) -> dict[str, str | None]:
        names = list(names)
        if unknown := [name for name in names if name not in self._versions]:
            self._versions.update(self._ask({"do": "versions", "names": unknown}))
        return {name: self._versions[name] for name in names}

    def packages(self) -> dict[str, str]:
        return self._ask({"do": "packages"})

    def wanted_by(self, text: str) -> list[str]:
        """The backend's slow imports that `text` calls for, or that an earlier case needed."""
        preload = self.greeting().get("preload", {})
        return [name for word, names in preload.items() for name in names if word in text or name in self.needed]

    def import_ahead(self, names: Sequence[str], pythonpath: Sequence[str] = ()) -> None:
        """It does not wait. The next fork does."""
        with self._lock, suppress(OSError):  # the next request says why it has died
            names = [name for name in dict.fromkeys(names) if name not in self.imported]
            self.imported.update(names)
            for start in range(0, len(names), _NAMES_AT_ONCE):
                request = {"names": names[start : start + _NAMES_AT_ONCE], "pythonpath": list(pythonpath)}
                self._control.send(json.dumps({"do": "import", "own_device": self.has_own_device, **request}).encode())

    def fork(self, request: dict[str, Any], descriptors: list[int]) -> int:
        if (greeting := self.greeting())["event"] != "ready":
            raise ServerLost(greeting)
        pid = self._ask({"do": "fork", **request}, descriptors)["pid"]
        if pid is None:
            raise ServerSpoilt
        return int(pid)

    def stop(self, pid: int) -> int | None:
        """Kill a worker and all that it started. Gives its exit status, negative for a signal."""
        with suppress(ServerLost):
            return int(self._ask({"do": "stop", "pid": pid})["status"])
        return None

    def hang_up(self) -> None:
        """Tell the server to kill its workers and exit."""
        if self._greeting is None:
            self._process.kill()  # still importing, so it has no workers
        with suppress(OSError):
            self._control.send(b'{"do": "close"}')

    def wait(self) -> None:
        try:
            self._process.wait(3)
        except subprocess.TimeoutExpired:
            self._process.kill()  # its workers die with it
            self._process.wait()
        with self._lock:
            self._control.close()

    def _ask(self, request: dict[str, Any], descriptors: Iterable[int] = ()) -> dict[str, Any]:
        self.greeting()
        with self._lock:
            try:
                with suppress(OSError):  # the missing reply says more
                    socket.send_fds(self._control, [json.dumps(request).encode()], list(descriptors))
                return self._receive()
            except KeyboardInterrupt:
                self.hang_up()  # the next request would get this one's reply
                raise

    def _receive(self) -> dict[str, Any]:
        with suppress(OSError):
            if text := self._control.recv(MAX_MESSAGE):
                return dict(json.loads(text))
        self._process.kill()
        printed = ""
        with suppress(OSError):
            printed = (self.folder / "log").read_bytes()[-8000:].decode(errors="replace").strip()
        last = printed.splitlines()[-1] if printed else f"status {self._process.wait()}"
        raise ServerLost({"event": "raised", "message": f"the worker server ended: {last}", "trace": printed})


def _backend_path(library: str) -> str:
    if library == "script":
        return ""
    if library in LIBRARIES:
        return f"gpucompat.worker.backends.{library}:backend"
    return entry_points(group=BACKEND_GROUP)[library].value

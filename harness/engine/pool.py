"""The servers and warm workers of one engine."""

import itertools
import shutil
import tempfile
import threading
import time
from dataclasses import dataclass
from pathlib import Path

from harness.engine.server import Server, ServerSpoilt
from harness.engine.worker import Worker
from harness.words import Device, UnableError

_MOST_SERVERS = 5
_IDLE_SECONDS = 120


@dataclass(frozen=True)
class Target:
    """Where attempts run. Reference and candidate never share a process, even on one device."""

    python: str
    library: str
    variables: tuple[tuple[str, str], ...]
    device: Device
    is_candidate: bool

    @property
    def server_key(self) -> object:
        return self.python, self.library, self.variables


class Pool:
    def __init__(self, gpu: str | None, threads: int) -> None:
        self.gpu, self.threads = gpu, threads
        self.scratch = Path(tempfile.mkdtemp(prefix="gpucompat-"))
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._closed = False
        self._servers: dict[object, Server] = {}
        self._warm: dict[Target, Worker] = {}

    def new_folder(self) -> Path:
        """A path in the scratch folder that nothing else uses."""
        return self.scratch / str(next(self._numbers))

    def server(self, target: Target) -> Server:
        with self._lock:
            if self._closed:
                raise UnableError("the engine has been closed")
            if target.server_key in self._servers and not self._servers[target.server_key].alive:
                self._close_servers([target.server_key])
            if target.server_key not in self._servers:
                variables = dict(target.variables)
                started = Server(target.python, target.library, variables, self.new_folder(), self.threads)
                self._servers[target.server_key] = started
            server = self._servers[target.server_key]
            server.last_used = time.monotonic()
            return server

    def fresh(self, target: Target, text: str, cache: Path | None = None) -> Worker:
        """A new worker, with an empty kernel cache unless one is given. `text` is what it will run."""
        # A case that sets the variable itself means it.
        visible = dict(target.variables).get("CUDA_VISIBLE_DEVICES", self.gpu) if target.device == "gpu" else ""
        variables = {"CUDA_VISIBLE_DEVICES": visible or ""}
        if target.device == "cpu" and target.library == "script":
            variables["JAX_PLATFORMS"] = "cpu"
        arguments = (target.device, variables, cache or self.new_folder(), bool(cache), text)
        try:
            return Worker(self.server(target), *arguments)
        except ServerSpoilt:
            with self._lock:
                self._close_servers([target.server_key])
                self.server(target).may_preload = False
            return Worker(self.server(target), *arguments)

    def warm(self, target: Target, text: str) -> Worker:
        self.server(target)
        with self._lock:
            worker = self._warm.pop(target, None)
        # It may have died while idle. And a slow import is better made once, in the server.
        if worker and (worker.dead or worker.server.wants(text) - worker.preloaded):
            worker.close()
        return worker if worker and worker.reusable else self.fresh(target, text)

    def put_back(self, target: Target, worker: Worker) -> None:
        with self._lock:
            if worker.reusable and not self._closed and self._warm.setdefault(target, worker) is worker:
                return
        worker.close()

    def retire(self, *, candidates_only: bool = False, target: Target | None = None) -> None:
        """Close the warm worker of one target, or all that serve a candidate."""
        with self._lock:
            keys = [key for key in self._warm if key == target or (candidates_only and key.is_candidate)]
            workers = [self._warm.pop(key) for key in keys]
        for worker in workers:
            worker.close()

    def close_idle(self) -> None:
        with self._lock:
            newest_first = sorted(self._servers, key=lambda key: -self._servers[key].last_used)
            stale = time.monotonic() - _IDLE_SECONDS
            kept = [key for key in newest_first[:_MOST_SERVERS] if self._servers[key].last_used > stale]
            self._close_servers([key for key in newest_first[1:] if key not in kept])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._close_servers(list(self._servers))
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _close_servers(self, keys: list[object]) -> None:
        servers = [self._servers.pop(key) for key in keys]
        for server in servers:
            server.hang_up()
        for server in servers:
            server.wait()
        for target in [target for target in self._warm if target.server_key in keys]:
            self._warm.pop(target).release()

"""The servers and warm workers of one engine."""

import itertools
import shutil
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from ..case.imports import top_level
from ..envs.cuda import Gpu
from ..words import Device, UnableError
from .imports import Imports
from .server import Server, ServerSpoilt
from .worker import Worker

# Each holds a library in memory, and each of its warm workers may hold a CUDA context.
_MOST_SERVERS = 7
_IDLE_SECONDS = 120


@dataclass(frozen=True)
class Target:
    """Where attempts run. Reference and candidate never share a process, even on one device."""

    python: str
    library: str
    variables: tuple[tuple[str, str], ...]
    device: Device
    is_candidate: bool
    imports: Imports = field(default_factory=Imports)

    @property
    def shared_server(self) -> object:
        return self.python, self.library, self.variables

    @property
    def own_server(self) -> object:
        """A package may change the library, or look for a GPU, as it is imported. So only its own cases get it."""
        return self.shared_server, self.imports, self.device


class Pool:
    def __init__(self, card: Gpu | None, threads: int) -> None:
        self.gpu, self.threads = card.selector if card else None, threads
        self.is_exclusive = bool(card and card.is_exclusive)
        self.scratch = Path(tempfile.mkdtemp(prefix="gpucompat-"))
        self._numbers = itertools.count()
        self._lock = threading.RLock()
        self._closed = False
        self._servers: dict[object, Server] = {}
        self._warm: dict[tuple[object, Device, bool], Worker] = {}
        # By server: the modules that its workers went on to import, and how often importing ahead has spoilt it.
        self._learnt: dict[object, dict[str, None]] = defaultdict(dict)
        self._spoilt: Counter[object] = Counter()

    def new_folder(self) -> Path:
        """A path in the scratch folder that nothing else uses."""
        return self.scratch / str(next(self._numbers))

    def server(self, target: Target) -> Server:
        """It starts on the case's imports without being waited for."""
        with self._lock:
            if self._closed:
                raise UnableError("the engine has been closed")
            key = self._key(target)
            if key in self._servers and not self._servers[key].alive:
                self._close_servers([key])
            if key not in self._servers:
                own = key == target.own_server
                variables = {**dict(target.variables), **(self._visible(target) if own else {})}
                server = Server(target.python, target.library, variables, self.new_folder(), self.threads, own)
                self._servers[key] = server
                if own and self._spoilt[key] < 2:
                    server.import_ahead(target.imports.ahead)
            self._servers[key].last_used = time.monotonic()
            return self._servers[key]

    def fresh(self, target: Target, cache: Path | None = None) -> Worker:
        """A new worker, with an empty kernel cache unless one is given."""
        while True:
            key, server, imports = self._key(target), self.server(target), target.imports
            # What was only learnt is the first to be given up.
            if self._spoilt[key] < 2:
                server.import_ahead([*server.wanted_by(imports.text), *imports.ahead])
            if not self._spoilt[key]:
                server.import_ahead(list(self._learnt.get(key, ())), imports.pythonpath)
            try:
                return Worker(server, target.device, self._visible(target), cache or self.new_folder(), bool(cache))
            except ServerSpoilt:
                with self._lock:
                    self._spoilt[key] += 1 if self._learnt.get(key) else 2
                    self._close_servers([key] if self._servers.get(key) is server else [])

    def warm(self, target: Target) -> Worker:
        server = self.server(target)
        with self._lock:
            worker = self._warm.pop(self._seat(target), None)
        # A slow import is better made once, in the server.
        wanted = set(server.wanted_by(target.imports.text) if self._spoilt[self._key(target)] < 2 else ())
        if worker and (worker.dead or not wanted <= worker.imported):
            worker.close()
        return worker if worker and worker.reusable else self.fresh(target)

    def learn(self, target: Target, worker: Worker) -> None:
        """Spare later workers the imports of this one's last attempt, and the blame for what those changed."""
        with self._lock:
            modules = worker.newly_imported
            beyond_python = any(top_level(name) not in sys.stdlib_module_names for name in modules)
            if worker.server.has_own_device or (worker.changed and beyond_python and target.imports.local):
                self._learnt[target.own_server].update(dict.fromkeys(modules))
            elif worker.changed:
                worker.server.needed.update(modules)

    def put_back(self, target: Target, worker: Worker) -> None:
        with self._lock:
            current = self._servers.get(self._key(target)) is worker.server
            if worker.reusable and current and self._warm.setdefault(self._seat(target), worker) is worker:
                return
        worker.close()

    def retire(self, *, candidates_only: bool = False, target: Target | None = None) -> None:
        """Close the warm worker of one target, or all that serve a candidate."""
        with self._lock:
            chosen = self._seat(target) if target else None
            seats = [seat for seat in self._warm if seat == chosen or (candidates_only and seat[-1])]
            workers = [self._warm.pop(seat) for seat in seats]
        for worker in workers:
            worker.close()

    def close_idle(self) -> None:
        with self._lock:
            newest_first = sorted(self._servers, key=lambda key: -self._servers[key].last_used)
            stale = time.monotonic() - _IDLE_SECONDS
            kept = [key for key in newest_first[:_MOST_SERVERS] if self._servers[key].last_used > stale]
            # The newest two may be one case's.
            self._close_servers([key for key in newest_first[2:] if key not in kept])

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._close_servers(list(self._servers))
        shutil.rmtree(self.scratch, ignore_errors=True)

    def _key(self, target: Target) -> object:
        apart = target.imports.installed or target.own_server in self._learnt
        return target.own_server if apart else target.shared_server

    def _seat(self, target: Target) -> tuple[object, Device, bool]:
        return self._key(target), target.device, target.is_candidate

    def _visible(self, target: Target) -> dict[str, str]:
        if target.device == "gpu":
            # A case that sets the variable itself means it.
            return {"CUDA_VISIBLE_DEVICES": dict(target.variables).get("CUDA_VISIBLE_DEVICES", self.gpu or "")}
        return {"CUDA_VISIBLE_DEVICES": "", **({"JAX_PLATFORMS": "cpu"} if target.library == "script" else {})}

    def _close_servers(self, keys: list[object]) -> None:
        servers = [self._servers.pop(key) for key in keys]
        for server in servers:
            server.hang_up()
        for server in servers:
            server.wait()
        for seat in [seat for seat in self._warm if seat[0] in keys]:
            self._warm.pop(seat).release()

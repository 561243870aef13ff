"""The GPUs that a run may use, and how it shares them."""

import fcntl
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from ..envs.cuda import Gpu, ask_cuda, ask_nvml
from ..words import CandidateChoice, Device, UnableError, UsageError

# A context for each of three libraries, two more for retries, and room for small models.
BYTES_PER_SLOT = 4 << 30
# Each slot keeps a reference and a candidate busy, and every one more imports each library once more.
_CORES_PER_SLOT = 2


def driver_version() -> str | None:
    return ask_nvml().version


def visible_gpus() -> list[Gpu]:
    setting, nvml = os.environ.get("CUDA_VISIBLE_DEVICES"), ask_nvml()
    if setting == "":
        return []
    # CUDA numbers unlike cards fastest first, leaves out those that are denied, and may work where NVML does not.
    is_plain = not nvml.trouble and len({gpu.name for gpu in nvml.gpus}) == 1
    if is_plain or not (seen := ask_cuda().gpus):
        return select_visible(nvml.gpus, setting)
    known = {gpu.selector: gpu for gpu in nvml.gpus}
    if setting is None:
        return [known.get(gpu.selector) or replace(gpu, selector=str(index)) for index, gpu in enumerate(seen)]
    entries = zip(seen, setting.split(","), strict=False)
    return [replace(known.get(gpu.selector, gpu), selector=entry.strip()) for gpu, entry in entries]


def driver_trouble() -> str | None:
    """The driver's errors, where they are why no GPU is visible."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or visible_gpus():
        return None
    return "; ".join(filter(None, [ask_nvml().trouble, ask_cuda().trouble])) or None


def select_visible(gpus: tuple[Gpu, ...], setting: str | None) -> list[Gpu]:
    """Read CUDA_VISIBLE_DEVICES as CUDA does: up to the first entry that names no GPU."""
    if setting is None:
        return list(gpus)
    chosen = []
    for entry in (part.strip() for part in setting.split(",")):
        if entry.startswith("MIG-") and gpus:
            chosen.append(replace(gpus[0], selector=entry, free_bytes=None))
            continue
        found = [
            g for i, g in enumerate(gpus) if entry == str(i) or (entry[:4] == "GPU-" and g.selector.startswith(entry))
        ]
        if len(found) != 1:
            break
        chosen.append(replace(found[0], selector=entry))
    return chosen


def no_gpu() -> str:
    """The words for a message, with the driver's errors if it gave any."""
    return f"there is no GPU here ({trouble})" if (trouble := driver_trouble()) else "there is no GPU here"


def candidate_device(choice: CandidateChoice) -> Device | None:
    """Where the candidate runs. None: nowhere, since there is no GPU."""
    if choice not in ("auto", "gpu", "cpu"):
        raise UsageError(f"candidate: found {choice!r}; allowed: auto, gpu, cpu")
    if choice == "cpu":
        return "cpu"
    if visible_gpus():
        return "gpu"
    if choice == "gpu":
        hidden = "CUDA_VISIBLE_DEVICES hides every GPU" if ask_nvml().gpus else "no NVIDIA driver with a GPU was found"
        raise UnableError(f"--candidate gpu needs a GPU, and there is no GPU here: {driver_trouble() or hidden}")
    return None


def cores() -> int:
    """The cores that this process may use, within its container's quota."""
    count = len(os.sched_getaffinity(0))
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return max(1, min(count, int(quota) // int(period)))
    except (OSError, ValueError):
        return count


def room(gpus: list[Gpu], core_count: int) -> int:
    """How many cases this machine can run at once. Slots go round the GPUs, so the fullest one decides."""
    free = [BYTES_PER_SLOT if gpu.free_bytes is None or gpu.is_exclusive else gpu.free_bytes for gpu in gpus]
    by_memory = len(gpus) * min(free) // BYTES_PER_SLOT if gpus else core_count
    return max(1, min(core_count // (_CORES_PER_SLOT if gpus else 1), by_memory))


@contextmanager
def turn_on(device: str, alone: bool) -> Iterator[None]:
    """Share a device with this user's other attempts, or wait until they have ended and have it alone."""
    folder = Path(tempfile.gettempdir(), f"gpucompat-locks-{os.getuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    with ExitStack() as stack:
        gate, seat = (
            stack.enter_context((folder / f"{device.replace('/', '-')}.{n}").open("a")) for n in ("gate", "seat")
        )
        # All who need to be alone keep the gate shut together. So none of them starves, and they go one after another
        # without a long shared turn in between.
        fcntl.flock(gate, fcntl.LOCK_SH if alone else fcntl.LOCK_EX)
        fcntl.flock(seat, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        if not alone:
            fcntl.flock(gate, fcntl.LOCK_UN)
        yield

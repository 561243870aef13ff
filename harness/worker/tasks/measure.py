"""Times the model and its gradient, and reads their peak memory. `details["measured"]` has the figures."""

from __future__ import annotations

import re
import statistics
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from ..attempt import Attempt
from ..backend import Program, Run, with_defaults
from ..host import Host, timed

_SAMPLES, _FEWEST_SAMPLES = 7, 3
# A sample is the median of the calls that fit in this. A slow model gets fewer samples.
_SAMPLE_SECONDS, _MOST_SECONDS = 0.03, 5.0
_WARMING_SAMPLES = 2
# The resident memory of one program differs by this much from process to process.
_RESIDENT_GRAIN = 8 << 20
# As proc(5) has it.
_RESET_PEAK = "5"


def perform(attempt: Attempt) -> None:
    with attempt.backend.timing():
        attempt.details["measured"] = _figures_of(attempt)


def _figures_of(attempt: Attempt) -> dict[str, object]:
    backend, on_gpu = attempt.backend, attempt.job.device == "gpu"
    host = Host()
    resident = 0 if on_gpu else _resident("VmRSS")
    program = attempt.build()
    launch = _launch_of(attempt, replace(program, job=replace(program.job, forbid_host_reads=False), kept={}))

    def step() -> None:
        launch()
        backend.synchronize()

    with suppress(OSError):  # so that what loading the model took is no part of the peak
        Path("/proc/self/clear_refs").write_text(_RESET_PEAK)
    first_call = timed(step)
    for _ in range(_WARMING_SAMPLES):
        _sample(step)
    samples, end = list[list[float]](), time.monotonic() + _MOST_SECONDS
    host.begin()
    while len(samples) < (_SAMPLES if time.monotonic() < end else _FEWEST_SAMPLES):
        samples.append(_sample(step))
        host.try_yardsticks()
    return {
        "first_call": first_call,
        "samples": [_short(statistics.median(calls)) for calls in samples],
        "fastest": _short(min(map(min, samples))),
        **{name: _short(figure) for name, figure in host.figures().items()},
        "host_share": _short(_host_share(launch if on_gpu else step, backend.synchronize)),
        "peak_bytes": backend.peak_memory(step) if on_gpu else _resident("VmHWM") - resident,
        "grain": 0 if on_gpu else _RESIDENT_GRAIN,
    }


def _launch_of(attempt: Attempt, program: Program) -> Callable[[], None]:
    """One call, which is not waited for. Its arrays stay on the device."""
    backend, gradient = attempt.backend, program.job.gradient if program.wrt else None
    attempt.enter("forward")
    attempt.seed()
    run: Run = with_defaults(backend.bind(program), Run)
    tangents = attempt.tangents(program).values() if gradient and gradient["mode"] == "forward" else None

    def launch() -> None:
        run.forward()
        if gradient and run.has_own_gradient and attempt.job.task_options["gradient"]:
            if tangents is None:
                run.pull_back(attempt.cotangent, gradient["order"])
            for along in tangents or ():
                run.push_forward(along, gradient["order"])

    return launch


def _sample(step: Callable[[], None]) -> list[float]:
    end, calls = time.monotonic() + _SAMPLE_SECONDS, [timed(step)]
    while time.monotonic() < end:
        calls.append(timed(step))
    return calls


def _host_share(launch: Callable[[], None], wait: Callable[[], None]) -> float:
    """How much of a call the host spends computing. It also spins while it waits for a GPU, so that is left out."""
    started, busy = time.monotonic(), 0.0
    while time.monotonic() < started + _SAMPLE_SECONDS:
        busy -= time.process_time()
        launch()
        busy += time.process_time()
        wait()
    return min(1.0, busy / (time.monotonic() - started))


def _short(figure: float) -> float:
    return float(f"{figure:.4g}")


def _resident(field: str) -> int:
    found = re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())
    return int(found[1]) << 10 if found else 0

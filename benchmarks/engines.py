"""Spreads a benchmark's tasks over processes, each of which keeps one engine warm."""

import argparse
import multiprocessing
import time
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

from harness.engine import gpus
from harness.engine.engine import Engine
from harness.engine.options import Options


def add_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-k", default="", help="only cases whose id holds this")
    parser.add_argument("-n", type=int, default=gpus.room(gpus.visible_gpus(), gpus.cores()), help="processes")
    parser.add_argument("--candidate", default="gpu", choices=["gpu", "cpu"])
    parser.add_argument("--seconds", type=float, default=86400, help="stop after this long, and count what has ended")


def spread(
    work: Callable[[Engine, Any], Any], tasks: Sequence[Any], given: argparse.Namespace, pythonpath: Sequence[Path] = ()
) -> Iterator[Any]:
    """What `work(engine, task)` gives for each task, as they end."""
    options = Options(candidate=given.candidate, slots=max(given.n, gpus.cores()), pythonpath=tuple(pythonpath))
    started = time.monotonic()
    with multiprocessing.get_context("spawn").Pool(given.n) as pool:
        answers = pool.imap_unordered(partial(_perform, work, options), tasks)
        for done in range(len(tasks)):
            try:
                yield answers.next(max(0.0, started + given.seconds - time.monotonic()))
            except multiprocessing.TimeoutError:
                print(f"STOPPED after {done} of {len(tasks)} tasks")
                break
    where = gpus.visible_gpus()[0].name if given.candidate == "gpu" else "the CPU"
    print(f"{time.monotonic() - started:.0f} s on {where}")


def _perform(work: Callable[[Engine, Any], Any], options: Options, task: Any) -> Any:
    return work(_engine(options), task)


# Never closed: a server cleans up when its owner ends.
_engine = cache(Engine)

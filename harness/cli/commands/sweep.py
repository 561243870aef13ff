"""`gpucompat sweep`"""

import math
import shlex
import sys
from typing import Annotated

import typer

from ...words import Exit, UnableError, UsageError
from ..options import BaselineOption, Candidate, CandidateOption, JsonOption, OutOption, WorkersOption


def command(
    case: Annotated[
        str | None, typer.Argument(metavar="[CASE]", help="Vary this case, in place of a library's operators.")
    ] = None,
    library: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="torch, jax or cupy. Default: all that are installed.")
    ] = None,
    op: Annotated[list[str] | None, typer.Option(metavar="GLOB", help="Only the operators with such a name.")] = None,
    budget: Annotated[
        float, typer.Option(metavar="SECONDS", help="How long to search. Confirming comes on top.")
    ] = 300,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The same seed makes the same trials.")] = 0,
    shard: Annotated[str, typer.Option(metavar="I/N", help="Only the I-th of N parts, counted from 1.")] = "1/1",
    workers: WorkersOption = "1",
    out: OutOption = None,
    candidate: CandidateOption = Candidate.auto,
    baseline: BaselineOption = None,
    as_json: JsonOption = False,
) -> None:
    """Search for GPU faults at the edges that tests skip: layouts, types, sizes and special values.

    Exit 0: nothing new was found. 1: a new finding. 3: nothing was checked.
    """
    from ...case.loader import load_one
    from ...case.schema import library_name
    from ...engine.gpus import candidate_device, no_gpu
    from ...session.settings import read_shard
    from ...sweep.library import CATALOGUES
    from ...sweep.plan import Plan
    from ..front import run_plugin, xdist_arguments

    try:
        libraries = list(dict.fromkeys(library_name(word) for text in library or () for word in text.split(",")))
    except ValueError as error:
        raise UsageError(f"--library: {error}") from None
    if strange := set(libraries) - CATALOGUES.keys():
        raise UsageError(f"--library: {min(strange)} has no catalogue of operators; allowed: {', '.join(CATALOGUES)}")
    if not 0 < budget < math.inf:
        raise UsageError(f"--budget is {budget:g}; it must be more than 0 seconds")
    if case and (libraries or op):
        raise UsageError("give a case, or --library and --op, not both: a case says what it calls")
    if op and len(libraries) != 1:
        raise UsageError("--op needs one --library, since each names its operators in its own way")
    if case:
        load_one(case)
    if candidate_device(candidate.choice) is None:
        raise UnableError(f"{no_gpu()}; with --candidate cpu, the CPU's own kernels are held against float64")
    plan = Plan(
        case=case,
        libraries=[] if case else libraries or list(CATALOGUES),
        are_named=bool(libraries),
        patterns=op or [],
        budget=budget,
        seed=seed,
        shard=read_shard(shard),
    )
    given = {"candidate": candidate.value, "out": out, "baseline": baseline, "fail-on": "new"}
    arguments = [f"--gpucompat-{name}={value}" for name, value in given.items() if value is not None]
    arguments += ["-pgpucompat.session.sweeping", f"--sweep-plan={plan.model_dump_json()}"]
    arguments += [f"--sweep-again={shlex.join(['gpucompat', *_without_out(sys.argv[1:])])}"]
    arguments += xdist_arguments(workers, [], ["--dist=each"])
    ended = run_plugin(arguments, as_json)
    raise typer.Exit(Exit.UNABLE if ended.code is None else ended.code)


def _without_out(words: list[str]) -> list[str]:
    """Or a command that is copied from the report would write over that report."""
    pairs = zip(["", *words], words, strict=False)
    return [word for before, word in pairs if "--out" not in (before, word.partition("=")[0])]

"""`gpucompat report`"""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from ..options import BaselineOption, FailOnOption, HistoryOption, JsonOption


def command(
    sources: Annotated[list[Path], typer.Argument(metavar="DIR...", help="The folders of runs or shards.")],
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Where the reports go. Default: the one folder given, or a new one."),
    ] = None,
    baseline: BaselineOption = None,
    history: HistoryOption = None,
    fail_on: FailOnOption = None,
    as_json: JsonOption = False,
) -> None:
    """Merge shards, or recover a killed run, and render the reports again."""
    from ...project import read_fail_on
    from ...report.exits import exit_code
    from ...report.finish import finish_report
    from ...report.history import History
    from ...report.journal import new_folder, recover
    from ...report.lock import holding_folder
    from ...report.merge import copy_files, merge
    from ...report.record import read_report
    from ..console import RunConsole

    failing = read_fail_on(fail_on)
    earlier = read_report(baseline) if baseline else None
    with ExitStack() as held:
        # Before it is read, or a run that ends meanwhile would be replaced by its own beginning.
        if first := out or (sources[0] if len(sources) == 1 and sources[0].is_dir() else None):
            held.enter_context(holding_folder(first))
        parts = [recover(source) for source in sources]
        folders = [source if source.is_dir() else source.parent for source in sources]
        merged = merge(parts)
        # Never over a shard, which a later merge still needs as it is.
        out = first if first and (out or parts[0].shard is None) else new_folder()
        for part, folder in zip(parts, folders, strict=True):
            copy_files(part, folder, out)
        finish_report(merged, out, earlier, History(history) if history else None)
    RunConsole(as_json).conclude(merged, out, failing)
    raise typer.Exit(exit_code(merged, failing))

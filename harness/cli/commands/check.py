"""`gpucompat check`"""

import typer

from harness.cli.options import PathsArgument
from harness.words import Exit, UnableError


def command(paths: PathsArgument = None) -> None:
    """Validate cases without running any of their code."""
    from harness.case.case import InvalidCase
    from harness.case.loader import load_entries
    from harness.project import read_project
    from harness.report.escape import printable

    selectors = paths or read_project().case_paths()
    entries = load_entries(selectors)
    if not entries:
        raise UnableError(f"no case found in {', '.join(selectors)}")
    invalid = [entry for entry in entries if isinstance(entry, InvalidCase)]
    for message in dict.fromkeys(str(entry.error) for entry in invalid):
        print(printable(message))
    print(f"{len(entries) - len(invalid)} valid, {len(invalid)} invalid")
    raise typer.Exit(Exit.USAGE if invalid else Exit.OK)

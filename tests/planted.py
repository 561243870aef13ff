"""Case code with a planted fault, and ways to read a result."""

import textwrap

HEALTHY = "def model(x):\n    return 2 * x\n"


def on_candidate(statement, imports="import ctypes, os, signal, subprocess, sys, time"):
    body = textwrap.indent(textwrap.dedent(statement).strip(), " " * 8)
    return f"{imports}\ndef model(x, target):\n    if target.role == 'candidate':\n{body}\n    return 2 * x\n"


def on_attempts(counter, numbers, statement):
    """The statement runs on these of the candidate's attempts, counted from 1 across processes."""
    return on_candidate(
        f"with open({str(counter)!r}, 'ab') as file:\n    file.write(b'.')\n    file.flush()\n    n = file.tell()\n"
        f"if n in {tuple(numbers)!r}:\n    {statement}"
    )


WRONG = on_candidate("x = x + 1")
RAISES = on_candidate("raise RuntimeError('cuDNN error: CUDNN_STATUS_BAD_PARAM')")


def tags(result):
    failure = result.failure
    return result.verdict, failure.mode, failure.role, failure.phase


def codes(result):
    return {note.partition(":")[0] for note in result.notes}


def agreement(result):
    return {diff.name: diff.ok for diff in result.diffs}

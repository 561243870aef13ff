"""Pick the reporter's program out of a report."""

import re
from collections.abc import Iterator
from itertools import takewhile
from textwrap import dedent

from harness.judge.rules.lines import EXCEPTION

# Far more than any reproduction, and well within what a case file and one command argument may hold.
_LONGEST = 30_000
_FENCE = re.compile(r" {0,8}(?:```|~~~)[`~]{0,8} ?[\w+-]{0,20}\s{0,80}$")
_PROMPT = re.compile(r" {0,8}(?:>>>|julia>|In \[\d{1,5}\]:)(?: |$)")
_CONTINUATION = re.compile(r" {0,8}\.\.\.:?(?: |$)| {7}(?=\s{0,80}(?:end\b|[a-z]))")
# Issue templates have `using Pkg`, to list versions.
_IMPORT = re.compile(
    r" {0,8}(?:import [\w.]{1,80}(?: as \w{1,40}|[,:;].{0,200})? ?$|from [\w.]{1,80} import "
    r"|using (?!Pkg)[A-Z]\w{0,40}(?:$|[,:.;]))"
)
_STATEMENT = re.compile(
    r"""\s | $ | [\#@)\]}] | [\w.]{1,80}(?:!?[(\[]|@) | [\w.,()\ ]{1,80}[-+*/.]?=(?!=)
      | (?:def|class|for|while|with|if|function|struct|const|import|from|using|return|assert)\b
      | (?:end|else|elif|try|except|finally)\b
    """,
    re.VERBOSE,
)
_TRACE = re.compile(r'\s{0,40}(?:Traceback \(|Stacktrace:|File "|-{1,6}> ?\d|\[\d{1,4}\] |@ )')
_CALL = re.compile(r"\w\(|^\s{0,8}(?:import|using) ")


def find_code(lines: list[str]) -> str:
    """Fenced code if there is any, else what was typed at a prompt, else what follows the first import."""
    code = "\n\n".join(dict.fromkeys(filter(None, map(_program, _fenced(lines)))))
    if not code:
        start = next((index for index, line in enumerate(lines) if _IMPORT.match(line)), len(lines))
        code = _program(list(takewhile(_STATEMENT.match, lines[start:]))) or _typed(lines)
    if len(code) > _LONGEST:
        code = code[:_LONGEST].rpartition("\n")[0] + "\n# The rest was too long to keep."
    return code


def _fenced(lines: list[str]) -> Iterator[list[str]]:
    block: list[str] | None = None
    for line in lines:
        if _FENCE.match(line):
            if block:
                yield block
            block = [] if block is None else None
        elif block is not None:
            block.append(line)


def _program(block: list[str]) -> str:
    """The code in a block, which may go on to its output, or be output alone."""
    if any(map(_PROMPT.match, block)):
        return _typed(block)
    before_trace = takewhile(lambda line: not (_TRACE.match(line) or EXCEPTION.match(line.strip())), block)
    lines = [line.rstrip() for line in dedent("\n".join(before_trace)).split("\n")]
    outer = [line for line in lines if line[:1].strip()]
    statements = sum(bool(_STATEMENT.match(line)) for line in outer)
    # A printed array also looks like a call.
    acts = any(_CALL.search(line) and not re.match(r"\w{0,10}(?:[Aa]rray|tensor)\(", line) for line in outer)
    return "\n".join(lines).strip("\n") if acts and statements >= 0.8 * len(outer) else ""


def _typed(lines: list[str]) -> str:
    typed = []
    continues = False
    for line in lines:
        prompt = _PROMPT.match(line) or (_CONTINUATION.match(line) if continues else None)
        continues = prompt is not None
        if prompt:
            typed.append(line[prompt.end() :].rstrip())
    return "\n".join(typed).strip("\n")

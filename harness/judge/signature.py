"""A failure's identity, which tells the same bug from another across runs, shapes and versions."""

import hashlib
import re

from harness.judge.result import Failure

_LONGEST = 500
_INCIDENTAL = [
    (re.compile(r"(?:[A-Za-z]:)?[\w.+~-]*(?:[/\\][\w.+@~-]+){2,}|(?<!\w)/[\w.+@~-]+"), "<path>"),
    (re.compile(r"\b0x[0-9a-f]+\b|\b(?=[a-f]*\d)[0-9a-f]{8,}\b|\btmp\w{6,}", re.IGNORECASE), "N"),
    (re.compile(r"(?<![A-Za-z\d])-?\d[\d.]*(?:e[-+]?\d+)?(?:x\d+)*(?: ?(?:[KMGTPE]i?B|bytes|B)\b)?"), "N"),
    (re.compile(r"N(?:, ?N)*,?"), "N"),
    # One class, renamed between releases.
    (re.compile(r"\bXlaRuntimeError\b"), "JaxRuntimeError"),
]


def gist(message: str, deciding_line: str | None = None) -> str:
    """The lines of a message that say what happened, without addresses, paths, sizes or line numbers."""
    lines = [line.strip() for line in message.splitlines() if line.strip()]
    # Later lines are advice or dumps, unless the first merely introduces them.
    kept = [lines[0], *lines[1:2], lines[-1]] if lines and lines[0].endswith(":") else lines[:1]
    if deciding_line and not any(deciding_line.strip() in line for line in kept):
        kept.append(deciding_line.strip())
    text = "\n".join(line[:_LONGEST] for line in kept)
    for pattern, replacement in _INCIDENTAL:
        text = pattern.sub(replacement, text)
    return text


def refined(failure: Failure, **found: object) -> Failure:
    """The failure with what has been found out since it was signed: its operation, component, symptom and the like."""
    return failure.model_copy(update=found)


def signed(failure: Failure, essence: str) -> Failure:
    """The failure with its signature. `essence` is its message's gist, or the names that differ."""
    tags = (failure.mode, failure.library, failure.component, failure.role, failure.device, failure.phase)
    digest = hashlib.sha256("\0".join([*tags, essence]).encode(errors="replace")).hexdigest()
    return failure.model_copy(update={"signature": f"{failure.mode}-{digest[:12]}"})

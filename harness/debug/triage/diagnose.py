"""Tag a report: by what the program printed if that says anything, and otherwise by the reporter's words."""

import re
from collections.abc import Iterator

from harness.judge.classify import UNKNOWN, Tags, apply_rules
from harness.judge.rules.book import Rule, error_rules, load_rules
from harness.judge.rules.lines import EXCEPTION, Line

_FIRST_PERSON = re.compile(r"\b(?:I|[Mm]y)\b(?![/:])")
_NAMES_AN_ERROR = re.compile(r"(?:[Ee]rror|ERROR|Exception): |_(?:STATUS|ERROR)_|cudaError")
_SENTENCE = re.compile(r"(?:# |[^\W\d])\S{0,40}(?: \S{1,40}){4}")
_DENIAL = re.compile(r"\b[Nn]o (?:warning|error|exception)")
# These say that the reporter saw something wrong, and not what it was.
_NO_CAUSE = re.compile(r"AssertionError|Test Failed|Some tests did not pass|KeyboardInterrupt|InterruptException")


def last_error(lines: list[Line]) -> str | None:
    raised = (line.text for line in reversed(lines) if line.kind == "message" and EXCEPTION.match(line.text))
    return next(raised, None)


def diagnose(lines: list[Line]) -> Tags:
    # A report may mix libraries, so the rules of all of them apply.
    tried = (apply_rules(rules, deciding, lines, None) for rules, deciding in _readings(lines) if deciding)
    tags = next((tags for tags in tried if tags.line is not None), UNKNOWN)
    if tags.mode != "crash":
        return tags
    # An abort has a cause, and a log line that states it can look like one of the reporter's sentences.
    stated = [line for line in lines if line.kind == "message" and _logged(line.text)]
    cause = apply_rules(error_rules(), stated, lines, None)
    return tags if cause.mode in ("crash", "exception") else cause


def _readings(lines: list[Line]) -> Iterator[tuple[tuple[Rule, ...], list[Line]]]:
    """Rules and the lines to try them on, the surest evidence first."""
    # A Markdown title looks like a comment.
    messages = [line for line in lines[:1] if line.text.startswith("# ")]
    messages += [line for line in lines if line.kind == "message"]
    talk = _talk(lines)
    yield error_rules(), [line for line in messages if line not in talk]

    # A reporter quotes an error in a heading, in a sentence, or in a comment beside the line that raises it.
    comments = [Line("message", line.text[line.text.index("#") :]) for line in lines if _commented(line)]
    error = last_error(lines)
    if error is not None and not _NO_CAUSE.search(error):
        # What the reporter guesses does not outweigh an exception, even one that no rule knows.
        stated = [line for line in messages + comments if not _guess(line.text)]
        yield error_rules(), stated
        yield load_rules("circumstances"), stated
        return
    if talk or comments:
        # A sentence that lists the errors which did not occur is no evidence of them.
        yield error_rules(), [line for line in messages + comments if not _DENIAL.search(line.text)]
    warnings = [line for line in lines if line.kind == "warning"]
    yield load_rules("prose"), messages + comments + warnings
    yield error_rules(), warnings
    if error is not None:
        yield load_rules("circumstances"), messages


def _talk(lines: list[Line]) -> set[Line]:
    """The reporter's own sentences: those before any output, and any in the first person."""
    talk = set()
    opening = True
    for line in lines:
        opening &= line.kind != "frame" and not line.text.startswith("```") and not EXCEPTION.match(line.text)
        spoken = _FIRST_PERSON.search(line.text) or (opening and _SENTENCE.match(line.text))
        if spoken and not _NAMES_AN_ERROR.search(line.text):
            talk.add(line)
    return talk


def _commented(line: Line) -> bool:
    return line.kind == "source" and "#" in line.text and not line.text[0].isdigit()


def _guess(text: str) -> bool:
    personal = text.startswith("#") or _FIRST_PERSON.search(text)
    return bool(personal) and not _NAMES_AN_ERROR.search(text)


def _logged(text: str) -> bool:
    return not (_guess(text) or _DENIAL.search(text) or text.endswith((".", "?")))

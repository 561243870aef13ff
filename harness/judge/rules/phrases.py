"""Find a rule's phrases in text, whatever the case, spacing, quoting or wrapping.

Phrases are not regular expressions, so no rule can blow up on a long line. One phrase also covers
CUDA_ERROR_ILLEGAL_ADDRESS, cudaErrorIllegalAddress, and either of them broken across two lines.
"""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from typing import NamedTuple

_IGNORED = re.compile(r"[\s_`'\"*\\\u2018\u2019\u201c\u201d]+")
_WORD = re.compile(r"[a-z0-9]+|[^\W\x00-\x7f]")
_ENDING = re.compile(r"(?<=[a-z]{4})(?:ing|ed|es|e|(?<!s)s)(?![a-z0-9])")
_CHOICE = re.compile(r"\(\(([^()]*)\)\)")
_LONGEST_GAP = 160
_MOST_TRIES = 200
_LONGEST_QUOTE = 500


def _squash(text: str) -> str:
    return _IGNORED.sub("", text.lower())


# A phrase's first character chooses the form in which both it and the text are compared.
_FORMS: dict[str, Callable[[str], str]] = {
    "": _squash,
    "^": lambda text: "\n" + _squash(text),
    "~": lambda text: "".join(f"<{word}>" for word in _WORD.findall(_ENDING.sub("", text.lower()))),
}


class Phrase(NamedTuple):
    form: str
    first: str
    # Each follows the one before after a short gap.
    rest: tuple[str, ...]


def parse_phrases(written: Iterable[str]) -> tuple[Phrase, ...]:
    """`((a|b))` is a choice and `...` a gap. A leading `^` asks for a line's start, `~` for whole words.

    Whole words are compared without their endings, so "corrupt" also finds "corrupts" and "corrupting".
    """
    phrases = []
    for phrase in written:
        form = phrase[0] if phrase[0] in _FORMS else ""
        later = _FORMS[form.removeprefix("^")]
        for text in _expand(phrase.removeprefix(form)):
            first, *rest = text.split("...")
            phrases.append(Phrase(form, _FORMS[form](first), tuple(map(later, rest))))
    return tuple(phrases)


def _expand(phrase: str) -> Iterator[str]:
    choice = _CHOICE.search(phrase)
    if choice is None:
        yield phrase
        return
    for option in choice[1].split("|"):
        yield from _expand(phrase[: choice.start()] + option + phrase[choice.end() :])


class Passage:
    """Lines that can be searched as one run of text."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._views: dict[str, _View] = {}

    def find(self, phrases: Iterable[Phrase]) -> str | None:
        """The line where the first of the phrases that is present begins."""
        for phrase in phrases:
            if phrase.form not in self._views:
                self._views[phrase.form] = _View(self._lines, _FORMS[phrase.form])
            if (line := self._views[phrase.form].find(phrase)) is not None:
                return line
        return None


class _View:
    def __init__(self, lines: list[str], form: Callable[[str], str]) -> None:
        formed = list(map(form, lines))
        self._lines, self._form, self._text = lines, form, "".join(formed)
        self._starts = [0, *accumulate(map(len, formed))]
        # A gap may cross a wrapped line, but must not join a reporter's sentence to the error below it.
        ends = zip(lines, self._starts[1:], strict=True)
        self._stops = [end for line, end in ends if line.endswith((".", ":", "!", "?")) or "```" in line]
        self._stops.append(len(self._text))

    def find(self, phrase: Phrase) -> str | None:
        at = -1
        for _ in range(_MOST_TRIES):
            at = self._text.find(phrase.first, at + 1)
            if at < 0:
                break
            if self._follow(phrase.rest, at + len(phrase.first)):
                return self._quote(at)
        return None

    def _follow(self, parts: tuple[str, ...], at: int) -> bool:
        for part in parts:
            stop = self._stops[bisect_left(self._stops, at)]
            at = self._text.find(part, at, min(stop, at + _LONGEST_GAP) + len(part) - 1)
            if at < 0:
                return False
            at += len(part)
        return True

    def _quote(self, at: int) -> str:
        number = bisect_right(self._starts, at) - 1
        line = self._lines[number]
        if len(line) <= _LONGEST_QUOTE:
            return line
        column = bisect_right(range(len(line)), at - self._starts[number], key=lambda end: len(self._form(line[:end])))
        start = max(0, column - _LONGEST_QUOTE // 3)
        end = start + _LONGEST_QUOTE
        return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")

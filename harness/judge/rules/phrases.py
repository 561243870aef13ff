"""Find a rule's phrases in text, whatever the case, spacing, quoting or wrapping.

Phrases are not regular expressions, so no rule can blow up on a long line. One phrase also covers
CUDA_ERROR_ILLEGAL_ADDRESS, cudaErrorIllegalAddress, and either of them broken across two lines.
"""

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import accumulate

_IGNORED = str.maketrans("", "", " \t_`'\"*\\\u2018\u2019\u201c\u201d")
_CHOICE = re.compile(r"\(\(([^()]*)\)\)")
_LONGEST_GAP = 160
_MOST_TRIES = 200
_LONGEST_QUOTE = 500


@dataclass(frozen=True)
class Phrase:
    # In this order, with a short gap between each two.
    parts: tuple[str, ...]
    starts_line: bool


def _squash(text: str) -> str:
    return text.lower().translate(_IGNORED)


def parse_phrases(written: Iterable[str]) -> tuple[Phrase, ...]:
    """`((a|b))` is a choice, `...` a gap, and a leading `^` the start of a line."""
    return tuple(
        Phrase(tuple(text.removeprefix("^").split("...")), text.startswith("^"))
        for phrase in written
        for text in _expand(_squash(phrase))
    )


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
        squashed = [_squash(line) for line in lines]
        self._lines = lines
        self._text = "".join(squashed)
        self._starts = [0, *accumulate(map(len, squashed))]
        self._by_line = "\n" + "\n".join(squashed)

    def find(self, phrases: Iterable[Phrase]) -> str | None:
        """The line where the first of the phrases that is present begins."""
        for phrase in phrases:
            at = self._locate(phrase)
            if at is not None:
                return self._quote(at)
        return None

    def _locate(self, phrase: Phrase) -> int | None:
        first, *rest = phrase.parts
        at = self._next(first, phrase.starts_line, 0)
        for _ in range(_MOST_TRIES):
            if at < 0:
                break
            if self._follow(rest, at + len(first)):
                return at
            at = self._next(first, phrase.starts_line, at + 1)
        return None

    def _next(self, part: str, starts_line: bool, start: int) -> int:
        if not starts_line:
            return self._text.find(part, start)
        # Each line break before a position shifts it by one between the two forms of the text.
        at = self._by_line.find("\n" + part, start + bisect_right(self._starts, start - 1))
        return at if at < 0 else at - self._by_line.count("\n", 0, at)

    def _follow(self, parts: list[str], at: int) -> bool:
        for part in parts:
            at = self._text.find(part, at, at + _LONGEST_GAP + len(part))
            if at < 0:
                return False
            at += len(part)
        return True

    def _quote(self, at: int) -> str:
        number = bisect_right(self._starts, at) - 1
        line = self._lines[number]
        if len(line) <= _LONGEST_QUOTE:
            return line
        low, high = 0, len(line)
        while high - low > 1:
            middle = (low + high) // 2
            before = len(_squash(line[:middle])) <= at - self._starts[number]
            low, high = (middle, high) if before else (low, middle)
        start = max(0, low - _LONGEST_QUOTE // 3)
        end = start + _LONGEST_QUOTE
        return ("..." if start else "") + line[start:end] + ("..." if end < len(line) else "")

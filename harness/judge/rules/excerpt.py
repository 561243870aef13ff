"""Cut a very long log down to the parts that can say why it failed."""

import re

_WHOLE = 600_000
_END = 100_000
_BEFORE, _AFTER = 200, 400
_NO_DIGITS = str.maketrans("", "", "0123456789")
# Each has its own allowance, so that a flood of ordinary errors cannot crowd out one from the GPU.
_ALARMS = (
    re.compile(r"cu(?:da|dnn|blas|solver|fft|sparse)[ _a-z]{0,9}(?:error|status)|out of mem|runtimeerror"),
    re.compile(r"cu(?:da|dnn|blas|solver|fft|sparse|py)|n(?:ccl|vrtc)|ptx|xla|triton|device|gpu|memory|kernel"),
    re.compile(r"error|exception|fail|fault|abort|not |unable|assert|version"),
)
_ALLOWANCE = 200_000


def excerpt(text: str) -> str:
    """Both ends, and the surroundings of each alarming word between them, without repeats."""
    if len(text) <= _WHOLE:
        return text
    head, middle, tail = text[:_END], text[_END - _AFTER : _AFTER - _END], text[-_END:]
    middle = _without_repeats(middle)
    if len(middle) > 2 * _ALLOWANCE:
        middle = "\n".join(piece for alarm in _ALARMS for piece in _surroundings(middle, alarm))
    return "\n".join((head, middle, tail))


def _without_repeats(text: str) -> str:
    """Lines that differ only in their numbers are repeats."""
    shapes = text.translate(_NO_DIGITS).split("\n")
    return "\n".join(dict(zip(shapes, text.split("\n"), strict=True)).values())


def _surroundings(text: str, alarm: re.Pattern[str]) -> list[str]:
    # Lowering "İ" would lengthen the text, and shift every position after it.
    lowered = text.replace("\u0130", "I").lower()
    pieces: dict[str, None] = {}
    at = size = 0
    while size < _ALLOWANCE and (found := alarm.search(lowered, at)):
        start = max(at, found.start() - _BEFORE)
        start = max(start, text.rfind("\n", start, found.start()) + 1)
        at = found.end() + _AFTER
        piece = text[start:at]
        size += 0 if piece in pieces else len(piece)
        pieces[piece] = None
    return list(pieces)

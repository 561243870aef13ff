"""Keep text from cases and errors from acting as markup."""

import html
import re

# Controls other than tab and newline, marks that reorder text, lone surrogates, and XML's two non-characters.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# GitHub also links a bare address. An underscore inside a word means nothing, and names are full of them.
_MARKDOWN = re.compile(r"[\\`*\[\]|~$#!@]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|^[-+=]|(?<=\d)[.)](?= )")


def printable(text: str) -> str:
    """Spell out each character that XML, UTF-8 or a reader would choke on, as Python would."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def shorten(text: str, limit: int) -> str:
    """Cut out the middle: a trace says what failed at its end, and a message at its start."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 2]} [… {len(text) - limit} characters …] {text[-(limit - limit // 2) :]}"


def markdown_text(text: str) -> str:
    """One line of Markdown that reads as `text`."""
    return html.escape(_MARKDOWN.sub(r"\\\g<0>", _one_line(text)), quote=False)


def markdown_code(text: str) -> str:
    """A code span, or plain text where a span could end early, split a table cell or pass for a tag."""
    line = _one_line(text)
    return f"`{line}`" if re.fullmatch(r"[^`|<]+", line) else markdown_text(text)


def markdown_block(text: str) -> str:
    return f"<pre>{html.escape(printable(text), quote=False)}</pre>"


def _one_line(text: str) -> str:
    return " ".join(printable(shorten(text, 500)).split())

"""YAML with line numbers, YAML 1.2 scalars, no repeated keys and bounded size.

PyYAML's own loaders read `1e-5` as text and `no` as false, let a repeated key overwrite, and expand
aliases without limit. So values are built here from its parser's events.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NoReturn

import yaml

from .errors import CaseError, Key, Problem

MAX_BYTES = 1 << 20
MAX_NODES = 100_000
MAX_DEPTH = 50

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_INTEGER = re.compile(r"[-+]?\d(_?\d){0,99}|0x[0-9a-fA-F]{1,99}", re.ASCII)
_DECIMAL = re.compile(r"[-+]?(\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?|[-+]?\.(inf|nan)", re.ASCII | re.IGNORECASE)
_SLIPS = {
    "\t": "indent with spaces, not tabs",
    "```": "remove the Markdown fence",
    ":\xa0": "put a plain space after the colon, not a no-break space",
}
_CONSTANTS = {"": None, "~": None, "null": None, "true": True, "false": False}


class WrittenInt(int):
    """A number that remembers its spelling, for keys that want text: `1.10` is not `1.1`."""

    text: str


class WrittenFloat(float):
    text: str


@dataclass
class Document:
    data: Any = None
    lines: dict[Key, int] = field(default_factory=dict)
    # Where a block scalar's text starts: the line after its `|`.
    text_lines: dict[Key, int] = field(default_factory=dict)

    def line_of(self, key: Key) -> int:
        while key and key not in self.lines:
            key = key[:-1]
        return self.lines.get(key, 1)


def read_yaml(path: Path) -> Document:
    text = _read_text(path)
    if found := re.search("^ *\xa0", text, re.MULTILINE):
        problem = "it is indented with no-break spaces, as text copied from a web page may be; use plain spaces"
        raise CaseError(path, [Problem(text.count("\n", 0, found.start()) + 1, (), problem)])
    builder = _Builder(path, yaml.parse(text, Loader=_LOADER))
    try:
        return builder.document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = f"not valid YAML: {error.problem}"
        if error.context and error.context_mark:
            problem += f", {error.context} that starts on line {error.context_mark.line + 1}"
        nearby = "\n".join(text.split("\n")[max(0, line - 2) : line])
        problem += "".join(f"; {advice}" for sign, advice in _SLIPS.items() if sign in nearby)
        raise CaseError(path, [Problem(line, (), problem)]) from None
    except yaml.YAMLError:
        found = re.search(r"[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]", text)
        line = text.count("\n", 0, found.start()) + 1 if found else 1
        raise CaseError(path, [Problem(line, (), "not valid YAML: it holds a control character")]) from None


def _read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CaseError(path, [Problem(1, (), f"cannot read the file: {error.strerror}")]) from None
    if len(raw) > MAX_BYTES:
        advice = "larger than the limit of 1 MiB; keep large inputs in .npy files"
        raise CaseError(path, [Problem(1, (), advice)])
    try:
        # YAML allows the encodings that JSON did, and tells them apart in the same way.
        return raw.decode(json.detect_encoding(raw)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        line = raw.count(b"\n", 0, error.start) + 1
        problem = f"byte 0x{error.object[error.start]:02x} is not {error.encoding.upper()}; save the file as UTF-8"
        raise CaseError(path, [Problem(line, (), problem)]) from None


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def _scalar(text: str) -> Any:
    if len(text) <= 5 and text.lower() in _CONSTANTS:
        return _CONSTANTS[text.lower()]
    number: WrittenInt | WrittenFloat
    if _INTEGER.fullmatch(text):
        number = WrittenInt(text, 16 if text.startswith("0x") else 10)
    elif _DECIMAL.fullmatch(text):
        number = WrittenFloat(text.replace(".", "") if text[-1].isalpha() else text)
    else:
        return text
    number.text = text
    return number


class _Builder:
    def __init__(self, path: Path, events: Iterator[Any]) -> None:
        self.path = path
        self.events = events
        self.result = Document()
        self.nodes = 0
        # name: the value, its node count and its height
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.deepest = 0

    def document(self) -> Document:
        for event in self.events:
            if isinstance(event, yaml.DocumentStartEvent):
                data = self._value(next(self.events), ())
                if data is not None and self.result.data is not None:
                    self._refuse(event, (), "a second YAML document starts here; keep one case in a file")
                self.result.data = self.result.data if data is None else data
        return self.result

    def _refuse(self, event: Any, key: Key, text: str) -> NoReturn:
        raise CaseError(self.path, [Problem(_line(event), key[:4], text)])

    def _count(self, event: Any, key: Key, nodes: int, height: int) -> None:
        self.nodes += nodes
        self.deepest = max(self.deepest, len(key) + height)
        if self.nodes > MAX_NODES:
            self._refuse(event, key, f"expands to more than the limit of {MAX_NODES:,} nodes")
        if self.deepest > MAX_DEPTH:
            self._refuse(event, key, f"nested deeper than the limit of depth {MAX_DEPTH}")

    def _value(self, event: Any, key: Key) -> Any:
        line = _line(event)
        self.result.lines.setdefault(key, line)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                self._refuse(event, key, f"the alias *{event.anchor} has no complete anchor before it")
            value, nodes, height = self.anchors[event.anchor]
            self._count(event, key, nodes, height)
            return value
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            self._refuse(event, key, f"found the YAML tag {event.tag}; tags are not allowed")
        nodes_before, deepest_before, self.deepest = self.nodes, self.deepest, 0
        self._count(event, key, 1, 0)
        if isinstance(event, yaml.ScalarEvent):
            self.result.text_lines[key] = line + (event.style in ("|", ">"))
            value = event.value if event.style or event.tag else _scalar(event.value)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = []
            while not isinstance(item := next(self.events), yaml.SequenceEndEvent):
                value.append(self._value(item, (*key, len(value))))
        else:
            value = self._mapping(key)
        if event.anchor:
            self.anchors[event.anchor] = (value, self.nodes - nodes_before, self.deepest - len(key))
        self.deepest = max(self.deepest, deepest_before)
        return value

    def _mapping(self, key: Key) -> dict[str, Any]:
        own: dict[str, Any] = {}
        while not isinstance(event := next(self.events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                self._refuse(event, key, "a key must be a plain word")
            inner = (*key, event.value)
            if event.value in own:
                self._refuse(event, inner, f"repeated key; it is first given on line {self.result.lines[inner]}")
            self.result.lines[inner] = _line(event)
            own[event.value] = self._value(next(self.events), inner)
        merged = own.pop("<<", [])
        for base in merged if isinstance(merged, list) else [merged]:
            if not isinstance(base, dict):
                self._refuse(event, key, "`<<` must name a mapping")
            own = {**base, **own}
        return own


def plain(value: Any) -> Any:
    """The same data in exact builtin types."""
    if isinstance(value, dict):
        return {name: plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, WrittenInt):
        return int(value)
    return float(value) if isinstance(value, WrittenFloat) else value


def as_written(value: Any) -> Any:
    """A scalar as the text that the file has for it. Anything else is returned as it is."""
    if isinstance(value, WrittenInt | WrittenFloat):
        return value.text
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, int | float) else value


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.Node:
    style = "|" if "\n" in text else None if isinstance(_scalar(text), str) else '"'
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=style)


def _represent_number(dumper: yaml.SafeDumper, number: WrittenInt | WrittenFloat) -> yaml.Node:
    tag = dumper.resolve(yaml.ScalarNode, number.text, (True, False))
    return dumper.represent_scalar(tag, number.text)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(WrittenInt, _represent_number)
_Dumper.add_representer(WrittenFloat, _represent_number)


def dump_yaml(data: dict[str, Any], flow: bool | None = None) -> str:
    """Text that `read_yaml` reads back as the same data. By default, only the innermost collections are in brackets."""
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=flow, width=110)

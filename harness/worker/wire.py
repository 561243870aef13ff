"""Messages between engine and worker: a JSON header, then raw arrays. Never pickle."""

from __future__ import annotations

import json
import struct
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from harness.worker.numbers import Arrays, dtype_name, dtype_of

_LENGTH = struct.Struct("<4sQ")
_MARK = b"gpuc"


def encode(header: Mapping[str, Any], arrays: Arrays | None = None) -> Iterator[memoryview]:
    arrays = arrays or {}
    layout = [[name, dtype_name(array), array.shape] for name, array in arrays.items()]
    text = json.dumps({**header, "arrays": layout}).encode()
    yield memoryview(_LENGTH.pack(_MARK, len(text)) + text)
    for array in arrays.values():
        if array.size:
            yield _bytes_of(np.ascontiguousarray(array, dtype_of(dtype_name(array))))


def decode(fill: Callable[[memoryview], None]) -> tuple[dict[str, Any], Arrays]:
    """Read one message. `fill` fills a buffer completely, or raises."""
    prefix = bytearray(_LENGTH.size)
    fill(memoryview(prefix))
    mark, length = _LENGTH.unpack(prefix)
    if mark != _MARK:
        raise EOFError("something else wrote to the worker's socket")
    text = bytearray(length)
    fill(memoryview(text))
    header = json.loads(text)
    arrays = {}
    for name, dtype, shape in header.pop("arrays"):
        arrays[name] = np.empty(shape, dtype_of(dtype))
        if arrays[name].size:
            fill(_bytes_of(arrays[name]))
    return header, arrays


def _bytes_of(array: np.ndarray) -> memoryview:
    return array.reshape(-1).view(np.uint8).data

"""What a worker prints: always drained, so that it never blocks, and kept within bounds."""

import fcntl
import os
from contextlib import suppress

_HEAD = 16 << 10
_TAIL = 48 << 10
_CHUNK = 1 << 20


class Output:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor
        self.open = True
        os.set_blocking(descriptor, False)
        with suppress(OSError):
            fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _CHUNK)
        self.clear()

    def clear(self) -> None:
        self._head = self._tail = b""
        self.size = 0

    def drain(self) -> None:
        """Read what is there. One read empties the pipe, and more could go on for ever."""
        try:
            data = os.read(self.descriptor, _CHUNK)
        except BlockingIOError:
            return
        self.open = bool(data)
        self.size += len(data)
        room = _HEAD - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:][-_TAIL:])[-_TAIL:]

    @property
    def cut(self) -> bool:
        return self.size > _HEAD + _TAIL

    def text(self) -> str:
        gap = f"\n[{self.size - _HEAD - _TAIL:,} bytes left out]\n" if self.cut else ""
        return (self._head + gap.encode() + self._tail).decode(errors="backslashreplace")

"""A byte stream that can be searched ahead, within a bound."""

import codecs
import re
from collections.abc import Iterator

MAX_RECORD = 2**24
_LONGEST_MATCH = 64


class Lookahead:
    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks = blocks
        self._buffer = bytearray()
        if self.peek(0, 3) == codecs.BOM_UTF8:
            self.take(3)

    def peek(self, start: int, stop: int) -> bytes:
        while len(self._buffer) < stop and self._extend():
            pass
        return bytes(self._buffer[start:stop])

    def take(self, count: int) -> bytes:
        taken = self.peek(0, count)
        del self._buffer[:count]
        return taken

    def take_until(self, pattern: re.Pattern[bytes]) -> bytes | None:
        """Move to the next match or the end. Return what was passed, or None if that was too much to hold."""
        start, overflowed = 0, False
        while not (found := pattern.search(self._buffer, start)):
            start = max(0, len(self._buffer) - _LONGEST_MATCH)
            if start > MAX_RECORD:
                del self._buffer[:start]
                start, overflowed = 0, True
            if not self._extend():
                break
        passed = self.take(found.start() if found else len(self._buffer))
        return None if overflowed else passed

    def _extend(self) -> bool:
        block = next(self._blocks, None)
        self._buffer += block or b""
        return block is not None

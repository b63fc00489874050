"""Gzip that is read past damage. A web archive has a member for each record, so little need be lost."""

import zlib
from collections.abc import Iterator
from typing import BinaryIO

# Stands for what could not be decompressed. It is valid in no format, so readers report it where it is.
GAP = b"\0damaged gzip data\0\n"

_MAGIC = b"\x1f\x8b\x08"
_GZIP_FORMAT = 16 + zlib.MAX_WBITS
_BLOCK = 2**13
_HELD = 2**21  # A member's text waits for its checksum, unless there is more of it than this.


def decompress(file: BinaryIO) -> Iterator[bytes]:
    after_gap = False
    while file.read(1):
        start = file.seek(-1, 1)
        member, held = zlib.decompressobj(_GZIP_FORMAT), bytearray()
        try:
            while not member.eof and (block := file.read(_BLOCK)):
                held += member.decompress(block)
                if len(held) > _HELD:
                    yield bytes(held)
                    held.clear()
        except zlib.error:
            held.clear()
        if member.eof:
            file.seek(-len(member.unused_data), 1)
            after_gap = False
            yield bytes(held)
            continue
        # The text of a file that is merely cut short is sound. That of a member that ran into others is not.
        is_last = not _seek_member(file, start + 1)
        if not after_gap:
            yield (bytes(held) if is_last else b"") + GAP
        after_gap = True


def _seek_member(file: BinaryIO, position: int) -> bool:
    """Move to the next place that looks like a member's start, or else to the end."""
    while True:
        file.seek(position)
        block = file.read(_BLOCK)
        if (offset := block.find(_MAGIC)) >= 0:
            file.seek(position + offset)
            return True
        if len(block) < _BLOCK:
            return False
        position += _BLOCK - len(_MAGIC)

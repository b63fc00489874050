"""Unlabelled text on disk: plain files, each one document, and JSON lines with a `text` each."""

import gzip
import hashlib
import json
import logging
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from prompttrans.errors import InputError

logger = logging.getLogger(__name__)

END = "\n"  # stands between documents, and is never a line
_NAME = re.compile(r"[^.].*\.(txt|txt\.gz|jsonl|jsonl\.gz|json\.gz)", re.IGNORECASE)
_PIECE_CHARACTERS = 1 << 16


class TextCorpus:
    def __init__(self, path: Path):
        """A file, or a folder's own files. Not its subfolders: `t5 clean` puts validation pages in one."""
        self.path = path
        candidates = sorted(path.iterdir()) if path.is_dir() else [path]
        self.files = [file for file in candidates if _NAME.fullmatch(file.name) and file.is_file()]
        if not self.files:
            raise InputError(f"{path} holds no text. Give a folder of .txt or .jsonl files, gzipped or not.")
        digest = hashlib.sha256()  # of each file's size and start: the whole may be terabytes
        for file in self.files:
            try:
                with file.open("rb") as stream:
                    digest.update(b"%d %b" % (file.stat().st_size, stream.read(_PIECE_CHARACTERS)))
            except OSError as error:
                raise InputError(f"Cannot read {file} ({error.strerror}).") from error
        self.fingerprint = digest.hexdigest()[:16]

    def lines(self) -> Iterator[str]:
        """The lines that are not blank, and `END` after each document."""
        for file in self.files:
            suffixes = file.name.lower().removesuffix(".gz")
            try:
                with (gzip.open if suffixes != file.name.lower() else open)(
                    file, "rt", encoding="utf-8-sig"
                ) as stream:
                    yield from (
                        _plain_lines(stream) if suffixes.endswith(".txt") else _json_lines(stream, file)
                    )
            except UnicodeDecodeError as error:
                raise InputError(f"{file} is not UTF-8 ({error.reason}). Save it as UTF-8.") from error
            except (OSError, EOFError, zlib.error) as error:
                raise InputError(f"Cannot read {file} ({error}). Replace it, or move it away.") from error


def _plain_lines(stream: IO[str]) -> Iterator[str]:
    rest = ""
    while piece := stream.readline(_PIECE_CHARACTERS):
        line, rest = rest + piece, ""
        # A very long line goes in pieces, cut between words.
        if len(piece) == _PIECE_CHARACTERS and not piece.endswith("\n") and " " in piece:
            line, _, rest = line.rpartition(" ")
        if line := line.strip():
            yield line
    if rest.strip():
        yield rest
    yield END


def _json_lines(stream: IO[str], file: Path) -> Iterator[str]:
    read = skipped = first = 0
    for number, line in enumerate(stream, 1):
        try:
            text = str.splitlines(json.loads(line)["text"])
        except (ValueError, KeyError, TypeError, RecursionError):
            if line.strip():
                skipped, first = skipped + 1, first or number
            continue
        read += 1
        # Half of a surrogate pair is valid JSON, and nothing else.
        yield from (part.encode(errors="replace").decode() for part in map(str.strip, text) if part)
        yield END
    if skipped and not read:
        raise InputError(f'{file}, line {first}: expected a JSON object with a "text" on each line.')
    if skipped:
        logger.warning(
            '%s: skipped %d lines that are no JSON with a "text", from line %d.', file, skipped, first
        )

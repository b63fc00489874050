"""From what the user handed over to a plain file on disk, and from its bytes to lines."""

import gzip
import logging
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, TextIO

from prompttrans.errors import InputError
from prompttrans.tables.formats import Format
from prompttrans.tables.limits import MAX_CELL_CHARS, check_length, check_unpacked

log = logging.getLogger(__name__)

BLOCK = 2**16
# What spreadsheets and editors save. Offered every encoding, a detector mistakes a lone é for a rare one.
ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"]
ENCODINGS += ["cp1252", "cp1251", "cp932", "cp949", "gb18030"]
_UNDECODED = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True)
class ReadOptions:
    """What the user said about a file. Whatever is left out is detected."""

    format: Format | None = None
    encoding: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    header: tuple[str, ...] = ()  # Names that mark the header row.


@dataclass(frozen=True)
class Source:
    name: str  # As the user knows it; `path` may be a temporary copy.
    path: Path
    options: ReadOptions
    scratch: Path  # A private folder that lasts while the table is open.

    @cached_property
    def encoding(self) -> str:
        if self.options.encoding:
            return self.options.encoding
        import chardet

        with self.path.open("rb") as file:
            blocks = iter(partial(file.read, BLOCK), b"")
            # ASCII fits every encoding, and the first accent may come on the last line.
            sample = next(blocks, b"")
            if sample.isascii():
                sample = next((block for block in blocks if not block.isascii()), sample)
            # The block may end inside that accent. To stop at a line's end would cut a unit of UTF-32.
            sample += file.read(1024)
        found = chardet.detect(sample, include_encodings=ENCODINGS)["encoding"] or "utf-8"
        if not found.lower().startswith(("ascii", "utf")):
            log.info(
                "Reading %s as %s. If that is wrong, pass --encoding or --examples-encoding.",
                self.name,
                found,
            )
        return found

    @contextmanager
    def text(self) -> Iterator[TextIO]:
        """Open as text. Bytes that do not decode are left for `check_decoded`, which knows their line."""
        try:
            with self.path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
                if file.read(1) != "\ufeff":
                    file.seek(0)
                yield file
        except UnicodeError as error:
            raise self._undecodable(self.name) from error

    def check_decoded(self, text: str, first_line: int) -> None:
        if not text.isascii() and (bad := _UNDECODED.search(text)):
            line = first_line + text.count("\n", 0, bad.start())
            raise self._undecodable(f"{self.name}, line {line}")

    def lines(self) -> Iterator[str]:
        with self.text() as file:
            for number, line in enumerate(iter(partial(file.readline, MAX_CELL_CHARS + 1), ""), 1):
                check_length(len(line), f"{self.name}, line {number}")
                self.check_decoded(line, number)
                yield line

    def _undecodable(self, place: str) -> InputError:
        return InputError(
            f"{place} is not valid {self.encoding}. Save the file as UTF-8, or pass --encoding. "
            "If it is not text at all, give it the extension of its real format."
        )


@contextmanager
def open_source(origin: Path | IO[bytes], name: str, options: ReadOptions) -> Iterator[Source]:
    """Pipes and gzip go through a temporary file, because a table is read more than once."""
    with TemporaryDirectory(prefix="prompttrans-") as scratch:
        try:
            path = _on_disk(origin, Path(scratch, "copy"))
            path = _unpacked(path, name, Path(scratch, "unpacked"))
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{name} is a damaged gzip file ({error}). Fetch or pack it again.") from error
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror}. Check the path.") from error
        yield Source(name, path, options, Path(scratch))


def _on_disk(origin: Path | IO[bytes], copy: Path) -> Path:
    if isinstance(origin, Path):
        if origin.is_file():
            return origin
        with origin.open("rb") as pipe:
            return _on_disk(pipe, copy)
    with copy.open("wb") as file:
        shutil.copyfileobj(origin, file)
    return copy


def _unpacked(path: Path, name: str, target: Path) -> Path:
    with path.open("rb") as file:
        if file.read(2) != b"\x1f\x8b":
            return path
    packed_size = path.stat().st_size
    with gzip.open(path) as packed, target.open("wb") as file:
        while block := packed.read(BLOCK):
            check_unpacked(file.tell() + len(block), packed_size, name)
            file.write(block)
    return target

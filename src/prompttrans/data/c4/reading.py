"""Finding the input files, and reading their pages."""

import logging
import re
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import count
from pathlib import Path

from pydantic import ValidationError

from prompttrans.data.c4.gzip_members import decompress
from prompttrans.data.c4.lookahead import MAX_RECORD, Lookahead
from prompttrans.data.c4.records import Damage, Page, damage_in
from prompttrans.data.c4.warc import read_warc
from prompttrans.errors import InputError

log = logging.getLogger(__name__)

_NAME = re.compile(r"\.(wet|warc|jsonl|ndjson|json)(\.gz)?\Z", re.IGNORECASE)
_KINDS = ".wet, .warc, .jsonl, .ndjson or .json, with or without .gz"
_LINE_END = re.compile(rb"\n")


def find_inputs(paths: Sequence[Path], output: Path) -> list[Path]:
    """The files named and those in the folders named, once each, sorted."""
    found: set[Path] = set()
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist.")
        if path.resolve().is_relative_to(output):
            raise InputError(f"{path} is inside the output folder. Choose another folder for -o.")
        if path.is_dir():
            found.update(_files_in(path.resolve(), output))
        elif path.is_file() and _NAME.search(path.name):
            found.add(path.parent.resolve() / path.name)  # A link's own name tells its format.
        else:
            raise InputError(f"{path} should be a file whose name ends in {_KINDS}.")
    return sorted(found)


def _files_in(folder: Path, output: Path) -> list[Path]:
    paths = [
        path
        for path in sorted(folder.rglob("*"))
        if not path.is_relative_to(output)
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
    ]
    for link in (path for path in paths if path.is_symlink() and path.is_dir()):
        log.warning("%s is a link to a folder, and is left out. Name it as an input to read it.", link)
    files = [path for path in paths if not path.is_dir()]
    others = [path for path in files if not _NAME.search(path.name)]
    if len(others) == len(files):
        raise InputError(f"{folder} holds no file whose name ends in {_KINDS}.")
    if others:
        log.info("Files of other kinds left out: %d, such as %s", len(others), others[0])
    return [path for path in files if _NAME.search(path.name)]


def read_pages(path: Path) -> Iterator[Page | Damage]:
    name = path.name.lower()
    with path.open("rb") as file:
        stream = Lookahead(decompress(file) if name.endswith(".gz") else iter(partial(file.read, 2**16), b""))
        if not stream.peek(0, 1):
            yield Damage("start", "the file is empty")  # As a failed download leaves it.
        is_archive = name.removesuffix(".gz").endswith((".wet", ".warc"))
        yield from read_warc(stream) if is_archive else _read_jsonl(stream)


def _read_jsonl(stream: Lookahead) -> Iterator[Page | Damage]:
    for number in count(1):
        line = stream.take_until(_LINE_END)
        if line is None:
            yield Damage(f"line {number}", f"it is over {MAX_RECORD >> 20} MB")
        elif line.strip():
            try:
                yield Page.model_validate_json(line)
            except ValidationError as error:
                first = error.errors()[0]
                problem = ": ".join([*map(str, first["loc"]), first["msg"].replace(" at line 1 ", " at ")])
                yield damage_in(line, f"line {number}", problem)
        if not stream.take(1):
            return

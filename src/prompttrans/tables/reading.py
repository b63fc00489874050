"""Open a file of any format as a `Table`."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from decimal import Decimal
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

from prompttrans.errors import InputError
from prompttrans.tables import delimited, lines, parquet, records, xlsx
from prompttrans.tables.formats import Format, extension, format_of
from prompttrans.tables.limits import MAX_CELL_CHARS, check_length, check_width
from prompttrans.tables.source import ReadOptions, Source, open_source
from prompttrans.tables.table import Row, Table

STANDARD_STREAM = Path("-")
_READERS: dict[Format, Callable[[Source], Table]] = {
    Format.CSV: delimited.read,
    Format.TSV: partial(delimited.read, usual="\t"),
    Format.JSONL: records.read,
    Format.JSON: records.read,
    Format.XLSX: xlsx.read,
    Format.PARQUET: parquet.read,
    Format.TXT: lines.read,
}


@contextmanager
def open_table(
    origin: Path | IO[bytes], options: ReadOptions | None = None, *, name: str = ""
) -> Iterator[Table]:
    """Open a path, `-` for standard input, or a binary stream such as an upload.

    `name` stands in messages and gives the format; with no extension, that is CSV.
    """
    options = options or ReadOptions()
    if origin == STANDARD_STREAM:
        origin, name = sys.stdin.buffer, "standard input"
    name = name or (str(origin) if isinstance(origin, Path) else "the input")
    format = options.format or (format_of(name) if extension(name) else Format.CSV)
    with open_source(origin, name, replace(options, format=format)) as source:
        yield _surveyed(_READERS[format](source), source.path)


def _surveyed(table: Table, path: Path) -> Table:
    """Read the table once, for its size, columns and types: a JSON key may first appear in the last row."""
    stamp = _stamp(path)
    kinds: dict[str, set[type]] = {name: set() for name in table.columns}
    size, fault = 0, None
    try:
        for row in table.rows():
            for name, cell in row.items():
                if name not in kinds:
                    check_width(len(kinds) + 1, table.name)
                    kinds[name] = set()
                if isinstance(cell, str) and len(cell) > MAX_CELL_CHARS:
                    check_length(len(cell), f"{table.name}, row {size + 1}, column {name!r}")
                if cell is not None:
                    kinds[name].add(_kind(cell))
            size += 1
    except InputError as error:
        if not size:
            raise
        fault = error

    def rows() -> Iterator[Row]:
        yield from islice(table.rows(), size)
        if fault:
            raise fault
        if _stamp(path) != stamp:
            raise InputError(f"{table.name} changed while it was being read. Run the command again.")

    columns = {name: table.columns.get(name) or _common(seen) for name, seen in kinds.items()}
    return Table(table.name, columns, rows, size, fault)


class _LongInt:
    """The kind of an integer that an integer column holds, but a float column would round."""


def _kind(cell: Any) -> type:
    """The type that holds the cell exactly in a typed column."""
    if isinstance(cell, Decimal):
        return float if Decimal(repr(float(cell))) == cell else object
    if isinstance(cell, int) and abs(cell) > 2**53:
        return _LongInt if abs(cell) < 2**63 else object
    return type(cell)


def _common(kinds: set[type]) -> type:
    if kinds == {int, float}:
        return float
    kinds = {int if kind is _LongInt else kind for kind in kinds}
    return next(iter(kinds)) if len(kinds) == 1 else object


def _stamp(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_size, path.stat().st_mtime_ns) if path.exists() else None

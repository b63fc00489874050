"""Plain text: one row a line, and no header. Blank lines count, so that output lines match input lines."""

from collections.abc import Iterable
from typing import IO

from prompttrans.tables.source import Source
from prompttrans.tables.table import Layout, Row, Table, as_text


def read(source: Source) -> Table:
    return Table(
        source.name, {"text": str}, lambda: ({"text": line.rstrip("\r\n")} for line in source.lines())
    )


def write(file: IO[bytes], layout: Layout, rows: Iterable[Row]) -> None:
    column = layout.line or next(iter(layout.columns))
    for row in rows:
        file.write(" ".join(as_text(row.get(column)).splitlines()).encode() + b"\n")

"""Write rows in any format. The same rows always give the same bytes."""

import gzip
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import IO, cast

from prompttrans.storage import atomic_path
from prompttrans.tables import delimited, lines, parquet, records, xlsx
from prompttrans.tables.formats import Format, format_of
from prompttrans.tables.table import Layout, Row

_WRITERS: dict[Format, Callable[[IO[bytes], Layout, Iterable[Row]], None]] = {
    Format.CSV: delimited.write,
    Format.TSV: partial(delimited.write, delimiter="\t"),
    Format.JSONL: records.write_lines,
    Format.JSON: records.write_array,
    Format.XLSX: xlsx.write,
    Format.PARQUET: parquet.write,
    Format.TXT: lines.write,
}


def write_stream(file: IO[bytes], layout: Layout, rows: Iterable[Row], format: Format) -> None:
    _WRITERS[format](file, layout, rows)
    file.flush()


def write_table(path: Path, layout: Layout, rows: Iterable[Row], format: Format | None = None) -> None:
    """Write the whole file or leave it as it was. The extension gives the format, and `.gz` packs it."""
    format = format or format_of(path)
    with atomic_path(path) as draft, draft.open("wb") as file:
        if path.suffix.lower() != ".gz":
            write_stream(file, layout, rows, format)
            return
        with gzip.GzipFile("", "wb", compresslevel=6, fileobj=file, mtime=0) as packed:
            write_stream(cast(IO[bytes], packed), layout, rows, format)

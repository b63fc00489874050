"""CSV and TSV."""

import codecs
import csv
import logging
from collections.abc import Iterable, Iterator
from functools import partial
from typing import IO, Any

from prompttrans.errors import InputError
from prompttrans.tables.formulas import defused
from prompttrans.tables.grid import find_header, table_under
from prompttrans.tables.limits import MAX_CELL_CHARS, MAX_COLUMNS, check_width
from prompttrans.tables.source import BLOCK, Source
from prompttrans.tables.table import Layout, Row, Table, as_text

log = logging.getLogger(__name__)


def read(source: Source, usual: str = ",") -> Table:
    csv.field_size_limit(MAX_CELL_CHARS)  # The module has only this process-wide setting.
    delimiter = source.options.delimiter or _sniff(source, usual)
    dialect: dict[str, Any] = {"delimiter": delimiter}
    if delimiter == "\t" and not _quotes_pair_up(source):
        log.info("%s: its quotation marks do not enclose cells, so they are read as text.", source.name)
        dialect["quoting"] = csv.QUOTE_NONE
    header = find_header(source, partial(_grid, source, dialect))
    if len(header.names) == 1:
        # With one column, all that the sniffer saw was punctuation.
        dialect["delimiter"] = source.options.delimiter or usual
    elif all(name.startswith(" ") for name in header.names[1:]):
        dialect["skipinitialspace"] = True
    header = find_header(source, partial(_grid, source, dialect))

    def grid() -> Iterator[tuple[int, list[str]]]:
        width = len(header.names)
        for line, cells in _grid(source, dialect):
            # Never guess which cell was split: every column after it would be wrong.
            if line > header.line and any(map(str.strip, cells[width:])):
                raise InputError(
                    f"{source.name}, line {line} has {len(cells)} cells but the header has {width}. "
                    f"Put quotes around cells that contain {dialect['delimiter']!r}, or pass --delimiter. "
                    "For one text a line with no header, pass --input-format txt."
                )
            yield line, cells

    return table_under(header, source, grid)


def _sniff(source: Source, usual: str) -> str:
    from clevercsv.detect_pattern import pattern_score
    from clevercsv.dialect import SimpleDialect

    with source.text() as file:
        sample = file.read(BLOCK).encode("ascii", "replace").decode()
    if sample.lstrip("[ \r\n").startswith('{"'):
        raise InputError(f"{source.name} looks like JSON. Name it .json, or pass --input-format json.")
    # CleverCSV's score for row shapes, without its score for cell types, which free text misleads.
    return max(usual + ",;\t|", key=lambda mark: pattern_score(sample, SimpleDialect(mark, '"', "")))


def _quotes_pair_up(source: Source) -> bool:
    """Spreadsheets quote the cells of a TSV file; databases and scripts do not."""
    try:
        for _ in csv.reader(source.lines(), delimiter="\t", strict=True):
            pass
    except csv.Error:
        return False
    except InputError:  # Not about quotes. It comes again when the rows are read, in its place.
        pass
    return True


def _grid(source: Source, dialect: dict[str, Any]) -> Iterator[tuple[int, list[str]]]:
    # Unless strict, one unclosed quote silently swallows the rows after it.
    reader = csv.reader(source.lines(), strict=True, **dialect)
    line = 1
    try:
        for cells in reader:
            if len(cells) > MAX_COLUMNS:
                check_width(len(cells), f"{source.name}, line {line}")
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(
            f"{source.name}, line {line} is not valid CSV ({error}). "
            'Close each quoted cell, and write a quotation mark inside one as "".'
        ) from error


def write(file: IO[bytes], layout: Layout, rows: Iterable[Row], delimiter: str = ",") -> None:
    writer = csv.writer(codecs.getwriter("utf-8")(file), delimiter=delimiter)
    writer.writerow(defused(as_text(name)) for name in layout.columns)
    for row in rows:
        typed = {name: as_text(row.get(name)) for name in layout.columns}
        safe = {name: defused(cell) for name, cell in typed.items()}
        if safe != typed:
            names = ", ".join(as_text(name) for name in typed if safe[name] != typed[name])
            safe = layout.noted(safe, f"formula: an apostrophe was put before {names}")
        writer.writerow(safe.values())

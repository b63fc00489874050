"""Excel workbooks. openpyxl streams a sheet in; XlsxWriter streams one out, the same bytes every time."""

import io
import logging
import math
import re
import shutil
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

from prompttrans.errors import InputError
from prompttrans.tables.grid import ROWS_SEARCHED, find_header, replayed, table_under
from prompttrans.tables.limits import check_unpacked
from prompttrans.tables.source import Source
from prompttrans.tables.table import Layout, Row, Table, as_text, plain_name

log = logging.getLogger(__name__)

# Excel's own limits.
MAX_ROWS = 1_048_575
MAX_CHARS = 32_767
_DIGITS = 15
_FIRST_YEAR = 1901  # It takes 1900 for a leap year, and has no dates before it.
# How a workbook spells what XML cannot hold. openpyxl drops the guard from text such as `img_x1200_a`,
# so escapes of ordinary characters are taken for text.
_ESCAPE = re.compile(r"_x(00[01][0-9A-F]|005F|FFF[EF])_", re.IGNORECASE)


def read(source: Source) -> Table:
    import openpyxl
    from openpyxl.styles.numbers import is_datetime

    packed = source.path.read_bytes()
    with _reading(source):
        unpacked_size = sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(packed)).infolist())
        check_unpacked(unpacked_size, len(packed), source.name)
        # It warns of styles and extensions that it would lose on saving, which we never do.
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(
                io.BytesIO(packed), read_only=True, data_only=True, keep_links=False
            )
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # Some exporters declare A1:A1, and the rest would go unread.
        sheet = _chosen_sheet(book.worksheets, source)

    def as_typed(cell: Any) -> Any:
        match cell.value:
            case str(text):
                return _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text)
            case int(number) if number >= 0 and len(zeros := cell.number_format) > 1 and not zeros.strip("0"):
                return str(number).zfill(len(zeros))  # An id or postcode shown as 007.
            case datetime() as moment if (
                moment.time() == time() and is_datetime(cell.number_format) == "date"
            ):
                return moment.date()
        return cell.value

    def grid() -> Iterator[tuple[int, list[Any]]]:
        with _reading(source):
            for line, cells in enumerate(sheet.iter_rows(), 1):
                if line > MAX_ROWS + 1:
                    raise ValueError("more rows than a sheet can have")
                yield line, [as_typed(cell) for cell in cells]

    return table_under(find_header(source, grid), source, replayed(grid, source))


@contextmanager
def _reading(source: Source) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever its zip and XML parsers raise.
        raise InputError(
            f"{source.name} is not a readable xlsx workbook ({error}). "
            "Save it again as .xlsx or .csv, without a password."
        ) from error


def _chosen_sheet(sheets: list[Any], source: Source) -> Any:
    titles = ", ".join(repr(sheet.title) for sheet in sheets)
    if (asked := source.options.sheet) is None:
        visible = [sheet for sheet in sheets if sheet.sheet_state == "visible"]
        sheet = next(filter(_has_rows, visible), visible[0])
        if len(sheets) > 1:
            log.info("%s has the sheets %s; reading %r. --sheet picks one.", source.name, titles, sheet.title)
        return sheet
    for sheet in sheets:
        if plain_name(sheet.title) == plain_name(asked):
            return sheet
    raise InputError(f"{source.name} has no sheet {asked!r}. Choose from {titles}.")


def _has_rows(sheet: Any) -> bool:
    """A cover sheet has one line at most."""
    return sum(map(any, islice(sheet.values, ROWS_SEARCHED))) > 1


def check_rows(count: int) -> None:
    if count > MAX_ROWS:
        raise InputError(f"An xlsx sheet holds at most {MAX_ROWS:,} rows. Write .csv or .parquet instead.")


def write(file: IO[bytes], layout: Layout, rows: Iterable[Row]) -> None:
    import xlsxwriter  # type: ignore[import-untyped]

    with TemporaryDirectory(prefix="prompttrans-") as scratch:
        packed = Path(scratch, "book.xlsx")  # A zip file is written with seeks, which `file` may not allow.
        book = xlsxwriter.Workbook(packed, {"constant_memory": True, "tmpdir": scratch, "use_zip64": True})
        book.set_properties({"created": datetime(2000, 1, 1)})  # Else no two runs give the same file.
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        styles = {
            kind: book.add_format({"num_format": pattern})
            for kind, pattern in {str: "@", date: "yyyy-mm-dd", datetime: "yyyy-mm-dd hh:mm:ss"}.items()
        }

        def put(line: int, cells: Iterable[Any]) -> None:
            for column, cell in enumerate(cells):
                if not isinstance(cell, str):
                    sheet.write(line, column, cell, styles.get(type(cell)))
                elif cell:
                    sheet.write_string(line, column, cell, styles[str])

        for column, (name, kind) in enumerate(layout.columns.items()):
            sheet.set_column(column, column, max(len(name) + 2, 20 if kind is datetime else 12))
        put(0, map(as_text, layout.columns))
        for line, row in enumerate(rows, 1):
            check_rows(line)
            cells = {name: _storable(row.get(name)) for name in layout.columns}
            if long := {name: cell for name, cell in cells.items() if len(str(cell)) > MAX_CHARS}:
                cells |= {name: cell[:MAX_CHARS] for name, cell in long.items()}
                cells = layout.noted(
                    cells, f"cut: xlsx holds only {MAX_CHARS:,} characters of {', '.join(long)}"
                )
            put(line, cells.values())
        try:
            book.close()
        except xlsxwriter.exceptions.FileCreateError as error:
            raise error.args[0] from None  # The OSError that it wraps, such as a full disk.
        with packed.open("rb") as finished:
            shutil.copyfileobj(finished, file)


def _storable(cell: Any) -> Any:
    """The cell, or its text where Excel would round it or has no such type."""
    match cell:
        case bool():
            return cell
        case float() if math.isfinite(cell):
            return cell
        case int() | Decimal() if len(str(cell).lstrip("-")) <= _DIGITS and math.isfinite(cell):
            return cell
        case date() if cell.year >= _FIRST_YEAR and getattr(cell, "tzinfo", None) is None:
            return cell
    return as_text(cell)

"""What every format is read into and written from."""

import base64
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, time
from typing import Any

import simplejson

from prompttrans.errors import InputError

# Column name to cell: text from CSV, the file's own types otherwise. A row may lack some columns.
Row = dict[str, Any]
# Column name to type: the Arrow type from Parquet, else the Python type of its cells (`object` if mixed).
Columns = Mapping[str, Any]


@dataclass(frozen=True)
class Table:
    """A file opened for reading. Each call of `rows` streams it from the start."""

    name: str
    columns: Columns
    rows: Callable[[], Iterator[Row]]
    size: int = 0
    # What is wrong after the first `size` rows, if anything. `rows` raises it on getting there.
    fault: InputError | None = None


@dataclass(frozen=True)
class Layout:
    """What a writer must know before the first row."""

    columns: Columns
    note: str | None = None  # The column in which to say that a cell had to be changed.
    line: str | None = None  # The one column that plain lines hold; by default the first.

    def noted(self, row: Row, note: str) -> Row:
        if self.note is None:
            return row
        return row | {self.note: "; ".join(filter(None, [row.get(self.note), note]))}


def as_text(cell: Any) -> str:
    """Spell a cell as its file would.

    >>> [as_text(cell) for cell in ("007", None, 7, True, date(2024, 3, 1), {"a": [1]})]
    ['007', '', '7', 'true', '2024-03-01', '{"a": [1]}']
    """
    match cell:
        case None:
            return ""
        case str():
            # JSON can hold half of a surrogate pair (a cut emoji), which nothing else can encode.
            return cell if cell.isascii() else cell.encode(errors="backslashreplace").decode()
        case bool() | dict() | list() | tuple():
            return as_json(cell)
        case date() | time():
            return cell.isoformat()
        case bytes():
            return base64.b64encode(cell).decode()
    return str(cell)


# Unlike the standard library, simplejson keeps every digit of a number, by way of Decimal.
_ENCODER = simplejson.JSONEncoder(ensure_ascii=False, ignore_nan=True, default=as_text)
_ENCODER.encoding = None  # type: ignore[assignment]  # Bytes then go to `default` instead of being decoded.


def as_json(value: Any) -> str:
    return as_text(_ENCODER.encode(value))


def is_blank(cell: Any) -> bool:
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell != cell  # NaN is how data frames export a missing value.


def plain_name(name: str) -> str:
    """The form in which column names, labels and examples are compared: `Text ` is `text`."""
    return " ".join(name.split()).casefold()


def free_name(name: str, taken: Iterable[str]) -> str:
    """`name`, numbered if a column has it already.

    >>> free_name("note", ["id", "Note", "note_2"])
    'note_3'
    """
    names = set(map(plain_name, taken))
    candidate, number = name, 1
    while plain_name(candidate) in names:
        number += 1
        candidate = f"{name}_{number}"
    return candidate

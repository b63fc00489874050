"""Texts as Python callers hand them over: lists, pandas and Polars columns, or lazy iterables."""

from collections.abc import Iterable, Iterator
from numbers import Number

from prompttrans.errors import InputError


def cell_text(cell: object) -> str:
    """Missing values (None, NaN and pandas' own) are empty, and numbers are spelt out."""
    if isinstance(cell, str):
        return cell
    if cell is None or str(cell) in ("nan", "<NA>", "NaT"):
        return ""
    if isinstance(cell, Number):
        return str(cell)
    raise InputError(f"Cannot read {cell!r:.80} as text. Give one string for each row.")


def column_texts(column: Iterable[object]) -> Iterator[str]:
    # Iterating over these would give characters, or column names.
    if isinstance(column, str | bytes) or hasattr(column, "columns"):
        raise InputError("Give a list or a column of texts, not one string or a whole table.")
    return map(cell_text, column)

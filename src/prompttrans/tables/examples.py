"""The labelled rows of a table."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from prompttrans.errors import InputError
from prompttrans.tables.columns import choose_label, choose_text, require_column, text_of
from prompttrans.tables.table import Row, Table, as_text, is_blank, plain_name

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Examples:
    """Iterates over (text, label) pairs, streaming, so that too many can be refused before they are held."""

    table: Table
    text_columns: tuple[str, ...]
    label_column: str
    label_separator: str = "|"

    def __iter__(self) -> Iterator[tuple[str, str]]:
        unlabelled = textless = headers = 0
        for row in self.table.rows():
            if not (label := label_of(row, self.label_column, self.label_separator)):
                unlabelled += 1
            elif not (text := text_of(row, self.text_columns)):
                textless += 1
            elif self._is_header(row):
                headers += 1
            else:
                yield text, label
        name = self.table.name
        if unlabelled:
            log.info(
                "%s: %d of %d rows have no label and are not examples.", name, unlabelled, self.table.size
            )
        if textless:
            log.warning("%s: %d labelled rows have no text and are not examples.", name, textless)
        if headers:
            log.info("%s: %d rows repeat the header and are not examples.", name, headers)

    def _is_header(self, row: Row) -> bool:
        """A file that was appended whole brings its header, which would make a class named `label`."""
        return all(
            plain_name(as_text(row.get(column)).lstrip("\ufeff")) == plain_name(column)
            for column in (self.label_column, *self.text_columns)
        )


def examples_in(
    table: Table,
    text: Sequence[str] = (),
    label: str | None = None,
    *,
    preferred_text: Sequence[str] = (),
    label_separator: str = "|",
) -> Examples:
    if table.fault:
        raise table.fault
    if not table.size:
        raise InputError(f"{table.name} holds no examples. Add a few rows for each label.")
    named_label = [require_column(table, label, "--label")] if label else []
    text_columns = choose_text(table, text, preferred=preferred_text, besides=named_label)
    label_column = choose_label(table, label, besides=text_columns)
    if label_column in text_columns:
        raise InputError(f"{table.name}: {label_column!r} cannot be both --text and --label.")
    return Examples(table, tuple(text_columns), label_column, label_separator)


def label_of(row: Row, column: str, separator: str) -> str:
    """The row's label as typed, or nothing. A list of labels, as JSON and Parquet hold them, is joined."""
    cell = row.get(column)
    if isinstance(cell, list) and not any(isinstance(item, dict | list) for item in cell):
        return separator.join(map(as_text, cell))
    return "" if is_blank(cell) else as_text(cell)

"""JSON and JSONL. Exports mix the two up, so one reader takes records in an array or one after another."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal, InvalidOperation
from typing import IO, Any, TextIO

import simplejson

from prompttrans.errors import InputError
from prompttrans.tables.formats import Format
from prompttrans.tables.limits import MAX_CELL_CHARS, MAX_JSON_DEPTH, check_length
from prompttrans.tables.source import BLOCK, Source
from prompttrans.tables.table import Layout, Row, Table, as_json, plain_name

_DECODER = simplejson.JSONDecoder(parse_float=Decimal, allow_nan=True)
_VISIBLE = re.compile(r"[^\s\ufeff]")  # Files joined with `cat` keep their byte-order marks.


def read(source: Source) -> Table:
    def rows() -> Iterator[Row]:
        with source.text() as file:
            yield from _Cursor(source, file).rows()

    return Table(source.name, {}, rows)


class _Cursor:
    """A window on the file, from which the JSON library decodes one record at a time."""

    def __init__(self, source: Source, file: TextIO) -> None:
        self.source, self.file = source, file
        self.window, self.at, self.line = "", 0, 1

    def rows(self) -> Iterator[Row]:
        if not self._take("["):
            first = True
            while self._peek():
                row = self._row()
                yield from self._unwrapped(row) if first and not self._peek() else [row]
                first = False
            return
        while not self._take("]"):
            yield self._row()
            if not self._take(",") and self._peek() != "]":
                raise self._broken("expecting ',' or ']'")
        if self._peek():
            raise self._broken("text after the closing ']'; a row must be an object, not a list")

    def _row(self) -> Row:
        if self._peek() not in ("{", '"'):
            raise self._broken('expecting a row such as {"text": "..."}')
        while True:
            try:
                value, end = _DECODER.raw_decode(self.window, self.at)
                break
            except RecursionError:
                raise self._too_deep() from None
            except (ValueError, InvalidOperation) as error:
                # The record may only be cut by the window's edge.
                reason, stop = getattr(error, "msg", "a number is too long"), getattr(error, "pos", 0)
                if "\n" in self.window[stop:]:
                    raise self._broken(reason) from error
                check_length(len(self.window) - self.at, self._place())
                if not self._widen():
                    raise self._broken(reason) from error
        if _deeper_than(MAX_JSON_DEPTH, value):
            raise self._too_deep()
        self.source.check_decoded(self.window[self.at : end], self.line)
        self._advance(end)
        return value if isinstance(value, dict) else {"text": value}

    def _unwrapped(self, document: Row) -> list[Row]:
        """The rows of a file that is one object. APIs answer `{"count": 2, "tickets": [{...}, {...}]}`."""
        options = self.source.options
        if options.format is not Format.JSON:
            return [document]
        if document and all(map(_is_column, document.values())):
            raise InputError(
                f"{self.source.name} holds columns, not rows. Export a list of objects, as pandas does with "
                'orient="records". If it is one row, name it .jsonl.'
            )
        has_text = any(plain_name(name) == "text" or name in options.header for name in document)
        tables = [
            value
            for value in document.values()
            if isinstance(value, list) and value and all(isinstance(item, dict) for item in value)
        ]
        return tables[0] if len(tables) == 1 and not has_text else [document]

    def _peek(self) -> str:
        """Skip white space and return the next character, or nothing at the end."""
        while not (visible := _VISIBLE.search(self.window, self.at)):
            self._advance(len(self.window))
            if not self._widen():
                return ""
        self._advance(visible.start())
        return visible.group()

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self.at += found
        return found

    def _advance(self, to: int) -> None:
        self.line += self.window.count("\n", self.at, to)
        self.at = to

    def _widen(self) -> bool:
        rest = self.window[self.at :]
        more = self.file.read(min(max(BLOCK, len(rest)), MAX_CELL_CHARS + 1 - len(rest)))
        self.window, self.at = rest + more, 0
        return bool(more)

    def _place(self) -> str:
        return f"{self.source.name}, line {self.line}: the record"

    def _broken(self, reason: str) -> InputError:
        reason = reason.replace(" %r", "").removesuffix(" starting at")
        return InputError(f"{self._place()} is not valid JSON ({reason}). Fix or remove it.")

    def _too_deep(self) -> InputError:
        return InputError(f"{self._place()} nests more than {MAX_JSON_DEPTH} deep, the limit. Flatten it.")


def _is_column(value: Any) -> bool:
    """A list of cells, or cells by row number, which is what pandas exports by default."""
    if isinstance(value, dict):
        return bool(value) and all(key.isdigit() for key in value)
    return isinstance(value, list) and not all(isinstance(item, dict) for item in value)


def _deeper_than(depth: int, value: Any) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(depth - 1, item) for item in items)


def write_lines(file: IO[bytes], layout: Layout, rows: Iterable[Row]) -> None:
    for row in rows:
        file.write(as_json(row).encode() + b"\n")


def write_array(file: IO[bytes], layout: Layout, rows: Iterable[Row]) -> None:
    file.write(b"[")
    for index, row in enumerate(rows):
        file.write((b",\n" if index else b"\n") + as_json(row).encode())
    file.write(b"\n]\n")

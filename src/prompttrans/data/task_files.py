"""The rows of one file of a task."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from prompttrans.errors import InputError
from prompttrans.tables import examples_in, open_table
from prompttrans.tables.columns import find_column

LINE_FORMATS = (".tsv", ".jsonl")
TABLE_FORMATS = (".csv", ".xlsx", ".parquet")
_FIELDS = (("input", "output"), ("text", "label"))


@dataclass(frozen=True)
class Item:
    input: str
    outputs: tuple[str, ...]  # all are right

    @property
    def pair(self) -> tuple[str, str]:
        return self.input, self.outputs[0]


def read_items(path: Path) -> list[Item]:
    if path.suffix.lower() in TABLE_FORMATS:
        return _read_table(path)
    try:
        lines = path.read_text("utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from error
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}).") from error
    if path.suffix.lower() == ".jsonl":
        return _parse(path, lines, _json_fields, 'a JSON object with an "input" and an "output"')
    # CrossFit's files have no header and no quoting. A file with a header is a spreadsheet's.
    first_cells = {cell.strip('" ').lower() for cell in lines[0].split("\t")}
    if any(first_cells.issuperset(names) for names in _FIELDS):
        return _read_table(path)
    return _parse(path, lines, lambda line: line.split("\t"), "an input, a tab and an output")


def _parse(path: Path, lines: list[str], fields: Callable[[str], list[str]], expected: str) -> list[Item]:
    items = []
    for number, line in enumerate(lines, 1):
        text, *outputs = fields(line)
        if text.strip() and outputs and outputs[0].strip():
            items.append(Item(text, tuple(filter(str.strip, outputs))))
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected {expected}.")
    return items


def _json_fields(line: str) -> list[str]:
    """The input and the outputs, or one empty field if the line has none. Numbers stay as they were typed."""
    try:
        match json.loads(line, parse_int=str, parse_float=str):
            case {"input": text, "output": output} | {"text": text, "label": output}:
                cells = [text, *(output if isinstance(output, list) else [output])]
                if all(isinstance(cell, str | bool) for cell in cells):
                    return [json.dumps(cell) if isinstance(cell, bool) else cell for cell in cells]
    except (ValueError, RecursionError):
        pass
    return [""]


def _read_table(path: Path) -> list[Item]:
    with open_table(path) as table:
        for text, output in _FIELDS:
            if find_column(table, text) and find_column(table, output):
                return [Item(x, (y,)) for x, y in examples_in(table, [text], output)]
    raise InputError(f"{path} needs the columns input and output, or text and label. Rename its own.")

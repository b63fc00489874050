"""A sheet's file, read and written by the same code as the command's."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from io import BytesIO
from itertools import islice
from pathlib import Path

from prompttrans import tables
from prompttrans.errors import InputError
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.jobs.job import Job
from prompttrans.jobs.journal import Journal
from prompttrans.jobs.labelling import Labelling
from prompttrans.service.settings import MAX_SHEET_CHARS, MAX_SHEET_ROWS
from prompttrans.service.store import Column, Sheet
from prompttrans.tables.columns import require_column
from prompttrans.tables.examples import label_of
from prompttrans.tables.table import free_name

_PREVIEW_ROWS, _PREVIEW_CHARS = 5, 200


def survey(id: str, name: str, file: bytes) -> Sheet:
    """A new sheet, with its text column chosen if the file makes that plain."""
    with _opened(name, file) as table:
        if table.fault:
            raise table.fault
        if not (table.size and table.columns):
            raise InputError(f"{name} has no rows. Choose a file with a row for each text.")
        if broken := [column for column in table.columns if tables.as_text(column) != column]:
            raise InputError(f"{name}: the column name {broken[0]!r} is not valid Unicode. Rename it.")
        characters = (len(tables.as_text(cell)) for row in table.rows() for cell in row.values())
        if table.size > MAX_SHEET_ROWS or sum(characters) > MAX_SHEET_CHARS:
            raise InputError(
                f"{name} is over the page's limit of {MAX_SHEET_ROWS:,} rows or {MAX_SHEET_CHARS:,} "
                "characters. Label part of it here, download the task, and use `prompttrans predict --task`."
            )
        first = list(islice(table.rows(), _PREVIEW_ROWS))
        columns = [
            Column(
                name=column, first_cells=[tables.as_text(row.get(column))[:_PREVIEW_CHARS] for row in first]
            )
            for column in table.columns
        ]
        text_columns: list[str] = []
        with suppress(InputError):
            text_columns = tables.choose_text(table)
        return Sheet(id=id, name=name, row_count=table.size, columns=columns, text_columns=text_columns)


def read_texts(sheet: Sheet, file: bytes) -> list[str]:
    with _opened(sheet.name, file) as table:
        return [tables.text_of(row, sheet.text_columns) for row in table.rows()]


def read_labels(sheet: Sheet, file: bytes, column: str) -> dict[int, str]:
    with _opened(sheet.name, file) as table:
        column = require_column(table, column, "labels_from")
        return {i: label for i, row in enumerate(table.rows()) if (label := label_of(row, column, "|"))}


def write_result(
    sheet: Sheet, file: bytes, spec: TaskSpec, answers: Mapping[str, Prediction], format: tables.Format
) -> bytes:
    """What `prompttrans predict` would write for the file if it held the sheet's labels."""
    output = BytesIO()
    with _opened(sheet.name, file) as table, closing(Journal(Path(":memory:"), "")) as journal:
        # The labels travel in a cell that is no column of the table, and is dropped again.
        key = free_name("given label", table.columns)
        labelled = replace(
            table, rows=lambda: (row | {key: sheet.labels.get(i)} for i, row in enumerate(table.rows()))
        )
        job = Job(Path(sheet.name), output_format=format, text=tuple(sheet.text_columns), label=key)
        labelling = Labelling(job, labelled, spec)
        rows = labelling.rows(_Answered(spec, answers), journal, lambda _: None)
        kept = ({name: cell for name, cell in row.items() if name != key} for row in rows)
        tables.write_stream(output, labelling.layout, kept, format)
    return output.getvalue()


@dataclass(frozen=True)
class _Answered:
    """Stands in for a compiled task whose answers are known."""

    spec: TaskSpec
    answers: Mapping[str, Prediction]
    fingerprint: str = ""

    def predict(self, texts: Sequence[str], **_: object) -> list[Prediction]:
        return [self.answers[text] for text in texts]


@contextmanager
def _opened(name: str, file: bytes) -> Iterator[tables.Table]:
    """`name` gives the format and stands in messages. It is never a path."""
    try:
        with tables.open_table(BytesIO(file), name=name) as table:
            yield table
    except ModuleNotFoundError as error:
        raise InputError(f"The server lacks {error.name}. Install the extra 'all', or use CSV.") from error

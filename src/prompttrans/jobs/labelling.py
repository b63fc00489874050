"""Rows in, rows with answers out, a chunk at a time."""

import logging
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Protocol

from prompttrans.errors import InputError
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.jobs.answers import Answer, given
from prompttrans.jobs.job import Job
from prompttrans.jobs.journal import Journal
from prompttrans.tables import Format, Layout, Row, Table, choose_text, text_of, xlsx
from prompttrans.tables.examples import label_of
from prompttrans.tables.table import free_name, plain_name

log = logging.getLogger(__name__)

# Big chunks batch well; small ones lose little when a job is stopped. Generation, being slow, stays small.
FIRST_CHUNK_ROWS = 128
CHUNK_ROWS = 1024
CHUNK_CHARS = 2**24

OnProgress = Callable[[int], None]


class Task(Protocol):
    """What a job needs of a compiled task."""

    @property
    def spec(self) -> TaskSpec: ...

    @property
    def fingerprint(self) -> str: ...

    def predict(
        self, texts: Sequence[str], *, min_confidence: float, explain: bool, on_progress: OnProgress | None
    ) -> list[Prediction]: ...


class Labelling:
    """One table, checked against a task's description. That needs no model, so mistakes show at once."""

    def __init__(self, job: Job, table: Table, spec: TaskSpec) -> None:
        self.job, self.table = job, table
        if table.fault and (table.size < FIRST_CHUNK_ROWS or job.output is None):
            raise table.fault  # No work could be kept, so do none.
        if table.fault:
            log.warning("%s The rows before it will be labelled and kept for a rerun.", table.fault)
        if job.answers.top_k > 1 and spec.mode == "generate":
            raise InputError("--top-k ranks labels, and this task generates text. Leave the option out.")
        if job.format is Format.XLSX:
            xlsx.check_rows(table.size)
        if job.format is Format.PARQUET:
            import_module("pyarrow")  # A missing extra should not wait for the model either.
        self._text_columns = _text_columns(job, table, spec)
        self._spellings = {plain_name(label): label for label in spec.labels}  # `Refund ` is `refund`.

        added = job.answers.columns(spec)
        self._names = {name: free_name(name, table.columns) for name in added}
        for name, free in self._names.items():
            if free != name:
                log.info("%s has a column %r of its own; ours is %r.", table.name, name, free)
        columns = {**table.columns, **{self._names[name]: kind for name, kind in added.items()}}
        self.layout = Layout(columns, note=self._names["note"], line=self._names["prediction"])
        self.notes: Counter[str] = Counter()  # How many rows got each kind of note.

    def rows(self, task: Task, journal: Journal, advance: OnProgress) -> Iterator[Row]:
        largest = FIRST_CHUNK_ROWS if task.spec.mode == "generate" else CHUNK_ROWS
        for chunk in _chunks(self.table.rows(), largest):
            for row, answer in zip(chunk, self._answers(chunk, task, journal, advance), strict=True):
                if answer["note"]:
                    self.notes[answer["note"].partition(":")[0]] += 1
                yield row | {column: answer.get(name) for name, column in self._names.items()}

    def _answers(self, chunk: list[Row], task: Task, journal: Journal, advance: OnProgress) -> list[Answer]:
        options, column, computed = self.job.answers, self.job.label, 0

        def compute(texts: list[str]) -> list[Answer]:
            nonlocal computed
            computed = len(texts)
            results = task.predict(
                texts, min_confidence=options.min_confidence, explain=options.explain, on_progress=advance
            )
            return [options.answer(result, task.spec) for result in results]

        labels = [label_of(row, column, task.spec.label_separator) if column else "" for row in chunk]
        texts = [
            text_of(row, self._text_columns) for row, label in zip(chunk, labels, strict=True) if not label
        ]
        answers = iter(journal.answers(texts, compute))
        advance(len(chunk) - computed)
        return [given(self._spellings.get(plain_name(x), x)) if x else next(answers) for x in labels]


def _text_columns(job: Job, table: Table, spec: TaskSpec) -> list[str]:
    if not table.size:
        log.warning("%s has no rows.", table.name)
        return []
    return choose_text(table, job.text, preferred=spec.text_columns)


def _chunks(rows: Iterable[Row], largest: int) -> Iterator[list[Row]]:
    """Chunks that double in size. Where they end depends on the rows alone.

    >>> [len(chunk) for chunk in _chunks([{}] * 1000, largest=256)]
    [128, 256, 256, 256, 104]
    """
    chunk: list[Row] = []
    size, chars = FIRST_CHUNK_ROWS, 0
    for row in rows:
        chunk.append(row)
        chars += sum(len(cell) for cell in row.values() if isinstance(cell, str | bytes))
        if len(chunk) == size or chars >= CHUNK_CHARS:
            yield chunk
            chunk, size, chars = [], min(2 * size, largest), 0
    if chunk:
        yield chunk

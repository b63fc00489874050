"""Labelling an uploaded file: its labels make a task, which answers for its other rows."""

import asyncio
import heapq
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from cachetools import LRUCache

from prompttrans.errors import InputError
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import MAX_CLASSES, MAX_EXAMPLES, TaskSpec
from prompttrans.service import sheet_files
from prompttrans.service.schemas import SheetChange
from prompttrans.service.store import Sheet
from prompttrans.service.tasks import Locks, Tasks
from prompttrans.tables import Format
from prompttrans.tables.table import plain_name

_OPEN_SHEETS = 4
_KEPT_PROBABILITIES = 9  # of each row, which bounds a sheet's memory whatever its classes


@dataclass(frozen=True)
class OpenSheet:
    """One version of a sheet. A change makes a new one, so a late answer cannot pass for a fresh one."""

    sheet: Sheet
    texts: list[str]
    answers: dict[str, Prediction] = field(default_factory=dict)  # by text


class Sheets:
    def __init__(self, tasks: Tasks) -> None:
        self._tasks, self.store = tasks, tasks.store
        self._open = LRUCache[str, OpenSheet](_OPEN_SHEETS)
        self._locks = Locks()  # Not the task's own: saving a label never waits for a compile.

    async def upload(self, name: str, file: bytes) -> Sheet:
        sheet = await asyncio.to_thread(sheet_files.survey, uuid.uuid4().hex, name, file)
        await asyncio.to_thread(self.store.save_sheet, sheet, None, file)
        return sheet

    async def open(self, id: str) -> OpenSheet:
        async with self._locks[id]:
            return await self._load(id)

    async def change(self, id: str, change: SheetChange) -> Sheet:
        async with self._locks[id]:
            changed = await asyncio.to_thread(self._apply, await self._load(id), change)
            self._open[id] = changed
            self._tasks.mark_outdated(id)
            return changed.sheet

    async def delete(self, id: str) -> None:
        async with self._locks[id]:
            await asyncio.to_thread(self.store.sheet, id)
            await self._tasks.delete(id)
            self._open.pop(id, None)

    async def predict(self, opened: OpenSheet, rows: Sequence[int]) -> list[Prediction]:
        _check_rows(opened.sheet, rows)
        texts = [opened.texts[row] for row in rows]
        if new := [text for text in dict.fromkeys(texts) if text not in opened.answers]:
            # Shielded, because the next request needs the same compile if this one is given up.
            task = await asyncio.shield(self._tasks.compiled(opened.sheet.id))
            answers = await self._tasks.scheduler.predict(task, new)
            opened.answers.update(zip(new, map(_trimmed, answers), strict=True))
        return [opened.answers[text] for text in texts]

    async def result(self, opened: OpenSheet, format: Format) -> bytes:
        sheet = opened.sheet
        _, spec = await asyncio.to_thread(self.store.task, sheet.id)
        await self.predict(opened, [row for row in range(sheet.row_count) if row not in sheet.labels])
        file = await asyncio.to_thread(self.store.file, sheet.id)
        return await asyncio.to_thread(sheet_files.write_result, sheet, file, spec, opened.answers, format)

    async def _load(self, id: str) -> OpenSheet:
        if (opened := self._open.get(id)) is None:
            sheet = await asyncio.to_thread(self.store.sheet, id)
            opened = self._open[id] = OpenSheet(sheet, await asyncio.to_thread(self._read_texts, sheet))
        return opened

    def _read_texts(self, sheet: Sheet) -> list[str]:
        return sheet_files.read_texts(sheet, self.store.file(sheet.id))

    def _apply(self, opened: OpenSheet, change: SheetChange) -> OpenSheet:
        old = opened.sheet
        _check_rows(old, [row for row, _ in change.labels])
        columns = [column.name for column in old.columns]
        if unknown := set(change.text_columns or ()).difference(columns):
            raise InputError(f"{old.name} has no column {min(unknown)!r}. Choose from {columns}.")
        labels = old.labels | dict(change.labels)
        if change.labels_from:
            labels = sheet_files.read_labels(old, self.store.file(old.id), change.labels_from) | labels
        labels = {row: label for row, label in labels.items() if label.strip()}

        spellings: dict[str, str] = {}  # `Refund ` is `refund`, as in a task.
        for label in (*(old.classes if change.classes is None else change.classes), *labels.values()):
            if label.strip():
                spellings.setdefault(plain_name(label), label.strip())
        if len(spellings) > MAX_CLASSES or len(labels) > MAX_EXAMPLES:
            raise InputError(
                f"That makes {len(labels):,} labels of {len(spellings):,} classes, and the limits are "
                f"{MAX_EXAMPLES:,} and {MAX_CLASSES:,}. Check the label column, or keep a sample of it."
            )
        sheet = old.model_copy(
            update=change.model_dump(include={"text_columns", "describe"}, exclude_none=True)
            | {"classes": list(spellings.values())}
            | {"labels": {row: spellings[plain_name(label)] for row, label in labels.items()}}
        )
        texts = opened.texts if sheet.text_columns == old.text_columns else self._read_texts(sheet)
        if spec := _spec(sheet, texts):
            with suppress(InputError):  # The sheet had no task before.
                spec = self._tasks.grown(spec, self.store.task(sheet.id)[1])
        self.store.save_sheet(sheet, spec)
        same_task = sheet.model_copy(update={"classes": old.classes}) == old
        return OpenSheet(sheet, texts, opened.answers if same_task else {})


def _spec(sheet: Sheet, texts: list[str]) -> TaskSpec | None:
    examples = [(texts[row], label) for row, label in sheet.labels.items() if texts[row]]
    if len({label for _, label in examples}) < 2:
        return None
    return TaskSpec.build(examples, mode="classify", describe=sheet.describe, text_columns=sheet.text_columns)


def _check_rows(sheet: Sheet, rows: Sequence[int]) -> None:
    if rows and max(rows) >= sheet.row_count:
        raise InputError(f"{sheet.name} has no row {max(rows)}. They run from 0 to {sheet.row_count - 1}.")


def _trimmed(answer: Prediction) -> Prediction:
    likeliest = heapq.nlargest(_KEPT_PROBABILITIES, answer.probabilities.items(), key=lambda item: item[1])
    return replace(answer, probabilities=dict(likeliest))

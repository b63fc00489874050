"""Tasks and sheets in SQLite. When a method returns, its change is on the disk."""

import sqlite3
from pathlib import Path
from threading import Lock
from typing import Any, Self

from pydantic import BaseModel

from prompttrans.errors import InputError
from prompttrans.fewshot.mode import Mode
from prompttrans.fewshot.spec import TaskSpec

FILE_NAME = "store.sqlite"
SCHEMA_VERSION = 1
# Large columns come last, so that a listing does not read them.
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE tasks (id TEXT PRIMARY KEY, summary TEXT NOT NULL, spec TEXT NOT NULL);
    CREATE TABLE sheets (id TEXT PRIMARY KEY, summary TEXT NOT NULL, state TEXT NOT NULL);
    CREATE TABLE files (id TEXT PRIMARY KEY, content BLOB NOT NULL);
    PRAGMA user_version = {SCHEMA_VERSION};
    COMMIT;
"""


class NotFoundError(InputError):
    """The store holds nothing by that id."""


class TaskSummary(BaseModel, frozen=True):
    id: str
    name: str
    mode: Mode
    labels: list[str]
    example_count: int

    @classmethod
    def of(cls, id: str, name: str, spec: TaskSpec) -> Self:
        return cls(id=id, name=name, mode=spec.mode, labels=spec.labels, example_count=len(spec.examples))


class SheetSummary(BaseModel, frozen=True):
    id: str
    name: str
    row_count: int
    label_count: int


class Column(BaseModel, frozen=True):
    name: str
    first_cells: list[str]


class Sheet(BaseModel, frozen=True):
    """An uploaded file, and what its user has said about it."""

    id: str
    name: str
    row_count: int
    columns: list[Column]
    text_columns: list[str] = []
    classes: list[str] = []
    describe: str = ""
    labels: dict[int, str] = {}  # by row, from 0


class Store:
    def __init__(self, folder: Path) -> None:
        self._lock = Lock()
        try:
            folder.mkdir(0o700, parents=True, exist_ok=True)
            (folder / FILE_NAME).touch(0o600)
            self._db = sqlite3.connect(folder / FILE_NAME, timeout=1, check_same_thread=False)
            # A second server's cache would go stale, so it is kept out. The lock dies with its process.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT;")
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version > SCHEMA_VERSION:
                self.close()
                raise InputError(
                    f"The store in {folder} was written by a newer prompttrans (schema {version}; this one "
                    f"reads {SCHEMA_VERSION}). Upgrade, or choose another --store."
                )
            self._db.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA secure_delete = ON;")
            self._db.executescript("PRAGMA synchronous = FULL;" + ("" if version else _SCHEMA))
        except (OSError, sqlite3.Error) as error:
            if getattr(error, "sqlite_errorname", "") == "SQLITE_BUSY":
                raise InputError(
                    f"Another server is using the store in {folder}. Stop it, or choose another --store."
                ) from error
            raise InputError(
                f"Cannot open the store in {folder} ({error}). Choose another --store."
            ) from error

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def tasks(self, limit: int, offset: int) -> list[TaskSummary]:
        rows = self._read("SELECT summary FROM tasks ORDER BY rowid DESC LIMIT ? OFFSET ?", limit, offset)
        return [TaskSummary.model_validate_json(summary) for (summary,) in rows]

    def task(self, id: str) -> tuple[TaskSummary, TaskSpec]:
        for summary, spec in self._read("SELECT summary, spec FROM tasks WHERE id = ?", id):
            return TaskSummary.model_validate_json(summary), TaskSpec.model_validate_json(spec)
        if self.has_sheet(id):
            raise InputError("This sheet has no task yet. Label rows of at least two classes.")
        raise NotFoundError("There is no task with this id. GET /v1/tasks lists them.")

    def save_task(self, summary: TaskSummary, spec: TaskSpec) -> None:
        with self._lock, self._db:
            self._put("tasks", summary, spec)

    def sheets(self) -> list[SheetSummary]:
        rows = self._read("SELECT summary FROM sheets ORDER BY rowid DESC")
        return [SheetSummary.model_validate_json(summary) for (summary,) in rows]

    def has_sheet(self, id: str) -> bool:
        return bool(self._read("SELECT 1 FROM sheets WHERE id = ?", id))

    def sheet(self, id: str) -> Sheet:
        return Sheet.model_validate_json(self._of_sheet("SELECT state FROM sheets WHERE id = ?", id))

    def file(self, id: str) -> bytes:
        return self._of_sheet("SELECT content FROM files WHERE id = ?", id)

    def save_sheet(self, sheet: Sheet, spec: TaskSpec | None, file: bytes | None = None) -> None:
        """A sheet's task, if its labels make one, has the sheet's id and changes with it."""
        summary = SheetSummary(
            id=sheet.id, name=sheet.name, row_count=sheet.row_count, label_count=len(sheet.labels)
        )
        with self._lock, self._db:
            self._put("sheets", summary, sheet)
            if file is not None:
                self._db.execute("INSERT INTO files VALUES (?, ?)", [sheet.id, file])
            if spec:
                self._put("tasks", TaskSummary.of(sheet.id, sheet.name, spec), spec)
            else:
                self._db.execute("DELETE FROM tasks WHERE id = ?", [sheet.id])

    def delete(self, id: str) -> None:
        with self._lock, self._db:
            for table in ("tasks", "sheets", "files"):
                self._db.execute(f"DELETE FROM {table} WHERE id = ?", [id])

    def _put(self, table: str, summary: TaskSummary | SheetSummary, whole: BaseModel) -> None:
        self._db.execute(
            f"REPLACE INTO {table} VALUES (?, ?, ?)",
            [summary.id, summary.model_dump_json(), whole.model_dump_json()],
        )

    def _read(self, query: str, *values: object) -> list[Any]:
        with self._lock:
            return self._db.execute(query, values).fetchall()

    def _of_sheet(self, query: str, id: str) -> Any:
        for (value,) in self._read(query, id):
            return value
        raise NotFoundError("There is no sheet with this id. It may have been deleted.")

"""Text-to-text tasks, found in local files or through `datasets`."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from random import Random
from typing import Any

from pydantic import BaseModel, field_validator, model_validator

from prompttrans.data.corpus import CorpusTask, read_corpus
from prompttrans.data.metrics import METRICS
from prompttrans.data.t5 import metrics
from prompttrans.data.t5.formats import BENCHMARKS, FORMATS, Format, Row
from prompttrans.data.t5.metrics import Pair
from prompttrans.data.t5.sources import dataset_rows, file_rows, item_rows, split_file
from prompttrans.errors import InputError
from prompttrans.tables.table import as_text, plain_name

_METRICS = {"exact": metrics.exact, "SQuAD": metrics.squad, "BLEU": metrics.bleu, "ROUGE": metrics.rouge} | {
    name: metrics.crossfit(name) for name in METRICS
}
_SPLITS = "train", "dev", "test"
# The first that a row has. Beside a `text`, a `source` says where that came from.
_INPUTS, _TARGETS = ("input", "inputs", "text", "source"), ("target", "targets", "output", "label")


class TaskSettings(BaseModel, frozen=True, extra="forbid"):
    """In a recipe, a name alone will do."""

    name: str
    format: str | None = None  # one of the talk's tasks; by default the one of this name, if any
    dataset: str | None = None  # a name for `datasets`, in place of local files
    subset: str | None = None
    # For a task in no format of the talk's:
    input: str | None = None  # the column
    target: str | None = None
    prefix: str | None = None  # stands before each input
    metric: str | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        return {"name": value} if isinstance(value, str) else value

    @field_validator("format", "metric")
    @classmethod
    def _known(cls, value: str | None, field: Any) -> str | None:
        known = FORMATS if field.field_name == "format" else _METRICS
        if value is not None and value not in known:
            raise ValueError(f"use one of {', '.join(known)}")
        return value


@dataclass(frozen=True)
class Task:
    settings: TaskSettings
    format: Format
    rows: Callable[[str], Iterable[Row]]  # of `train`, `dev` or `test`
    is_talks: bool  # whether the format is one of the talk's

    @property
    def name(self) -> str:
        return self.settings.name

    def read(self, split: str) -> Iterator[Pair]:
        for number, row in enumerate(self.rows(split), 1):
            try:
                pair = self.format.convert(row)
            except (KeyError, IndexError, TypeError, ValueError, AttributeError, OverflowError) as error:
                problem = f"it lacks the field {error}" if isinstance(error, KeyError) else error
                raise InputError(f"{self.name}, row {number} of {split}: {problem}.") from error
            yield replace(pair, input=" ".join(f"{self.settings.prefix or ''} {pair.input}".split()))

    def training_pairs(self) -> Iterator[tuple[str, str]]:
        for pair in self.read("train"):
            if pair.holds:
                yield from (
                    (pair.input, target) for target in pair.targets[: None if self.format.every_target else 1]
                )

    def fingerprint(self) -> str:
        """Of the rows of every split."""
        digest = hashlib.sha256()
        for split in _SPLITS:
            for pair in self.read(split):
                digest.update(json.dumps([split, vars(pair)]).encode())
        return digest.hexdigest()[:16]

    def sample(self, split: str, count: int | None) -> list[Pair]:
        """The same `count` rows, or whole questions, each time."""
        pairs = list(self.read(split))
        units = [pair.question or str(index) for index, pair in enumerate(pairs)]
        distinct = list(dict.fromkeys(units))
        chosen = set(Random(0).sample(distinct, min(count or len(distinct), len(distinct))))
        return [pair for pair, unit in zip(pairs, units, strict=True) if unit in chosen]


def find_tasks(wanted: Sequence[TaskSettings], data: Path | None) -> list[Task]:
    """The tasks `wanted`, where a benchmark's name stands for its tasks, or else all that `data` holds.

    `data` is a folder of tasks, one task's folder or one file. Without it, tasks come from `datasets`.
    """
    wanted = [
        member
        for own in wanted
        for member in (
            [TaskSettings(name=name) for name in BENCHMARKS[own.name]] if own.name in BENCHMARKS else [own]
        )
    ]
    if len({own.name for own in wanted}) < len(wanted):
        raise InputError("A task is named twice. Name each once.")
    if data is None:
        if not wanted:
            raise InputError("There are no tasks. Give --data, or name some with --task.")
        return [_from_datasets(own) for own in wanted]
    if not data.exists():
        raise InputError(f"{data} does not exist. Give a folder of tasks, or one file.")
    if data.is_file() or _has_splits(data):
        if len(wanted) > 1:
            raise InputError(
                f"{data} is one task, but {len(wanted)} are named. Give the folder that holds them all."
            )
        return [_from_files(wanted[0] if wanted else TaskSettings(name=data.resolve().stem), data, None)]

    folders = {path.name: path for path in sorted(data.iterdir()) if _has_splits(path)}
    corpus = read_corpus(data) if not folders or (data / "manifest.json").exists() else {}
    names = [*folders, *(name for name in corpus if name not in folders)]
    wanted = wanted or [
        TaskSettings(name=name) for name in sorted(names, key=lambda name: name not in FORMATS)
    ]
    if missing := [own.name for own in wanted if not own.dataset and own.name not in names]:
        raise InputError(f"{data} lacks {', '.join(missing)}. Check the names, or add those tasks.")
    return [
        _from_datasets(own) if own.dataset else _from_files(own, folders.get(own.name), corpus.get(own.name))
        for own in wanted
    ]


def told_apart(tasks: Sequence[Task]) -> list[Task]:
    """In a mixture, a task with no prefix of its own is known by its name."""
    return [
        replace(task, settings=task.settings.model_copy(update={"prefix": f"{task.name}:"}))
        if len(tasks) > 1 and not task.is_talks and task.settings.prefix is None
        else task
        for task in tasks
    ]


def _has_splits(folder: Path) -> bool:
    return any(split_file(folder, split) for split in _SPLITS)


def _talks_format(settings: TaskSettings) -> Format | None:
    own_columns = settings.input or settings.target or settings.metric
    return FORMATS.get(settings.format or ("" if own_columns else settings.name))


def _from_datasets(settings: TaskSettings) -> Task:
    known = _talks_format(settings)
    source = (settings.dataset, settings.subset) if settings.dataset else known and known.source
    if not source:
        raise InputError(
            f"{settings.name} is not one of the talk's tasks. Give --data, or a `dataset` for it."
        )
    rows = partial(dataset_rows, *source, known is None or known.public_test)
    return Task(settings, known or _own_format(settings), rows, known is not None)


def _from_files(settings: TaskSettings, path: Path | None, entry: CorpusTask | None) -> Task:
    def rows(split: str) -> Iterable[Row]:
        if path is None:
            return item_rows(entry.read(split) if entry else [])
        if path.is_file():  # All its rows are trained on, or scored, so none is fit to choose a checkpoint.
            return [] if split == "dev" else file_rows(path)
        return file_rows(file) if (file := split_file(path, split)) else []

    if known := _talks_format(settings):
        first = next((row for split in ("test", "train", "dev") for row in rows(split)), {})
        columns = set(map(plain_name, first))
        if "input" not in columns and columns != {"text", "label"}:  # WSC's own fields include those two.
            return Task(settings, known, rows, True)
        if known.pattern:  # The others' CrossFit text has lost some of their fields.
            return Task(settings, replace(known, convert=partial(_from_text, known, settings)), rows, True)
    if entry and not settings.metric:  # Stated, so that a stored score knows its metric.
        settings = settings.model_copy(update={"metric": entry.metric})
    return Task(settings, _own_format(settings), rows, False)


def _from_text(known: Format, settings: TaskSettings, row: Row) -> Pair:
    pair = _own_pair(settings, row)
    if not (match := re.fullmatch(known.pattern or "", pair.input, re.DOTALL)):
        raise ValueError(
            "its input is not in CrossFit's form for this task. Rename the task to take it as it is"
        )
    return known.convert(match.groupdict() | {"label": pair.targets[0], "answers": list(pair.targets)})


def _own_format(settings: TaskSettings) -> Format:
    if (metric := settings.metric or "exact") not in _METRICS:
        raise InputError(f"{settings.name}: there is no metric {metric}. Use one of {', '.join(_METRICS)}.")
    return Format(partial(_own_pair, settings), [_METRICS[metric]])


def _own_pair(settings: TaskSettings, row: Row) -> Pair:
    columns = {plain_name(column): value for column, value in row.items()}

    def cell(named: str | None, usual: Sequence[str]) -> Any:
        for name in [plain_name(named)] if named else usual:
            if name in columns:
                return columns[name]
        raise ValueError(f"it has no column {named or usual[0]}, only {', '.join(row)}")

    text, target = as_text(cell(settings.input, _INPUTS)), cell(settings.target, _TARGETS)
    targets = tuple(
        filter(None, (as_text(own).strip() for own in (target if isinstance(target, list) else [target])))
    )
    if not text.strip() or not targets:
        raise ValueError("its input or its target is empty. Fill it in, or delete the row")
    return Pair(text, targets)

"""A folder of tasks, and optionally a `manifest.json` that describes them.

A task is `TASK/{train,dev,test}.EXT`, or CrossFit's and MetaICL's `TASK/TASK_K_SEED_{train,dev,test}.EXT`.
In a folder that has neither, each file is a task.
"""

import glob
import re
from dataclasses import dataclass
from pathlib import Path
from random import Random

from pydantic import BaseModel, TypeAdapter, ValidationError

from prompttrans.data.crossfit import crossfit_tasks
from prompttrans.data.task_files import LINE_FORMATS, TABLE_FORMATS, Item, read_items
from prompttrans.errors import InputError

__all__ = ["CorpusTask", "Item", "read_corpus"]

_FORMATS = LINE_FORMATS + TABLE_FORMATS


class _Entry(BaseModel):
    name: str
    kind: str = ""
    family: str = ""
    metric: str = ""


@dataclass(frozen=True)
class CorpusTask:
    folder: Path  # or the task's one file
    is_classification: bool
    family: str  # Tasks of one family share source text.
    metric: str

    @property
    def name(self) -> str:
        return _name(self.folder)

    @property
    def is_seeded(self) -> bool:
        """Whether it has the files that CrossFit's or MetaICL's scripts build."""
        return bool(_seeded_files(self.folder, "train"))

    def read(self, split: str) -> list[Item]:
        """The rows of `train`, `dev` or `test`; none if the task lacks that split."""
        return _read_split(self.folder, split)


def read_corpus(folder: Path) -> dict[str, CorpusTask]:
    children = [path for path in sorted(folder.glob("*")) if not path.name.startswith((".", "~$"))]
    paths = [path for path in children if _plain_files(path, "train") or _seeded_files(path, "train")]
    paths = paths or [path for path in children if path.is_file() and path.suffix.lower() in _FORMATS]
    if not paths:
        raise InputError(
            f"{folder} holds no tasks. Each needs a folder with a train.tsv of input<TAB>output lines, "
            f"or is one file: {', '.join(_FORMATS)}."
        )
    manifest = folder / "manifest.json"
    try:
        text = manifest.read_text("utf-8-sig") if manifest.exists() else "[]"
        entries = {entry.name: entry for entry in TypeAdapter(list[_Entry]).validate_json(text)}
    except (ValidationError, UnicodeDecodeError) as error:
        raise InputError(f"{manifest} should be a list of objects with a `name` each. {error}") from error

    tasks: dict[str, CorpusTask] = {}
    for path in paths:
        if (name := _name(path)) in tasks:
            raise InputError(f"{tasks[name].folder} and {path} are both the task {name}. Keep one.")
        entry = entries.get(name, _Entry(name=name))
        # A user's own task may share a name with one of CrossFit's, so only its layout gets its metrics.
        known = crossfit_tasks().get(name, {}) if _seeded_files(path, "train") else {}
        if entry.kind:
            classification = entry.kind == "classification"
        else:
            classification = known.get("metric") == "Classification-F1" or _outputs_recur(path)
        metric = entry.metric or known.get("metric", "Classification-F1" if classification else "EM")
        tasks[name] = CorpusTask(path, classification, entry.family or known.get("family", name), metric)
    return tasks


def _name(path: Path) -> str:
    return path.stem if path.is_file() else path.name


def _plain_files(folder: Path, split: str) -> list[Path]:
    """At most one: a copy in another format is no more data."""
    return [path for suffix in _FORMATS if (path := folder / f"{split}{suffix}").is_file()][:1]


def _seeded_files(folder: Path, split: str) -> list[Path]:
    pattern = re.compile(rf".*_\d+_\d+_{split}\.(tsv|jsonl)")
    return sorted(p for p in folder.glob(f"{glob.escape(folder.name)}_*") if pattern.fullmatch(p.name))


def _outputs_recur(path: Path) -> bool:
    outputs = [
        item.outputs[0] for item in (read_items(path) if path.is_file() else _read_split(path, "train"))
    ]
    return 1 < len(set(outputs)) <= len(outputs) / 4


def _read_split(path: Path, split: str) -> list[Item]:
    if path.is_file():
        return _share_of(read_items(path), split)
    if plain := _plain_files(path, split):
        return read_items(plain[0])
    # The seeds sample one source, so a row can recur among them.
    return list(dict.fromkeys(item for file in _seeded_files(path, split) for item in read_items(file)))


def _share_of(items: list[Item], split: str) -> list[Item]:
    """A seeded half of the distinct inputs for `train`, and a quarter each for `dev` and `test`."""
    distinct = list({item.input: item for item in items}.values())
    Random(0).shuffle(distinct)
    return {"train": distinct[::2], "dev": distinct[1::4], "test": distinct[3::4]}[split]

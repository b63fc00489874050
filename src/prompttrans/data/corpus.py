"""A folder of tasks: `TASK/{train,dev,test}.tsv`, and optionally a `manifest.json` that describes them."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, TypeAdapter, ValidationError

from prompttrans.errors import InputError


@dataclass(frozen=True)
class Item:
    input: str
    outputs: tuple[str, ...]  # all are right

    @property
    def pair(self) -> tuple[str, str]:
        return self.input, self.outputs[0]


class _Entry(BaseModel):
    name: str
    kind: str = ""
    family: str = ""
    metric: str = ""


@dataclass(frozen=True)
class CorpusTask:
    folder: Path
    is_classification: bool
    family: str  # Tasks of one family share source text.
    metric: str

    @property
    def name(self) -> str:
        return self.folder.name

    def read(self, split: str) -> list[Item]:
        """The rows of `train`, `dev` or `test`; none if the task lacks that split."""
        return _read_split(self.folder / f"{split}.tsv")


def read_corpus(folder: Path) -> dict[str, CorpusTask]:
    folders = sorted(path.parent for path in folder.glob("*/train.tsv"))
    if not folders:
        raise InputError(
            f"{folder} holds no tasks. Each needs a folder with a train.tsv of input<TAB>output lines."
        )
    manifest = folder / "manifest.json"
    try:
        listed = TypeAdapter(list[_Entry]).validate_json(manifest.read_bytes() if manifest.exists() else "[]")
    except ValidationError as error:
        raise InputError(f"{manifest} should be a list of objects with a `name` each. {error}") from error
    entries = {entry.name: entry for entry in listed}

    tasks = {}
    for path in folders:
        entry = entries.get(path.name, _Entry(name=path.name))
        classification = entry.kind == "classification" if entry.kind else _outputs_recur(path / "train.tsv")
        metric = entry.metric or ("Classification-F1" if classification else "EM")
        tasks[path.name] = CorpusTask(path, classification, entry.family or path.name, metric)
    return tasks


def _outputs_recur(path: Path) -> bool:
    outputs = [item.outputs[0] for item in _read_split(path)]
    return 1 < len(set(outputs)) <= len(outputs) / 4


def _read_split(path: Path) -> list[Item]:
    try:
        lines = path.read_text("utf-8-sig").split("\n") if path.exists() else []
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 ({error}). Save it as UTF-8.") from error
    items = []
    for number, line in enumerate(lines, 1):
        text, *outputs = line.split("\t")
        if text.strip() and outputs and outputs[0].strip():
            items.append(Item(text, tuple(filter(str.strip, outputs))))
        elif line.strip():
            raise InputError(f"{path}, line {number}: expected an input, a tab and an output.")
    return items

"""A task's rows, from a file or from `datasets`."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from prompttrans.data.t5.formats import Row
from prompttrans.data.task_files import LINE_FORMATS, TABLE_FORMATS, Item, read_items
from prompttrans.errors import InputError
from prompttrans.tables import open_table

_MOST_HELD_OUT = 2000
_HIDDEN = -1  # stands in `datasets` for a label that is not published


def split_file(folder: Path, split: str) -> Path | None:
    names = ("dev", "validation") if split == "dev" else (split,)
    paths = (folder / f"{name}{suffix}" for name in names for suffix in LINE_FORMATS + TABLE_FORMATS)
    return next((path for path in paths if path.is_file()), None)


def item_rows(items: Iterable[Item]) -> Iterator[Row]:
    return ({"input": item.input, "targets": list(item.outputs)} for item in items)


def file_rows(path: Path) -> Iterator[Row]:
    """A TSV file is `input<TAB>target` lines with no quoting. Any other names its columns."""
    if path.suffix.lower() == ".tsv":
        items = read_items(path)
        has_header = items and [cell.strip().lower() for cell in items[0].pair] == ["input", "target"]
        yield from item_rows(items[1:] if has_header else items)
        return
    with open_table(path) as table:
        yield from table.rows()


def dataset_rows(name: str, subset: str | None, public_test: bool, split: str) -> Iterator[Row]:
    """No row both chooses a checkpoint and scores it.

    Where the test split is hidden, the validation split is scored. Where that leaves no `dev`, the last tenth
    of the training rows serves, up to 2,000.
    """
    from datasets import load_dataset

    try:
        splits = load_dataset(name, subset)
    except Exception as error:  # It lets the errors of its HTTP and file libraries through.
        raise InputError(
            f"Cannot load the data set {name} ({error}). Check its name, or give --data."
        ) from error
    validation = [own for own in splits if own.startswith("validation")]
    answered = public_test and any(row.get("label") != _HIDDEN for row in splits.get("test", ()))
    tested = ["test"] if answered else validation
    held_out = (
        0 if validation and tested != validation else min(len(splits.get("train", ())) // 10, _MOST_HELD_OUT)
    )
    if split == "test" or (split == "dev" and not held_out):
        for own in tested if split == "test" else [own for own in validation if own not in tested]:
            part = own.partition("_")[2]
            yield from ({**row, "part": part} if part else row for row in splits[own])
    elif train := splits.get("train"):
        cut = len(train) - held_out
        yield from train.select(range(cut) if split == "train" else range(cut, len(train)))

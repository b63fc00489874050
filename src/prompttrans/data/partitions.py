"""Which tasks a method may train on, and which it is scored on."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, ValidationError

from prompttrans.data.corpus import CorpusTask
from prompttrans.data.crossfit import PARTITIONS, crossfit_tasks
from prompttrans.errors import InputError

Corpus = Mapping[str, CorpusTask]


@dataclass(frozen=True)
class Partition:
    name: str
    train: list[CorpusTask]
    test: list[CorpusTask]
    missing_train: list[str]  # listed, but not in the corpus
    missing_test: list[str]

    def gaps(self) -> list[str]:
        """A sentence for each side that lacks tasks."""
        return [
            f"The data lack these {side} tasks of {self.name}: {', '.join(missing)}."
            for side, missing in (("training", self.missing_train), ("test", self.missing_test))
            if missing
        ]


class _Lists(BaseModel):
    train: list[str]
    dev: list[str] = []
    test: list[str]


def choose_partition(name: str, corpus: Corpus, family_clean: bool = False) -> Partition:
    """`name` is one of the paper's, `held-out`, `auto`, or a JSON file in CrossFit's format.

    `family_clean` drops the training tasks that share source text with a test task.
    """
    if name == "auto":
        crossfit = _crossfit_lists("cls-to-cls")
        fits = corpus.keys() >= set(crossfit.test) and corpus.keys() & set(crossfit.train)
        name = "cls-to-cls" if fits else "held-out"
    if name in PARTITIONS:
        lists = _crossfit_lists(name)
    elif name == "held-out":
        lists = _held_out_lists(corpus)
    else:
        name, lists = Path(name).stem, _read_lists(Path(name))

    train, test = set(lists.train), {*lists.dev, *lists.test}
    if shared := sorted(train & test):
        raise InputError(
            f"The partition {name} both trains on and scores {', '.join(shared)}. Keep one side."
        )
    tested = [corpus[task] for task in sorted(test & corpus.keys())]
    barred = {task.family for task in tested if family_clean}
    trained = [corpus[task] for task in sorted(train & corpus.keys()) if corpus[task].family not in barred]
    if not (trained and tested):
        raise InputError(
            f"The data leave the partition {name} with no {'training' if tested else 'test'} task. "
            "Add its tasks, or use the partition held-out."
        )
    return Partition(name, trained, tested, sorted(train - corpus.keys()), sorted(test - corpus.keys()))


def _crossfit_lists(name: str) -> _Lists:
    train, test = (
        [task for task, facts in crossfit_tasks().items() if facts.get(name) == side]
        for side in ("train", "test")
    )
    return _Lists(train=train, test=test)


def _held_out_lists(corpus: Corpus) -> _Lists:
    """A quarter of the families, picked by hash, are for testing."""
    families = sorted({t.family for t in corpus.values()}, key=lambda f: hashlib.sha1(f.encode()).digest())
    if len(families) < 2:
        raise InputError("The data hold one task, or one family. Add another, to have one on each side.")
    tested = set(families[::4])
    return _Lists(
        train=[name for name, task in corpus.items() if task.family not in tested],
        test=[name for name, task in corpus.items() if task.family in tested],
    )


def _read_lists(path: Path) -> _Lists:
    try:
        return _Lists.model_validate_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise InputError(
            f"There is no partition {path}. Give a JSON file, {', '.join(PARTITIONS)}, held-out or auto."
        ) from error
    except (ValidationError, UnicodeDecodeError) as error:
        raise InputError(
            f'{path} should be a UTF-8 JSON object with the lists "train" and "test".'
        ) from error

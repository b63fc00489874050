"""A recipe and a corpus, checked and spelt out as the runs to make. Nothing here loads a model."""

import hashlib
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from random import Random
from typing import Any

from prompttrans.data.corpus import read_corpus
from prompttrans.data.metrics import find_metric
from prompttrans.data.partitions import Partition, choose_partition
from prompttrans.data.trials import TaskPool, Trial
from prompttrans.errors import InputError
from prompttrans.experiments.paper.method import Method, find_method
from prompttrans.experiments.paper.recipe import BASELINE, Options, ReproduceRecipe, Setting
from prompttrans.training.recipe import check_settings


@dataclass(frozen=True, eq=False)
class Column:
    """A setting with its data."""

    setting: Setting
    partition: Partition
    train: list[TaskPool]
    test: list[TaskPool]
    steps: int

    @property
    def name(self) -> str:
        return f"{self.partition.name}.{self.setting.shots}-shot"

    @property
    def sampling(self) -> dict[str, Any]:
        sizes = self.setting.model_dump(include={"shots", "support_sets", "queries"})
        return sizes | {"test_data": " ".join(pool.digest for pool in self.test)}


@dataclass(frozen=True, eq=False)
class Run:
    """One method, prepared once."""

    name: str
    column: Column
    row: str
    variant: Options
    method_name: str
    method: Method
    identity: dict[str, Any]  # all that the prepared method depends on

    def scorings(self) -> list["Scoring"]:
        setting = self.column.setting
        scorings = [Scoring(self, setting.shots)]
        if self.method.meta_trained and not self.variant:
            scorings += [Scoring(self, setting.shots, permuted=True)] * setting.permute
            scorings += [Scoring(self, size) for size in sorted(set(setting.support_sizes) - {setting.shots})]
        return scorings


@dataclass(frozen=True)
class Scoring:
    run: Run
    shots: int
    permuted: bool = False

    @property
    def name(self) -> str:
        resized = self.shots != self.run.column.setting.shots
        return self.run.name + f".given-{self.shots}" * resized + ".permuted" * self.permuted

    @property
    def identity(self) -> dict[str, Any]:
        return self.run.identity | self.run.column.sampling

    def trials(self, pool: TaskPool, seed: int) -> list[Trial]:
        setting, rng = self.run.column.setting, Random(f"{pool.task.name} permuted {seed}")
        trials = pool.trials(self.shots, setting.support_sets, setting.queries, seed)
        return [trial.permuted(rng) for trial in trials] if self.permuted else trials


def plan_runs(recipe: ReproduceRecipe, data: Path) -> list[Run]:
    corpus, pool_of = read_corpus(data), cache(TaskPool)
    columns: list[Column] = []
    for setting in recipe.settings:
        partition = choose_partition(setting.partition, corpus, recipe.family_clean)
        train, test = (list(map(pool_of, side)) for side in (partition.train, partition.test))
        most = max([setting.shots, *setting.support_sizes])
        for pool in train:
            pool.require(1 if recipe.allow_small_tasks else setting.shots, 1)
        for pool in test:
            pool.require(1 if recipe.allow_small_tasks else most, setting.queries)
            find_metric(pool.task.metric)
        steps = math.ceil(setting.epochs * len(train) / recipe.training.batch)
        column = Column(setting, partition, train, test, steps)
        if column.name in (other.name for other in columns):
            raise InputError(f"The recipe has the setting {column.name} twice. Keep one.")
        if setting.variants and BASELINE not in recipe.methods:
            raise InputError(f"Variants change the row {BASELINE}, which the recipe lacks. Add it.")
        columns.append(column)
    return [run for column in columns for run in _runs(recipe, column, columns)]


def _runs(recipe: ReproduceRecipe, column: Column, columns: Sequence[Column]) -> Iterator[Run]:
    rows: list[tuple[str, Options]] = [(row, {}) for row in recipe.methods]
    for row, variant in rows + [(BASELINE, variant) for variant in column.setting.variants if variant]:
        options = {"backbone": recipe.backbone} | recipe.methods[row] | variant
        method_name = str(options.pop("method", row))
        kind, source = find_method(method_name)
        method = check_settings(options, kind, f"A variant of {row}" if variant else f"methods.{row}")
        if unknown := set(method.partitions) - {other.partition.name for other in columns}:
            raise InputError(f"methods.{row} names partitions that no setting has: {sorted(unknown)}.")
        if method.partitions and column.partition.name not in method.partitions:
            continue
        # Without defaults, so that an option added by a later release does not orphan older runs.
        identity = {"method": source or method_name}
        identity |= method.model_dump(exclude={"partitions"}, exclude_defaults=True)
        if Path(method.backbone).is_dir():  # Unlike a published name, a folder may be trained again.
            identity["backbone_weights"] = _sample_weights(Path(method.backbone))
        identity |= recipe.model_dump(include={"lengths", "precision", "seed"}, exclude_defaults=True)
        training = recipe.training.model_dump(exclude={"checkpoint_every"}, exclude_defaults=True)
        learning: Options = {"weight_decay": recipe.training.weight_decay}
        # Two of the paper's partitions share their test tasks, on which an untrained method runs only once.
        home = next(other for other in columns if other.sampling == column.sampling)
        if method.meta_trained:
            home, train_data = column, " ".join(pool.digest for pool in column.train)
            learning = {"training": training | {"steps": column.steps}, "train_data": train_data}
        changes = [re.sub(r"[^\w.=-]", "_", f"{key}={value}") for key, value in variant.items()]
        name = ".".join([row, *changes, home.name])
        yield Run(name, column, row, variant, Path(method_name).stem, method, identity | learning)


def _sample_weights(folder: Path) -> str:
    """A digest of 256 places in each file of weights, for a model of any kind and size."""
    digest = hashlib.sha256()
    try:
        for path in sorted([*folder.glob("*.safetensors"), *folder.glob("*.bin")]):
            with path.open("rb") as file:
                for place in range(256):
                    file.seek(path.stat().st_size * place // 256)
                    digest.update(file.read(1024))
    except OSError as error:
        raise InputError(f"Cannot read {error.filename} ({error.strerror}).") from error
    return digest.hexdigest()[:16]

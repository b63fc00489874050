"""The PromptTrans paper's sampling: support sets from a task's `train` rows, and queries from its `dev`."""

import hashlib
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle, islice
from random import Random
from typing import Self

from prompttrans.data.corpus import CorpusTask, Item
from prompttrans.data.episodes import Pair
from prompttrans.errors import InputError


@dataclass(frozen=True)
class Trial:
    support: list[Pair]
    queries: list[Item]  # never in the support

    def permuted(self, rng: Random) -> Self:
        """With the support's outputs shuffled among its inputs."""
        inputs, outputs = zip(*self.support, strict=True)
        return replace(self, support=list(zip(inputs, rng.sample(outputs, len(outputs)), strict=True)))


class TaskPool:
    """Shots count in all, not by class, and are not balanced: a label may be absent from a support set."""

    def __init__(self, task: CorpusTask):
        self.task = task
        self.examples = list({item.input: item for item in task.read("train")}.values())
        self.queries = task.read("dev")
        if not self.queries:
            Random(0).shuffle(self.examples)
            self.examples, self.queries = self.examples[::2], self.examples[1::2]

    @cached_property
    def digest(self) -> str:
        content = self.task.name, self.task.metric, self.task.is_classification, self.examples, self.queries
        return hashlib.sha256(ascii(content).encode()).hexdigest()[:16]

    def require(self, shots: int, queries: int) -> None:
        """Refuse now what a draw could not give later. Pooled seeds can put one row in both splits."""
        inputs = {item.input for item in self.examples}
        usable = len(inputs) - min(queries, len(inputs & {item.input for item in self.queries}))
        if usable < shots or not self.queries:
            raise InputError(
                f"{self.task.folder} has {usable} rows for support sets and {len(self.queries)} for queries, "
                f"and needs {shots} and 1. Add rows, or lower the recipe's shots."
            )

    def episode(self, rng: Random, shots: int) -> Trial:
        return self._around([rng.choice(self.queries)], rng, shots)

    def trials(self, shots: int, support_sets: int, queries: int, seed: int) -> list[Trial]:
        """No query recurs until all have been asked. Fewer shots give the same trials, cut short."""
        rng = Random(f"{self.task.name} {seed}")
        remaining = cycle(rng.sample(self.queries, len(self.queries)))
        count = min(queries, len(self.queries))
        return [self._around(list(islice(remaining, count)), rng, shots) for _ in range(support_sets)]

    def _around(self, queries: list[Item], rng: Random, shots: int) -> Trial:
        asked = {item.input for item in queries}
        shuffled = rng.sample(self.examples, len(self.examples))
        return Trial(
            list(islice((item.pair for item in shuffled if item.input not in asked), shots)), queries
        )

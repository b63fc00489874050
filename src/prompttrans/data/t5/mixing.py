"""Drawing a batch from tasks and unlabelled text together."""

import hashlib
import logging
from array import array
from collections.abc import Sequence
from itertools import accumulate, islice
from random import Random

import numpy as np
from pydantic import BaseModel, NonNegativeInt, PositiveFloat, PositiveInt

from prompttrans.data.t5.objectives import Objective
from prompttrans.data.t5.tasks import Task
from prompttrans.data.t5.tokens import TokenFile
from prompttrans.errors import InputError
from prompttrans.t5.batch import Example
from prompttrans.t5.text_model import Decoding, encode_texts
from prompttrans.t5.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

_TWINS = {"glue-rte", "superglue-rte"}
_CHUNK_ROWS = 4096


class Mixing(BaseModel, frozen=True, extra="forbid"):
    """By default, in proportion to the number of examples."""

    equal: bool = False
    limit: PositiveInt | None = None  # K: no source counts for more examples than this
    temperature: PositiveFloat = 1.0
    text_examples: NonNegativeInt | None = None  # what the text counts for, whatever its size and the limit

    def weights(self, tasks: dict[str, int], text: int = 0) -> list[float]:
        """For each task, given its number of examples, and last for the text.

        >>> Mixing(limit=100, temperature=2).weights({"small": 25, "large": 900}, text=10**6)
        [0.5, 1.0, 1.0]
        """
        sizes = [min(size, self.limit or size) for size in (*tasks.values(), text)]
        if text and self.text_examples is not None:
            sizes[-1] = self.text_examples
        weights = [
            float(size > 0) if self.equal else (size / max(sizes)) ** (1 / self.temperature) for size in sizes
        ]
        halved = _TWINS if tasks.keys() >= _TWINS else set()  # They are the same rows.
        return [
            weight / 2 if name in halved else weight
            for name, weight in zip([*tasks, ""], weights, strict=True)
        ]


class TaskExamples:
    """A task's training rows as ids, at four bytes a token."""

    def __init__(self, task: Task, tokenizer: Tokenizer, lengths: Decoding, escaped: bool):
        self.name, ids, ends, cut = task.name, array("i"), array("q", [0]), 0
        pairs, limits = task.training_pairs(), (lengths.input_tokens, lengths.output_tokens)
        while chunk := list(islice(pairs, _CHUNK_ROWS)):
            sides = (
                encode_texts(tokenizer, texts, limit, escaped)
                for texts, limit in zip(zip(*chunk, strict=True), limits, strict=True)
            )
            for example in zip(*sides, strict=True):
                cut += any(len(side) == limit for side, limit in zip(example, limits, strict=True))
                for side in example:
                    ids.extend(side)
                    ends.append(len(ids))
        if not ids:
            raise InputError(f"{task.name} has no training rows. Add a train file.")
        self._ids, self._ends = np.asarray(ids), ends
        self.fingerprint = hashlib.sha256(ids).hexdigest()[:16]
        if cut:
            logger.info(
                "%s: %d of %d training rows reach input_tokens or output_tokens, and end there.",
                self.name,
                cut,
                len(self),
            )

    def __len__(self) -> int:
        return len(self._ends) // 2

    def __getitem__(self, index: int) -> Example:
        start, middle, stop = self._ends[2 * index : 2 * index + 3]
        return self._ids[start:middle], self._ids[middle:stop]


class TextExamples:
    def __init__(self, tokens: TokenFile, objective: Objective, input_tokens: int, tokenizer: Tokenizer):
        self.tokens, self.objective, self.tokenizer = tokens, objective, tokenizer
        self.input_tokens, self.length = input_tokens, objective.raw_length(input_tokens)

    def __len__(self) -> int:
        return max(1, self.tokens.size // self.length)

    def draw(self, rows: int, rng: np.random.Generator) -> list[Example]:
        tokens, real = self.tokens.draw(rows, self.length, self.objective.joins_documents, rng)
        return self.objective.corrupt(tokens, real, self.tokenizer.sentinels, self.tokenizer.size, rng)


class Mixture:
    def __init__(self, tasks: Sequence[TaskExamples], text: TextExamples | None, mixing: Mixing):
        self.tasks, self.text = tasks, text
        weights = mixing.weights({task.name: len(task) for task in tasks}, len(text) if text else 0)
        self._cumulative = list(accumulate(weights))

    def draw(self, budget: int, rng: Random) -> list[Example]:
        """A source is drawn for each example, until the inputs or the targets fill `budget` tokens.

        Draws are independent, so a step's batch depends on nothing before it, and resuming needs no position.
        """
        examples, passages, inputs, targets = [], 0, 0, 0
        while max(inputs, targets) < budget:
            (task,) = rng.choices([*self.tasks, None], cum_weights=self._cumulative)
            if task:
                examples.append(example := task[rng.randrange(len(task))])
                inputs, targets = inputs + len(example[0]), targets + len(example[1])
            elif self.text:
                passages, inputs = passages + 1, inputs + self.text.input_tokens
        if self.text and passages:
            examples += self.text.draw(passages, np.random.default_rng(rng.getrandbits(64)))
        return examples

"""The talk's seven ways to make inputs and targets from plain text, on whole arrays of rows."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from prompttrans.errors import InputError
from prompttrans.t5.batch import Example
from prompttrans.t5.config import EOS, UNKNOWN

Tokens = NDArray[np.int64]  # [rows, length]
Marks = NDArray[np.bool_]

_RANDOM_SHARE = 0.1  # of BERT's marked tokens


class Objective(BaseModel, frozen=True, extra="forbid"):
    name: Literal[
        "prefix-lm", "bert", "mass", "deshuffle", "replace-spans", "drop-tokens", "random-spans"
    ] = "random-spans"
    rate: float = Field(default=0.15, gt=0, lt=1)  # the share of tokens that is corrupted
    span: float = Field(default=3.0, ge=1, allow_inf_nan=False)  # the mean length of random spans

    @property
    def joins_documents(self) -> bool:
        return self.name not in ("prefix-lm", "deshuffle")

    def noise(self, length: int) -> tuple[int, int]:
        """Random spans' noise tokens and spans in a text of `length` tokens.

        >>> Objective().noise(568)
        (85, 28)
        """
        tokens = min(max(round(length * self.rate), 1), length - 1)
        return tokens, max(1, round(tokens / self.span))

    def raw_length(self, input_tokens: int) -> int:
        """The longest text whose inputs, with their EOS, fit `input_tokens`.

        >>> Objective().raw_length(512), Objective(name="bert").raw_length(512)
        (568, 511)
        """

        def sides(length: int) -> tuple[int, int]:
            tokens, spans = self.noise(length)
            return length - tokens + spans + 1, tokens + spans + 1

        length = input_tokens - 1
        if self.name != "random-spans":
            return length
        while sides(length + 1)[0] <= input_tokens:
            length += 1
        return length - (self.rate == 0.5 and sides(length)[1] > input_tokens)

    def check(self, length: int, sentinels: int) -> None:
        """Refuse settings that cannot work on texts of `length` tokens."""
        if length < 2:
            raise InputError(f"{self.name} needs two tokens of text at least. Raise input_tokens.")
        needed = 1 if self.name in ("bert", "mass") else 0
        if self.name == "replace-spans":
            needed = max(1, round(length * self.rate * (1 - self.rate)))
        elif self.name == "random-spans":
            tokens, needed = self.noise(length)
            if needed > length - tokens:
                raise InputError(
                    f"{needed} spans cannot be kept apart by the {length - tokens} clean tokens of {length}. "
                    "Lower objective.rate, or raise objective.span."
                )
        if needed > sentinels:
            raise InputError(
                f"{self.name} needs {needed} sentinels for {length} tokens, but there are {sentinels}. "
                "Lower objective.rate or input_tokens, or train a vocabulary with more."
            )

    def corrupt(
        self, tokens: Tokens, real: Marks, sentinels: Sequence[int], vocabulary: int, rng: np.random.Generator
    ) -> list[Example]:
        """`real` marks the start of each row, which is all of it if the objective joins documents."""
        if self.name == "prefix-lm":
            before = np.arange(tokens.shape[1]) < rng.integers(1, real.sum(1).clip(2))[:, None]
            return _examples((tokens, before), (tokens, real & ~before))
        if self.name == "deshuffle":
            order = (rng.random(tokens.shape) + ~real).argsort(1)
            return _examples((np.take_along_axis(tokens, order, 1), real), (tokens, real))
        if self.name == "random-spans":
            return replace_spans(tokens, self._random_spans(len(tokens), tokens.shape[1], rng), sentinels)

        marks = rng.random(tokens.shape) < self.rate
        if self.name == "replace-spans":
            return replace_spans(tokens, marks, sentinels)
        if self.name == "drop-tokens":
            return _examples((tokens, ~marks), (tokens, marks))
        masked = np.where(marks, sentinels[0], tokens)
        if self.name == "bert":
            swapped = marks & (rng.random(tokens.shape) < _RANDOM_SHARE)
            masked[swapped] = rng.integers(UNKNOWN + 1, vocabulary, swapped.sum())
        return _examples((masked, real), (tokens, real))

    def _random_spans(self, rows: int, length: int, rng: np.random.Generator) -> Marks:
        tokens, spans = self.noise(length)

        def split(total: int) -> Tokens:
            cuts = rng.permuted(np.tile(np.arange(total - 1) < spans - 1, (rows, 1)), axis=1)
            return np.diff(cuts.nonzero()[1].reshape(rows, spans - 1) + 1, prepend=0, append=total)

        runs = np.stack([split(length - tokens), split(tokens)], -1)
        return np.tile([False, True], rows * spans).repeat(runs.flatten()).reshape(rows, length)


def replace_spans(tokens: Tokens, marks: Marks, sentinels: Sequence[int]) -> list[Example]:
    """Each marked run becomes a sentinel in the inputs, and each unmarked run one in the targets.

    A row that happens to hold more runs than there are sentinels ends where they run out.

    >>> replace_spans(np.arange(10, 16)[None], np.array([[1, 1, 0, 0, 1, 0]]) > 0, [999, 998])
    [(array([999,  12,  13, 998,  15,   1]), array([ 10,  11, 999,  14, 998,   1]))]
    """
    starts = np.diff(marks, prepend=~marks[:, :1])
    pair = (starts.cumsum(1) - 1) // 2  # The two kinds of run take turns.
    named, in_reach = np.take(sentinels, pair, mode="clip"), pair < len(sentinels)
    return _examples(*((np.where(own, named, tokens), (starts | ~own) & in_reach) for own in (marks, ~marks)))


def _examples(*sides: tuple[Tokens, Marks]) -> list[Example]:
    """Of the inputs and the targets, the tokens that are kept, and then EOS."""
    ragged = []
    for tokens, kept in sides:
        ends = np.ones((len(tokens), 1), dtype=bool)
        tokens, kept = np.hstack([tokens, ends * EOS]), np.hstack([kept, ends])
        ragged.append(np.split(tokens[kept], kept.sum(1).cumsum()[:-1]))
    return list(zip(*ragged, strict=True))

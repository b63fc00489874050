"""Packing training examples of mixed lengths into rows, in which each attends only to itself."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

Ids = Sequence[int] | NDArray[np.integer]
Example = tuple[Ids, Ids]  # inputs and targets, each ending in EOS

_ROUND_TO = 8  # oneDNN compiles a kernel for each width that it meets.


@dataclass(frozen=True)
class Rows:
    """
    >>> rows = Rows.of([[8, 7, 1], [2, 3, 4, 1]], [[0, 1]])
    >>> rows.segments.tolist(), rows.shifted().tolist()
    ([[1, 1, 1, 2, 2, 2, 2, 0]], [[0, 8, 7, 0, 2, 3, 4, 0]])
    """

    ids: Tensor  # [rows, width]
    segments: Tensor  # which of its row's sequences a token is in, from 1; 0 is padding

    @classmethod
    def of(
        cls, sequences: Sequence[Ids], members: Sequence[Sequence[int]], device: torch.device | None = None
    ) -> Self:
        """`members` lists each row's sequences."""
        width = max(sum(len(sequences[index]) for index in row) for row in members)
        ids, segments = np.zeros((2, len(members), width + -width % _ROUND_TO), dtype=np.int64)
        for row, indices in enumerate(members):
            stop = 0
            for segment, index in enumerate(indices, 1):
                start, stop = stop, stop + len(sequences[index])
                ids[row, start:stop], segments[row, start:stop] = sequences[index], segment
        return cls(torch.as_tensor(ids, device=device), torch.as_tensor(segments, device=device))

    @property
    def mask(self) -> Tensor:
        return self.segments > 0

    def shifted(self) -> Tensor:
        """What a decoder reads to predict `ids`: each sequence one place later, behind a zero."""
        ids = torch.zeros_like(self.ids)
        ids[:, 1:] = self.ids[:, :-1] * (self.segments[:, 1:] == self.segments[:, :-1])
        return ids

    def sees(self, keys: "Rows") -> Tensor:
        """[rows, queries, keys], true within an example."""
        return self.segments[:, :, None] == keys.segments[:, None, :]


def fill_rows(lengths: Sequence[int]) -> list[list[int]]:
    """Indices, in rows as wide as the longest sequence, since attention pays for the square of the width.

    >>> fill_rows([3, 8, 4, 5, 1])
    [[1], [3, 0], [2, 4]]
    """
    width = max(lengths) + -max(lengths) % _ROUND_TO
    rows: list[list[int]] = []
    room = np.full(len(lengths), width)
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        row = int((room >= lengths[index]).argmax())
        if row == len(rows):
            rows.append([])
        rows[row].append(index)
        room[row] -= lengths[index]
    return rows


@dataclass(frozen=True)
class Batch:
    inputs: Rows
    targets: Rows

    @classmethod
    def pack(cls, examples: Sequence[Example], device: torch.device | None = None) -> Self:
        inputs, targets = zip(*examples, strict=True)
        members = fill_rows([len(ids) for ids in inputs])
        return cls(Rows.of(inputs, members, device), Rows.of(targets, members, device))


@dataclass(frozen=True)
class JoinedBatch:
    """For a single stack, which reads the inputs and then the targets."""

    rows: Rows
    is_input: Tensor

    @classmethod
    def pack(cls, examples: Sequence[Example], device: torch.device | None = None) -> Self:
        joined = [np.concatenate(example) for example in examples]
        marks = [np.arange(len(inputs) + len(targets)) < len(inputs) for inputs, targets in examples]
        members = fill_rows([len(ids) for ids in joined])
        flags = Rows.of([mark.astype(np.int8) for mark in marks], members, device).ids
        return cls(Rows.of(joined, members, device), flags > 0)

    def prefix(self) -> Tensor:
        """The positions that have read no target: the inputs' and, as all is shifted, one more."""
        return self.is_input | self.is_input.roll(1, 1)

"""Leaving padding out of everything but attention, which alone needs to know the rows."""

from dataclasses import dataclass
from typing import Self

import torch.nn.functional as F
from torch import Tensor

_ROUND_TO = 16  # oneDNN compiles and keeps a kernel for each number of tokens that it meets.


@dataclass(frozen=True)
class Packing:
    """
    >>> import torch
    >>> packing = Packing.of(torch.tensor([[True, False], [True, True]]))
    >>> packed = packing.pack(torch.tensor([[[1], [0]], [[2], [3]]]))
    >>> packed[:3].tolist(), packing.unpack(packed).tolist()
    ([[1], [2], [3]], [[[1], [1]], [[2], [3]]])
    """

    sources: Tensor  # [tokens] where each packed token is in the flattened batch
    slots: Tensor  # [batch, length] the reverse. Padding repeats a real token, and must stay masked.

    @classmethod
    def of(cls, mask: Tensor) -> Self:
        real = mask.flatten().nonzero()[:, 0]
        slots = (mask.flatten().cumsum(0) - 1).clamp_min(0).view_as(mask)
        return cls(F.pad(real, (0, -len(real) % _ROUND_TO)), slots)

    def pack(self, x: Tensor) -> Tensor:
        return x.flatten(0, 1).index_select(0, self.sources)

    def unpack(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.slots.flatten()).unflatten(0, self.slots.shape)

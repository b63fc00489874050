"""The two attention patterns: how rows read a task's context.

`joint` encodes the context again with each row, as the paper does. `compiled` encodes it once: the head sees
itself, an example's block sees the head and itself, and a row sees all of them and itself. With deep prompts,
the head and the blocks all see each other.

A context is one task's, or has a task for each row or for each equal run of rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.fewshot.deep import DeepTranslator
from prompttrans.fewshot.layout import HEAD, Prefix
from prompttrans.t5.attention import KeysValues, mask_bias
from prompttrans.t5.config import PAD
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.runs import encode_in_runs

NO_BLOCK = -2  # what a row hides when it is not one of the examples
_PADDING = -3


class Gate(nn.Module):
    """A learned bias for each attention head on the context's keys, so that they do not swamp the row."""

    def __init__(self, heads: int, shut: bool = True):
        """Start `shut` if the backbone knows no such context, which untrained would only distract it."""
        super().__init__()
        self.head = nn.Parameter(torch.full((heads, 1, 1), -3.0 * shut))
        self.block = nn.Parameter(torch.full((heads, 1, 1), -2.0 * shut))
        self.crowding = nn.Parameter(torch.full((heads, 1, 1), 1.0 * shut))

    def forward(self, owners: Tensor) -> Tensor:
        blocks = (owners.amax(1, keepdim=True) + 1).clamp_min(1)
        return torch.where(owners == HEAD, self.head, self.block - self.crowding * blocks.log())


@dataclass(frozen=True)
class Prefixes:
    """Each is [tasks, length]. Padding goes on the left, so that each ends where its rows start."""

    ids: Tensor
    owners: Tensor
    positions: Tensor

    @classmethod
    def of(cls, prefixes: Sequence[Prefix], device: torch.device) -> Self:
        width = max(len(prefix.ids) for prefix in prefixes)

        def padded(rows: list[list[int]], fill: int) -> Tensor:
            return torch.tensor([[fill] * (width - len(row)) + row for row in rows], device=device)

        return cls(
            padded([prefix.ids for prefix in prefixes], PAD),
            padded([prefix.owners for prefix in prefixes], _PADDING),
            padded([prefix.positions for prefix in prefixes], 0),
        )


@dataclass(frozen=True)
class JointContext:
    embeddings: Tensor  # [tasks, length, d_model]
    owners: Tensor  # [tasks, length]

    @classmethod
    def merge(cls, contexts: Sequence[Self]) -> Self:
        """One context for each row, so that rows of different tasks share a pass."""
        return cls(
            _stack([c.embeddings for c in contexts], 0, 1), _stack_owners([c.owners for c in contexts])
        )

    def read(self, t5: T5, rows: Tensor, mask: Tensor, hidden: Tensor, fold: bool) -> tuple[Tensor, Memory]:
        """Encode `rows` [batch, length, d_model], each blind to the example that `hidden` [batch] names.

        Returns their states and the decoder's memory. `fold` suits a decoder that will take few steps.
        """
        mask = torch.cat([_visible(self.owners, hidden), mask], 1)
        context = _by_row(self.embeddings, len(rows)).expand(len(rows), -1, -1)
        states = t5.encode(torch.cat([context, rows], 1), mask)
        return states[:, -rows.shape[1] :], t5.remember(states, mask, fold)


@dataclass(frozen=True)
class CompiledContext:
    encoder: Sequence[KeysValues]  # self-attention, by layer
    decoder: Sequence[KeysValues]  # cross-attention, by layer
    encoder_gate: Tensor  # [heads, tasks, length]
    decoder_gate: Tensor
    positions: Tensor  # [tasks, length]
    owners: Tensor

    @classmethod
    def encode(
        cls,
        t5: T5,
        prefixes: Prefixes,
        embeddings: Tensor,
        encoder_gate: Gate,
        decoder_gate: Gate,
        deep: DeepTranslator | None = None,
    ) -> Self:
        owners, positions = prefixes.owners, prefixes.positions
        cache: list[KeysValues] = []
        if deep:
            states, cache = deep(t5, embeddings, owners != _PADDING)
        else:
            visible = (owners[:, None] == HEAD) | (owners[:, None] == owners[..., None])
            bias = t5.encoder.position_bias(positions, positions) + mask_bias(visible)
            states = t5.encoder(embeddings, bias.to(t5.dtype), cache=cache)
        return cls(cache, t5.project(states), encoder_gate(owners), decoder_gate(owners), positions, owners)

    @classmethod
    def merge(cls, contexts: Sequence[Self]) -> Self:
        return cls(
            stack_layers([c.encoder for c in contexts]),
            stack_layers([c.decoder for c in contexts]),
            _stack([c.encoder_gate for c in contexts], 1, 2),
            _stack([c.decoder_gate for c in contexts], 1, 2),
            _stack([c.positions for c in contexts], 0, 1),
            _stack_owners([c.owners for c in contexts]),
        )

    def read(self, t5: T5, rows: Tensor, mask: Tensor, hidden: Tensor, fold: bool) -> tuple[Tensor, Memory]:
        """As `JointContext.read`."""
        blind = mask_bias(torch.cat([_visible(self.owners, hidden), mask], 1))
        encoder_bias, decoder_bias = (
            (F.pad(_by_row(gate, len(rows), 1), (0, rows.shape[1])) + blind)[:, :, None]
            for gate in (self.encoder_gate, self.decoder_gate)
        )
        shared = self.owners.shape[1]

        def encode(run: slice, width: int) -> Tensor:
            positions = t5.positions(width)
            keys = torch.cat([self.positions, positions.expand(len(self.positions), -1)], 1)
            bias = _by_row(t5.encoder.position_bias(positions, keys).to(t5.dtype), len(rows), 1)
            bias = bias + encoder_bias[:, run, :, : shared + width].to(t5.dtype)
            return t5.encoder(rows[run, :width], bias, context=self.encoder, mask=mask[run, :width])

        # A context for each row cannot be split with the rows.
        whole = len(self.owners) > 1
        states = encode(slice(None), rows.shape[1]) if whole else encode_in_runs(encode, mask, shared)
        return states, Memory(t5.fold(states) if fold else t5.project(states), decoder_bias, self.decoder)


def _by_row(x: Tensor, rows: int, dim: int = 0) -> Tensor:
    """From one entry for each task to one for each row. A single task's is left to broadcast."""
    return x if x.shape[dim] in (1, rows) else x.repeat_interleave(rows // x.shape[dim], dim)


def _visible(owners: Tensor, hidden: Tensor) -> Tensor:
    owners = _by_row(owners, len(hidden))
    return (owners != _PADDING) & (owners != hidden[:, None])


def stack_layers(caches: list[Sequence[KeysValues]]) -> list[KeysValues]:
    """One cache for each row."""
    return [
        KeysValues(_stack([kv.keys for kv in layer], 1, 2), _stack([kv.values for kv in layer], 1, 2))
        for layer in zip(*caches, strict=True)
    ]


def _stack(tensors: list[Tensor], batch_dim: int, length_dim: int, fill: int = 0) -> Tensor:
    """Padding goes on the left, so that each context still ends where its row starts."""
    longest = max(tensor.shape[length_dim] for tensor in tensors)
    later_dims = (0, 0) * (tensors[0].ndim - 1 - length_dim)
    padded = {id(t): t for t in tensors}
    padded = {
        key: F.pad(t, (*later_dims, longest - t.shape[length_dim], 0), value=fill)
        for key, t in padded.items()
    }
    return torch.cat([padded[id(tensor)] for tensor in tensors], batch_dim)


def _stack_owners(owners: list[Tensor]) -> Tensor:
    return _stack(owners, 0, 1, fill=_PADDING)

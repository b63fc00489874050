"""T5. Its stacks take embeddings and a bias, so prompts and attention patterns are the caller's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

from prompttrans.t5.attention import FoldedStates, KeysValues, PositionBias, Source, mask_bias
from prompttrans.t5.config import PAD, T5Config
from prompttrans.t5.dropout import dropout
from prompttrans.t5.layers import CrossAttention, FeedForward, Norm, SelfAttention
from prompttrans.t5.packing import Packing
from prompttrans.t5.projection import Projection
from prompttrans.t5.runs import encode_in_runs

ALL_LAYERS = slice(None)


@dataclass(frozen=True)
class Memory:
    """What the decoder's cross-attention reads, layer by layer."""

    rows: Sequence[Source]
    bias: Tensor  # [heads or 1, batch, 1 or queries, context + row length]
    context: Sequence[KeysValues] = ()  # read before the rows' own states

    def sources(self, layer: int) -> list[Source]:
        return [self.context[layer], self.rows[layer]] if self.context else [self.rows[layer]]

    def select(self, rows: Tensor, beams: Tensor) -> "Memory":
        """The memory of `rows`, for their `beams`."""
        context = [layer if layer.keys.shape[1] == 1 else layer.select(rows) for layer in self.context]
        shared = cache(lambda states: states[rows])  # Folded layers all read one tensor.
        own = [
            replace(layer, states=shared(layer.states))
            if isinstance(layer, FoldedStates)
            else layer.select(rows)
            for layer in self.rows
        ]
        return Memory(own, self.bias[:, beams], context)


class Block(nn.Module):
    def __init__(self, config: T5Config, decoder: bool):
        super().__init__()
        self.attention = SelfAttention(config)
        if decoder and not config.single_stack:
            self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        layer: int,
        context: Sequence[KeysValues],
        past: Sequence[KeysValues],
        memory: Memory | None,
        packing: Packing | None,
    ) -> tuple[Tensor, KeysValues]:
        x, own = self.attention(
            x, bias, context[layer] if context else None, past[layer] if past else None, packing
        )
        if memory is not None:
            x = self.cross_attention(x, memory.sources(layer), memory.bias, packing)
        return self.feed_forward(x), own


class Stack(nn.Module):
    def __init__(self, config: T5Config, decoder: bool):
        super().__init__()
        depth = config.decoder_layers if decoder else config.encoder_layers
        self.position_bias = PositionBias(
            config, bidirectional=not decoder or config.architecture == "prefix-lm"
        )
        self.blocks = nn.ModuleList(Block(config, decoder) for _ in range(depth))
        self.norm = Norm(config)
        self.dropout = config.dropout
        self.recompute = False

    def __iter__(self) -> Iterator[Block]:
        return (block for block in self.blocks if isinstance(block, Block))

    def bias(self, visible: Tensor) -> Tensor:
        """For consecutive positions, of which `visible` [batch, queries, keys] says who sees whom."""
        positions = torch.arange(visible.shape[-1], device=visible.device)[None]
        return _as_computed(self.position_bias(positions, positions)) + _as_computed(mask_bias(visible))

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        *,
        context: Sequence[KeysValues] = (),
        memory: Memory | None = None,
        cache: list[KeysValues] | None = None,
        mask: Tensor | None = None,
        layers: slice = ALL_LAYERS,
    ) -> Tensor:
        """Embeddings [batch, length, d_model] to final states.

        `bias` is [heads, batch, length, keys], where the keys are `context`, `cache` and `x` in that order.
        `cache` is extended in place; pass an empty list to start one.
        Given `mask` [batch, length], the stack skips the padding, which `bias` must still hide.
        `layers` that stop short of the last give the residual stream, from which later ones can go on.
        """
        past = list(cache or ())
        if cache:
            cache.clear()
        packing = None if mask is None else Packing.of(mask)
        rate, bias = self.dropout * self.training, _as_computed(bias)
        x = dropout(packing.pack(x) if packing else x, rate)
        for layer, block in list(enumerate(self))[layers]:
            run = (
                partial(checkpoint, block, use_reentrant=False) if self.recompute and self.training else block
            )
            x, own = run(x, bias, layer, context, past, memory, packing)
            if cache is not None:
                cache.append(own)
        if layers.stop is None:
            x = dropout(self.norm(x), rate)
        return packing.unpack(x) if packing else x


def _as_computed(x: Tensor) -> Tensor:
    """In mixed precision, cast once what every layer would cast again and keep for its gradient."""
    kind = x.device.type
    return x.to(torch.get_autocast_dtype(kind)) if torch.is_autocast_enabled(kind) else x


class T5(nn.Module):
    def __init__(self, config: T5Config):
        super().__init__()
        self.config = config
        self.dtype = torch.float32  # of attention scores; a frozen model may lower it
        self.embedding = nn.Parameter(torch.randn(config.vocab_size, config.d_model))
        if not config.single_stack:
            self.encoder = Stack(config, decoder=False)
        self.decoder = Stack(config, decoder=True)
        self.head = Projection(config.d_model, lm_head=config.vocab_size)
        self.tie()

    def tie(self) -> None:
        if self.config.tied:
            self.head.weights["lm_head"] = self.embedding
        if self.config.architecture == "shared":
            for source, block in zip(self.encoder, self.decoder, strict=True):
                block.attention, block.feed_forward = source.attention, source.feed_forward

    def checkpoint_gradients(self) -> None:
        """In training, keep only each block's input, and compute the rest again for the backward pass."""
        for module in self.children():
            if isinstance(module, Stack):
                module.recompute = True

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    def positions(self, stop: int, start: int = 0) -> Tensor:
        return torch.arange(start, stop, device=self.device)[None]

    def embed(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.embedding).float()

    def encode(self, embeddings: Tensor, mask: Tensor, layers: slice = ALL_LAYERS) -> Tensor:
        """Everything sees everything. `mask` [batch, length] is false on padding."""
        positions = self.positions(mask.shape[1])
        bias = self.encoder.position_bias(positions, positions).to(self.dtype)

        def encode(rows: slice, width: int) -> Tensor:
            real = mask[rows, :width]
            seen = bias[..., :width, :width] + mask_bias(real)[:, None].to(self.dtype)
            return self.encoder(embeddings[rows, :width], seen, mask=real, layers=layers)

        return encode_in_runs(encode, mask)

    def project(self, states: Tensor, mask: Tensor | None = None) -> list[KeysValues]:
        """Encoder states as cross-attention keys and values, for each decoder layer. `mask` skips padding."""
        packing = None if mask is None else Packing.of(mask)
        states = _as_computed(packing.pack(states) if packing else states)
        return [block.cross_attention.project(states, packing) for block in self.decoder]

    def fold(self, states: Tensor) -> list[FoldedStates]:
        """In place of `project`, for a decoder that will take few steps."""
        states = states.to(self.dtype)
        return [block.cross_attention.fold(states) for block in self.decoder]

    def remember(self, states: Tensor, mask: Tensor, fold: bool = False) -> Memory:
        return Memory(
            self.fold(states) if fold else self.project(states, mask), mask_bias(mask)[None, :, None]
        )

    def decode(self, ids: Tensor, memory: Memory, cache: list[KeysValues] | None = None) -> Tensor:
        """Causal decoding of `ids` [batch, length], which follow whatever `cache` holds."""
        start = len(cache[0]) if cache else 0
        queries, keys = self.positions(start + ids.shape[1], start), self.positions(start + ids.shape[1])
        bias = self.decoder.position_bias(queries, keys) + mask_bias(keys <= queries.T)
        return self.decoder(self.embed(ids), bias, memory=memory, cache=cache)

    def logits(self, states: Tensor, tokens: Tensor | None = None) -> Tensor:
        """Scores for the whole vocabulary, or only for `tokens`."""
        if self.config.scaled:
            states = states * self.config.d_model**-0.5
        if tokens is not None:
            return F.linear(states, self.head.weights["lm_head"][tokens].float())
        return self.head(states)[0].float()

    def token_losses(self, memory: Memory, targets: Tensor) -> Tensor:
        """Teacher-forced cross-entropy, [batch, length], which is zero on padding."""
        states = self.decode(F.pad(targets[:, :-1], (1, 0), value=PAD), memory)
        real = targets != PAD
        losses = F.cross_entropy(self.logits(states[real]), targets[real], reduction="none")
        return losses.new_zeros(targets.shape).masked_scatter(real, losses)

    def forward(self, input_ids: Tensor, decoder_ids: Tensor) -> Tensor:
        mask = input_ids != PAD
        memory = self.remember(self.encode(self.embed(input_ids), mask), mask)
        return self.logits(self.decode(decoder_ids, memory))

"""T5. Its stacks take embeddings and a bias, so prompts and attention patterns are the caller's."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.t5.attention import KeysValues, PositionBias, Source, mask_bias
from prompttrans.t5.config import PAD, T5Config
from prompttrans.t5.layers import CrossAttention, FeedForward, Norm, SelfAttention
from prompttrans.t5.packing import Packing
from prompttrans.t5.projection import Projection


@dataclass(frozen=True)
class Memory:
    """What the decoder's cross-attention reads, layer by layer."""

    rows: Sequence[Source]
    bias: Tensor  # [heads or 1, batch, 1 or queries, context + row length]
    context: Sequence[KeysValues] = ()  # read before the rows' own states

    def sources(self, layer: int) -> list[Source]:
        return [self.context[layer], self.rows[layer]] if self.context else [self.rows[layer]]


class Block(nn.Module):
    def __init__(self, config: T5Config, decoder: bool):
        super().__init__()
        self.attention = SelfAttention(config)
        if decoder:
            self.cross_attention = CrossAttention(config)
        self.feed_forward = FeedForward(config)


class Stack(nn.Module):
    def __init__(self, config: T5Config, decoder: bool):
        super().__init__()
        depth = config.decoder_layers if decoder else config.encoder_layers
        self.position_bias = PositionBias(config, bidirectional=not decoder)
        self.blocks = nn.ModuleList(Block(config, decoder) for _ in range(depth))
        self.norm = Norm(config)
        self.dropout = nn.Dropout(config.dropout)

    def __iter__(self) -> Iterator[Block]:
        return (block for block in self.blocks if isinstance(block, Block))

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        *,
        context: Sequence[KeysValues] = (),
        memory: Memory | None = None,
        cache: list[KeysValues] | None = None,
        mask: Tensor | None = None,
    ) -> Tensor:
        """Embeddings [batch, length, d_model] to final states.

        `bias` is [heads, batch, length, keys], where the keys are `context`, `cache` and `x` in that order.
        `cache` is extended in place; pass an empty list to start one.
        Given `mask` [batch, length], an encoder skips the padding, which `bias` must still hide.
        """
        past = list(cache or ())
        if cache:
            cache.clear()
        packing = None if mask is None else Packing.of(mask)
        x = self.dropout(packing.pack(x) if packing else x)
        for layer, block in enumerate(self):
            x, own = block.attention(
                x, bias, context[layer] if context else None, past[layer] if past else None, packing
            )
            if memory is not None:
                x = block.cross_attention(x, memory.sources(layer), memory.bias)
            x = block.feed_forward(x)
            if cache is not None:
                cache.append(own)
        x = self.dropout(self.norm(x))
        return packing.unpack(x) if packing else x


class T5(nn.Module):
    def __init__(self, config: T5Config):
        super().__init__()
        self.config = config
        self.dtype = torch.float32  # of attention scores; a frozen model may lower it
        self.embedding = nn.Parameter(torch.randn(config.vocab_size, config.d_model))
        self.encoder = Stack(config, decoder=False)
        self.decoder = Stack(config, decoder=True)
        self.head = Projection(config.d_model, lm_head=config.vocab_size)
        if config.tied:
            self.head.weights["lm_head"] = self.embedding

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    def positions(self, stop: int, start: int = 0) -> Tensor:
        return torch.arange(start, stop, device=self.device)[None]

    def embed(self, ids: Tensor) -> Tensor:
        return F.embedding(ids, self.embedding).float()

    def encode(self, embeddings: Tensor, mask: Tensor) -> Tensor:
        """Everything sees everything. `mask` [batch, length] is false on padding."""
        positions = self.positions(mask.shape[1])
        bias = self.encoder.position_bias(positions, positions).to(self.dtype)
        return self.encoder(embeddings, bias + mask_bias(mask)[:, None].to(self.dtype), mask=mask)

    def project(self, states: Tensor) -> list[KeysValues]:
        """Encoder states as cross-attention keys and values, for each decoder layer."""
        return [block.cross_attention.project(states) for block in self.decoder]

    def remember(self, states: Tensor, mask: Tensor) -> Memory:
        return Memory(self.project(states), mask_bias(mask)[None, :, None])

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

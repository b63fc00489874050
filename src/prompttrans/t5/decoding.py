"""Greedy and beam decoding with cached keys and values."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import torch
from torch import Tensor

from prompttrans.errors import NotFiniteError
from prompttrans.t5.attention import KeysValues, mask_bias
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.replay import ReplayWriter
from prompttrans.t5.tokenizer import pad


@dataclass(frozen=True)
class Generation:
    ids: list[int]  # ends with EOS unless the length limit cut it
    log_probability: float


class Writer(Protocol):
    """A model part-way through its outputs. Each row has the same number of beams, side by side."""

    logits: Tensor  # [rows * beams, vocabulary], for the next token

    def advance(self, tokens: Tensor, parents: Tensor | None, rows: Tensor | None) -> None:
        """Append `tokens` to the beams `parents`, which belong to `rows`. None stands for all, in order."""


class DecoderWriter:
    def __init__(self, model: T5, memory: Memory, beams: int):
        self.model, self.memory = model, replace(memory, bias=memory.bias.repeat_interleave(beams, 1))
        self.cache: list[KeysValues] = []
        self.advance(torch.full((self.memory.bias.shape[1],), PAD, device=model.device), None, None)

    def advance(self, tokens: Tensor, parents: Tensor | None, rows: Tensor | None) -> None:
        if parents is not None:
            self.cache[:] = [layer.select(parents) for layer in self.cache]
            if rows is not None:
                self.memory = self.memory.select(rows, parents)
        self.logits = self.model.logits(self.model.decode(tokens[:, None], self.memory, self.cache)[:, 0])


class SingleStackWriter:
    """Inputs are padded on the left, so that all rows write at the same position."""

    def __init__(self, model: T5, inputs: Sequence[Sequence[int]], beams: int):
        self.model = model
        ids = pad([[*reversed(row), PAD] for row in inputs], model.device).flip(1)
        mask = pad([[1] * (len(row) + 1) for row in inputs], model.device).flip(1) > 0
        visible = mask[:, None].expand(-1, mask.shape[1], -1)
        bias = model.decoder.bias(visible if model.config.architecture == "prefix-lm" else visible.tril())
        cache: list[KeysValues] = []
        states = model.decoder(model.embed(ids), bias, cache=cache, mask=mask)
        rows = torch.arange(len(inputs), device=model.device).repeat_interleave(beams)
        self.cache, self.mask = [layer.select(rows) for layer in cache], mask[rows]
        self.logits = model.logits(states[:, -1])[rows]

    def advance(self, tokens: Tensor, parents: Tensor | None, rows: Tensor | None) -> None:
        if parents is not None:
            self.cache, self.mask = [layer.select(parents) for layer in self.cache], self.mask[parents]
        model, self.mask = self.model, torch.nn.functional.pad(self.mask, (0, 1), value=True)
        keys = model.positions(self.mask.shape[1])
        bias = model.decoder.position_bias(keys[:, -1:], keys) + mask_bias(self.mask)[:, None]
        self.logits = model.logits(model.decoder(model.embed(tokens[:, None]), bias, cache=self.cache)[:, 0])


class EnsembleWriter:
    """The mean of its members' logits."""

    def __init__(self, members: Sequence[Writer]):
        self.members = members
        self.logits = torch.stack([member.logits for member in members]).mean(0)

    def advance(self, tokens: Tensor, parents: Tensor | None, rows: Tensor | None) -> None:
        for member in self.members:
            member.advance(tokens, parents, rows)
        self.logits = torch.stack([member.logits for member in self.members]).mean(0)


def start_decoder(model: T5, memory: Memory, beams: int) -> Writer:
    first = DecoderWriter(model, memory, beams)
    return (
        ReplayWriter(model, first.memory, beams, first.cache, first.logits) if first.logits.is_cuda else first
    )


def start_writing(models: Sequence[T5], inputs: Sequence[Sequence[int]], beams: int) -> Writer:
    """Read `inputs`, which end in EOS, with one model of any architecture or with an ensemble."""
    if len(models) > 1:
        return EnsembleWriter([start_writing([model], inputs, beams) for model in models])
    model = models[0]
    if model.config.single_stack:
        return SingleStackWriter(model, inputs, beams)
    ids = pad(inputs, model.device)
    return start_decoder(model, model.remember(model.encode(model.embed(ids), ids != PAD), ids != PAD), beams)


def generate(
    model: T5, memory: Memory, max_length: int | Sequence[int], beams: int = 1, banned: Tensor | None = None
) -> list[Generation]:
    """The best output for each row of `memory`. See `search`."""
    return search(start_decoder(model, memory, beams), max_length, beams, banned)


def search(
    writer: Writer,
    max_length: int | Sequence[int],
    beams: int = 1,
    banned: Tensor | None = None,
    alpha: float | None = None,
) -> list[Generation]:
    """The best output for each row, never using a `banned` token. One beam is greedy decoding.

    Beams rank by log probability for each token. A row ends, and leaves the batch, once it has `beams`
    finished outputs, as with `early_stopping=True` in `transformers`. Given `alpha`, the rules are T5's own:
    its length penalty ranks them, and a row goes on while a beam could still win.
    """

    def penalty(length: int) -> float:
        return length if alpha is None else ((5 + length) / 6) ** alpha

    def merit(output: Generation) -> float:
        return output.log_probability / penalty(len(output.ids))

    batch, device = len(writer.logits) // beams, writer.logits.device
    rows = list(range(batch))
    limits = torch.as_tensor(max_length, device=device).expand(batch)
    finished: list[list[Generation]] = [[] for _ in rows]
    ids = torch.empty((batch * beams, 0), dtype=torch.long, device=device)
    totals = torch.full((batch, beams), -torch.inf, device=device)
    totals[:, 0] = 0  # The beams start alike, so only one may grow.

    for length in range(1, int(limits.max()) + 1):
        # Twice the beams, so that enough go on even if every beam ends here.
        scores, tokens = likeliest(writer.logits, 2 * beams, banned)
        totals, choices = (totals.view(-1, 1) + scores).view(len(rows), -1).topk(2 * beams)
        parents = choices // scores.shape[1] + beams * torch.arange(len(rows), device=device)[:, None]
        tokens = tokens.view(len(rows), -1).gather(1, choices)
        ends = (tokens == EOS) | (limits[rows, None] == length)
        for row, rank in ends[:, :beams].nonzero().tolist():
            output = [*ids[parents[row, rank]].tolist(), int(tokens[row, rank])]
            finished[rows[row]].append(Generation(output, float(totals[row, rank])))

        if alpha is None or beams == 1:
            alive = [index for index, row in enumerate(rows) if len(finished[row]) < beams]
        else:
            hopes = zip(
                totals.masked_fill(ends, -torch.inf).amax(1).tolist(), limits[rows].tolist(), strict=True
            )
            alive = [
                index
                for index, (total, limit) in enumerate(hopes)
                if total / penalty(limit) > max(map(merit, finished[rows[index]]), default=-torch.inf)
            ]
        if not alive:
            break
        growing = ends.int().argsort(stable=True)[:, :beams]
        totals, parents, tokens = (values.gather(1, growing)[alive] for values in (totals, parents, tokens))
        ids = torch.cat([ids[parents.flatten()], tokens.view(-1, 1)], 1)
        fewer = len(alive) < len(rows)
        writer.advance(
            tokens.flatten(),
            parents.flatten() if fewer or beams > 1 else None,
            torch.tensor(alive, device=device) if fewer else None,
        )
        rows = [rows[index] for index in alive]

    return [max(row, key=merit) for row in finished]


def likeliest(logits: Tensor, count: int, banned: Tensor | None) -> tuple[Tensor, Tensor]:
    """The log probabilities and ids of each row's best tokens. It spoils `logits`. `banned` has no repeats.

    `log_softmax` and `topk` over a whole vocabulary would cost as much as the product that made the logits.
    """
    refused = logits[:, :0] if banned is None else logits[:, banned]
    if banned is not None:
        logits[:, banned] = -torch.inf
    # The best tokens are in the blocks with the best peaks.
    width = math.gcd(logits.shape[1], 128)
    blocks = logits.unflatten(1, (-1, width))
    chosen = blocks.amax(2).topk(min(count, blocks.shape[1])).indices
    candidates = blocks.gather(1, chosen[..., None].expand(-1, -1, width)).flatten(1)
    best, places = candidates.topk(min(count, candidates.shape[1]))

    peak = best[:, :1]
    allowed = logits.sub_(peak).mul_(math.log2(math.e)).exp2_().sum(1, keepdim=True).log_() + peak
    total = torch.cat([allowed, refused], 1).logsumexp(1, keepdim=True)
    if not total.isfinite().all():
        raise NotFiniteError
    return best - total, chosen.gather(1, places // width) * width + places % width

"""Greedy and beam decoding with cached keys and values."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from prompttrans.errors import NotFiniteError
from prompttrans.t5.attention import KeysValues
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.model import T5, Memory


@dataclass(frozen=True)
class Generation:
    ids: list[int]  # ends with EOS unless the length limit cut it
    log_probability: float


def generate(
    model: T5, memory: Memory, max_length: int | Sequence[int], beams: int = 1, banned: Tensor | None = None
) -> list[Generation]:
    """The best output for each row of `memory`, never using a `banned` token. One beam is greedy decoding.

    Beams rank by log probability for each token. A row ends, and leaves the batch, once it has
    `beams` finished outputs, as with `early_stopping=True` in `transformers`.
    """
    batch = memory.bias.shape[1]
    rows = list(range(batch))
    limits = torch.as_tensor(max_length, device=model.device).expand(batch)
    finished: list[list[Generation]] = [[] for _ in rows]
    memory = replace(memory, bias=memory.bias.repeat_interleave(beams, 1))
    ids = torch.full((batch * beams, 1), PAD, device=model.device)
    totals = torch.full((batch, beams), -torch.inf, device=model.device)
    totals[:, 0] = 0  # The beams start alike, so only one may grow.
    cache: list[KeysValues] = []

    for length in range(1, int(limits.max()) + 1):
        scores = model.logits(model.decode(ids[:, -1:], memory, cache)[:, 0]).log_softmax(-1)
        if not scores[:, EOS].isfinite().all():
            raise NotFiniteError
        if banned is not None:
            scores[:, banned] = -torch.inf
        # Twice the beams, so that enough go on even if every beam ends here.
        totals, choices = (totals.view(-1, 1) + scores).view(len(rows), -1).topk(2 * beams)
        parents = choices // scores.shape[1] + beams * torch.arange(len(rows), device=model.device)[:, None]
        tokens = choices % scores.shape[1]
        ends = (tokens == EOS) | (limits[rows, None] == length)
        for row, rank in ends[:, :beams].nonzero().tolist():
            output = [*ids[parents[row, rank], 1:].tolist(), int(tokens[row, rank])]
            finished[rows[row]].append(Generation(output, float(totals[row, rank])))

        alive = [index for index, row in enumerate(rows) if len(finished[row]) < beams]
        if not alive:
            break
        growing = ends.int().argsort(stable=True)[:, :beams]
        totals, parents, tokens = (values.gather(1, growing)[alive] for values in (totals, parents, tokens))
        ids = torch.cat([ids[parents.flatten()], tokens.view(-1, 1)], 1)
        if beams > 1 or len(alive) < len(rows):
            cache[:] = [layer.select(parents.flatten()) for layer in cache]
        if len(alive) < len(rows):
            memory = _select(memory, torch.tensor(alive, device=model.device), parents.flatten())
            rows = [rows[index] for index in alive]

    return [max(row, key=lambda out: out.log_probability / len(out.ids)) for row in finished]


def _select(memory: Memory, rows: Tensor, beams: Tensor) -> Memory:
    context = [layer if layer.keys.shape[1] == 1 else layer.select(rows) for layer in memory.context]
    return Memory([layer.select(rows) for layer in memory.rows], memory.bias[:, beams], context)

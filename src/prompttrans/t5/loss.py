"""The training loss of any architecture, on packed examples."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from prompttrans.t5.attention import mask_bias
from prompttrans.t5.batch import Batch, Example, JoinedBatch, Rows
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.packing import Packing


def sequence_loss(
    model: T5, examples: Sequence[Example], z_loss: float = 0.0, score_inputs: bool = False
) -> Tensor:
    """Mean cross-entropy of the target tokens, plus `z_loss` times their mean squared log-partition.

    With `score_inputs`, a language model predicts its inputs too.
    """
    if model.config.single_stack:
        joined = JoinedBatch.pack(examples, model.device)
        rows, states = joined.rows, _read_joined(model, joined)
        scored = rows.mask if score_inputs else rows.mask & ~joined.is_input
    else:
        batch = Batch.pack(examples, model.device)
        rows, states, scored = batch.targets, _read(model, batch), batch.targets.mask
    packing = Packing.of(scored)
    losses = _CrossEntropy.apply(model.logits(packing.pack(states)), packing.pack(rows.ids), z_loss)
    return losses[: int(scored.sum())].mean()


def _read(model: T5, batch: Batch) -> Tensor:
    inputs, targets = batch.inputs, batch.targets
    # One look-up for both sides, because each makes a gradient as large as the whole embedding.
    embedded = model.embed(torch.cat([inputs.ids, targets.shifted()], 1))
    read, written = embedded.split([inputs.ids.shape[1], targets.ids.shape[1]], 1)
    states = model.encoder(read, model.encoder.bias(inputs.sees(inputs)), mask=inputs.mask)
    memory = Memory(model.project(states, inputs.mask), mask_bias(targets.sees(inputs))[None])
    return model.decoder(written, model.decoder.bias(_causal(targets)), memory=memory, mask=targets.mask)


def _read_joined(model: T5, batch: JoinedBatch) -> Tensor:
    rows, visible = batch.rows, _causal(batch.rows)
    if model.config.architecture == "prefix-lm":
        visible |= rows.sees(rows) & batch.prefix()[:, None, :]
    return model.decoder(model.embed(rows.shifted()), model.decoder.bias(visible), mask=rows.mask)


def _causal(rows: Rows) -> Tensor:
    return rows.sees(rows).tril_()


class _CrossEntropy(torch.autograd.Function):
    """Keeps one [tokens, vocabulary] tensor, which becomes the gradient. Autograd would make five."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, targets: Tensor, z_loss: float) -> Tensor:
        log_probabilities = logits.log_softmax(-1)
        chosen = log_probabilities.gather(1, targets[:, None])
        log_partition = logits.gather(1, targets[:, None]) - chosen
        ctx.save_for_backward(log_probabilities, targets[:, None], 1 + 2 * z_loss * log_partition)
        return (z_loss * log_partition.square() - chosen)[:, 0]

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        log_probabilities, targets, weights = ctx.saved_tensors
        spread = log_probabilities.exp_().mul_(weights * gradient[:, None])
        return spread.scatter_add_(1, targets, -gradient[:, None]), None, None

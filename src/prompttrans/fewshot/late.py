"""Classification in which the cue reads the row late.

In the encoder's lower layers the row reads the cue, but the cue does not read the row, so it is encoded once.
Only the top few layers encode both together, which loses next to nothing. The examples enter at that depth:
those of each class are translated to a prompt, which is added to the class's name in the cue.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from prompttrans.fewshot.context import stack_layers
from prompttrans.fewshot.pooler import Pooler
from prompttrans.t5.attention import KeysValues, mask_bias
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.runs import encode_in_runs

_RANK = 32


@dataclass(frozen=True, eq=False)
class LowerCue:
    """The cue in the lower layers. It depends on the labels and the description, and on no example."""

    layers: Sequence[KeysValues]
    states: Tensor  # [length, d_model], as it leaves them

    @classmethod
    def encode(cls, t5: T5, embeddings: Tensor, length: int, top_layers: int) -> Self:
        """Past `length`, `embeddings` [1, positions, d_model] has an end mark, as each row has."""
        cache: list[KeysValues] = []
        bias = t5.encoder.bias(embeddings.new_ones(1, 1, embeddings.shape[1], dtype=torch.bool))
        states = t5.encoder(embeddings, bias, cache=cache, layers=slice(-top_layers))
        layers = [
            KeysValues(*(x[:, :, :length].detach().contiguous() for x in (layer.keys, layer.values)))
            for layer in cache
        ]
        return cls(layers, states[0, :length])


def read_lower(t5: T5, cues: Sequence[LowerCue], rows: Tensor, mask: Tensor) -> Tensor:
    """Embeddings [batch, length, d_model] through the lower layers, each row behind its own cue."""

    def encode(run: slice, width: int) -> Tensor:
        own, real = cues[run], mask[run, :width]
        shared = all(cue is own[0] for cue in own)
        context = own[0].layers if shared else stack_layers([cue.layers for cue in own])
        keys = t5.positions(width, -len(context[0]))
        lengths = torch.tensor([[len(cue.states)] for cue in own], device=t5.device)
        visible = F.pad(real, (len(context[0]), 0), value=True) & (keys >= -lengths)
        bias = t5.encoder.position_bias(t5.positions(width), keys).to(t5.dtype)
        bias = bias + mask_bias(visible)[:, None].to(t5.dtype)
        return t5.encoder(rows[run, :width], bias, context=context, mask=real, layers=slice(len(context)))

    return encode_in_runs(encode, mask)


@dataclass(frozen=True, eq=False)
class LateContext:
    cue: LowerCue
    reach: Tensor  # [length, classes] how far each class's prompt moves each token
    shares: Tensor  # [examples + 1, classes, examples] of the prompts, without each example and then with all
    examples: Tensor  # [examples, d_model], translated

    @classmethod
    def without_examples(cls, cue: LowerCue) -> Self:
        return cls(cue, cue.states[:, :0], cue.states.new_zeros(1, 0, 0), cue.states[:0])

    def cue_without(self, hidden: int) -> Tensor:
        prompts = self.shares[hidden if 0 <= hidden < len(self.examples) else -1] @ self.examples
        return self.cue.states + self.reach @ prompts


def read_upper(
    t5: T5, contexts: Sequence[LateContext], hidden: Sequence[int], rows: Sequence[Tensor]
) -> tuple[Tensor, Memory]:
    """The final states of each row and its cue, and the decoder's memory. `rows` come from `read_lower`."""
    views = list(zip(contexts, hidden, strict=True))
    cues = {(context, own): context.cue_without(own) for context, own in dict.fromkeys(views)}
    joined = [torch.cat([cues[view], row]) for view, row in zip(views, rows, strict=True)]
    x = pad_sequence(joined, batch_first=True)
    mask = t5.positions(x.shape[1]) < torch.tensor([[len(row)] for row in joined], device=t5.device)
    states = t5.encode(x, mask, slice(len(contexts[0].cue.layers), None))
    return states, t5.remember(states, mask, fold=True)


class ClassTranslator(nn.Module):
    """A class's prompt is how its examples differ from the other classes'.

    Even before training, the frozen model takes the name to mean what those examples have in common.
    """

    def __init__(self, d_model: int):
        super().__init__()
        self.pooler = Pooler(d_model)
        self.down = nn.Parameter(torch.empty(d_model, _RANK).normal_(std=d_model**-0.5))
        self.up = nn.Parameter(torch.zeros(_RANK, d_model))
        self.log_gains = nn.Parameter(torch.zeros(d_model))
        self.log_strength = nn.Parameter(torch.tensor(-0.5))
        self.need = nn.Parameter(torch.zeros(d_model))  # A name that means little needs more of its prompt.
        # A class with this many examples gets half its prompt.
        self.log_doubt = nn.Parameter(torch.tensor(1.0))

    def forward(
        self, cue: LowerCue, names: Sequence[range], examples: Sequence[Tensor], targets: Tensor
    ) -> LateContext:
        """`names` has each class's places in `cue`, and `targets` [examples, classes] its members."""
        # A few tokens have states a hundred times the size of the others'.
        states = F.normalize(pad_sequence(list(examples), batch_first=True), dim=-1)
        pooled = self.pooler(states, states.any(-1))
        pooled = pooled - pooled.mean(0)
        pooled = pooled * (pooled.square().sum(1).mean() + 1e-12).rsqrt()
        translated = pooled * self.log_gains.exp() + pooled @ self.down @ self.up

        members = targets.T * (1 - torch.eye(len(targets) + 1, len(targets), device=targets.device))[:, None]
        sizes = members.sum(-1, keepdim=True)
        means = members / sizes.clamp_min(1)
        typical = means.sum(1, keepdim=True) / (sizes > 0).sum(1, keepdim=True).clamp_min(1)
        shares = (means - typical) * sizes / (sizes + self.log_doubt.exp())

        reach = targets.new_zeros(len(cue.states), len(names))
        for column, places in enumerate(names):
            reach[places, column] = 1
        strength = (self.log_strength + F.normalize(cue.states, dim=-1) @ self.need).exp()
        return LateContext(cue, reach * (strength * cue.states.norm(dim=-1))[:, None], shares, translated)

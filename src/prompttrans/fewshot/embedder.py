"""A sentence embedding from the states that a row has anyway."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.t5.model import T5
from prompttrans.t5.projection import Projection

_MAX_LOG_WEIGHT = 8.0


class Embedder(nn.Module):
    """It is distilled from a sentence encoder, which tells close topics apart far better than T5's mean."""

    def __init__(self, d_model: int, width: int):
        super().__init__()
        self.input = Projection(2 * d_model, hidden=width)
        self.importance = nn.Parameter(torch.zeros(width, 1))
        self.output = Projection(width, out=d_model)

    def forward(self, t5: T5, ids: Tensor, states: Tensor, lengths: Tensor) -> Tensor:
        """The `ids` and final `states` of texts of these `lengths`, end to end, to a unit vector each."""
        tokens = torch.cat([F.normalize(x.float(), dim=-1) for x in (t5.embed(ids), states)], 1)
        with torch.autocast(t5.device.type, torch.bfloat16, t5.dtype == torch.bfloat16):
            hidden = F.gelu(self.input(tokens * states.shape[-1] ** 0.5)[0]).float()
        weights = (hidden @ self.importance).clamp_max(_MAX_LOG_WEIGHT).exp()
        pooled = torch.segment_reduce(hidden * weights, "sum", lengths=lengths)
        return F.normalize(self.output(pooled)[0], dim=-1)

"""Learned pooling of a text's states into one vector."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.t5.attention import mask_bias


class Pooler(nn.Module):
    """Each learned query pools its own slice of the states. A learned matrix after it only overfits."""

    def __init__(self, d_model: int, queries: int = 8):
        super().__init__()
        self.queries = nn.Parameter(torch.zeros(d_model, queries))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        scores = F.normalize(states, dim=-1) @ self.queries * states.shape[-1] ** 0.5
        weights = (scores + mask_bias(mask)[..., None]).softmax(1)
        return (states.unflatten(-1, (weights.shape[-1], -1)) * weights[..., None]).sum(1).flatten(1)

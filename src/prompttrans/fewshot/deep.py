"""Prompts at every layer of a generation task's context, which is encoded once. So a row costs no more."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.t5.attention import KeysValues, mask_bias
from prompttrans.t5.config import T5Config
from prompttrans.t5.model import T5


class DeepTranslator(nn.Module):
    """After each encoder layer, a small network translates every state, and p_g's get a prompt of their own.

    The examples see each other, and p_g sees them all, so that it can sum up what they have in common.
    """

    def __init__(self, backbone: T5Config, length: int, rank: int):
        super().__init__()
        layers, d_model = backbone.encoder_layers, backbone.d_model
        self.weights = nn.ParameterDict(
            {
                "prompt": torch.zeros(layers, length, d_model),
                "down": torch.empty(layers, d_model, rank).normal_(std=d_model**-0.5),
                "up": torch.zeros(layers, rank, d_model),
            }
        )

    def forward(self, t5: T5, x: Tensor, mask: Tensor) -> tuple[Tensor, list[KeysValues]]:
        """Embeddings [tasks, length, d_model] that end with p_g, to final states and each layer's keys."""
        positions = t5.positions(mask.shape[1])
        bias = t5.encoder.position_bias(positions, positions).to(t5.dtype)
        bias = bias + mask_bias(mask)[:, None].to(t5.dtype)
        cache: list[KeysValues] = []
        layers = zip(*(self.weights[name] for name in ("prompt", "down", "up")), strict=True)
        for layer, (prompt, down, up) in enumerate(layers):
            own: list[KeysValues] = []
            x = t5.encoder(x, bias, cache=own, mask=mask, layers=slice(layer, layer + 1))
            cache += own
            # States grow a thousandfold on the way up, and a few of their entries dwarf the rest.
            size = x.detach().abs().mean(-1, keepdim=True)
            change = F.gelu((x / size).tanh() @ down) @ up
            x = x + size * (change + F.pad(prompt, (0, 0, x.shape[1] - len(prompt), 0)))
        return t5.encoder.norm(x), cache

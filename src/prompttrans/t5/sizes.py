"""The talk's sizes and architectures, and a new model of any of them."""

from dataclasses import replace
from typing import Literal

import torch
from pydantic import BaseModel, PositiveInt
from torch import nn

from prompttrans.t5.config import Architecture, T5Config
from prompttrans.t5.hollow import hollow
from prompttrans.t5.model import T5

Size = Literal["tiny", "small", "base", "large", "3b", "11b"]
_COLUMNS = ("layers", "d_model", "d_ff", "d_kv", "heads")
SIZES: dict[Size, tuple[int, ...]] = {
    "tiny": (2, 128, 512, 32, 4),
    "small": (6, 512, 2048, 64, 8),
    "base": (12, 768, 3072, 64, 12),
    "large": (24, 1024, 4096, 64, 16),
    "3b": (24, 1024, 16384, 128, 32),
    "11b": (24, 1024, 65536, 128, 128),
}
_EMBEDDING_ROWS = 128  # The vocabulary is padded to a multiple of this.


class ModelSettings(BaseModel, frozen=True, extra="forbid"):
    size: Size = "base"
    architecture: Architecture | Literal["half-depth"] = "encoder-decoder"
    version: Literal["1.0", "1.1"] = "1.0"  # 1.1 has gated feed-forward layers and a head of its own
    # Each of these replaces the size's own.
    layers: PositiveInt | None = None  # in each stack
    d_model: PositiveInt | None = None
    d_ff: PositiveInt | None = None
    d_kv: PositiveInt | None = None
    heads: PositiveInt | None = None

    def shape(self) -> dict[str, int]:
        return {
            name: getattr(self, name) or own for name, own in zip(_COLUMNS, SIZES[self.size], strict=True)
        }

    def config(self, vocabulary: int) -> T5Config:
        shape, old = self.shape(), self.version == "1.0"
        layers, architecture = shape.pop("layers"), self.architecture
        if architecture == "half-depth":
            layers, architecture = max(1, layers // 2), "encoder-decoder"
        config = T5Config(
            vocab_size=vocabulary + -vocabulary % _EMBEDDING_ROWS,
            encoder_layers=layers,
            decoder_layers=layers,
            gated=not old,
            tied=old,
            scaled=old,
            architecture=architecture,
        )
        return replace(config, **shape)  # type: ignore[arg-type]


def new_model(config: T5Config, seed: int) -> T5:
    """With T5's own initialisation, in which the feed-forward layers and an untied head are truncated."""
    torch.manual_seed(seed)
    model = T5(config)
    for name, weight in model.named_parameters():
        if weight.dim() == 2 and ("feed_forward" in name or name.startswith("head")):
            deviation = weight.shape[1] ** -0.5
            nn.init.trunc_normal_(weight, std=deviation, a=-2 * deviation, b=2 * deviation)
    return model


def count_parameters(config: T5Config) -> int:
    with hollow():
        return sum(weight.numel() for weight in T5(config).parameters())

"""Dropout that costs one product. On a CPU, drawing a fresh mask takes longer than the layer it is for."""

from functools import lru_cache

import torch
import torch.nn.functional as F
from torch import Tensor

_LEAST_NOISE = 1 << 20


def dropout(x: Tensor, rate: float) -> Tensor:
    """The mask is a window, at a random place, on a longer random one. It takes no memory of its own."""
    if not rate:
        return x
    if x.device.type != "cpu":
        return F.dropout(x, rate)
    noise = _noise(max(_LEAST_NOISE, 1 << (x.numel() + _LEAST_NOISE // 2).bit_length()), rate, x.dtype)
    start = int(torch.randint(len(noise) - x.numel(), ()))
    return x * noise[start : start + x.numel()].view(x.shape)


@lru_cache(maxsize=16)
def _noise(size: int, rate: float, dtype: torch.dtype) -> Tensor:
    scale = float(torch.tensor(1 / (1 - rate), dtype=dtype))  # Rounded first, so that the mean stays 1.
    kept = torch.empty(size, dtype=dtype).bernoulli_(1 / scale, generator=torch.Generator().manual_seed(size))
    return kept.mul_(scale)

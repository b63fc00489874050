"""Encoding a large pass a few rows at a time, which keeps its activations small and in a CPU's cache."""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

_CACHED_TOKENS, _CACHED_SCORES = 2048, 1 << 18  # tokens, and pairs of them


def encode_in_runs(encode: Callable[[slice, int], Tensor], mask: Tensor, context: int = 0) -> Tensor:
    """The states [batch, length, d_model] that `encode(rows, width)` gives, run by run.

    Each row also reads `context` keys. A run is as wide as the longest row left, so sort the longest first.
    """
    batch, length = mask.shape
    if not mask.is_cpu or torch.is_grad_enabled():
        return encode(slice(None), length)
    ends = (mask * torch.arange(1, length + 1)).amax(1).tolist()
    runs, start = [], 0
    while start < batch:
        width = max(1, *ends[start:])
        count = max(1, min(_CACHED_TOKENS, _CACHED_SCORES // (context + width)) // width)
        states = encode(slice(start, start + count), width)
        runs.append(F.pad(states, (0, 0, 0, length - width)) if width < length else states)
        start += count
    return torch.cat(runs) if len(runs) > 1 else runs[0]

"""Attention over several sources of keys at once, and T5's relative position bias.

Tensors are head-major, [heads, batch, length, d_kv]. A source with a smaller batch than the queries is shared
by consecutive rows without a copy: one cached context by all rows, or one row's memory by its beams.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.t5.config import T5Config
from prompttrans.t5.dropout import dropout
from prompttrans.t5.kernels import softmax

MASKED = -1e9  # Finite, so that a padding query that sees nothing gives no NaN.
_FUSED_FROM = 256  # On a CPU, plain products beat the fused kernel for queries shorter than this.


def split_heads(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(-1, (heads, -1)).permute(2, 0, 1, 3).contiguous()


def _shared_product(x: Tensor, matrices: Tensor) -> Tensor:
    heads, batch, length, width = x.shape
    return (x.reshape(heads, matrices.shape[1], -1, width) @ matrices).view(heads, batch, length, -1)


def _product_by_row(x: Tensor, matrices: Tensor) -> Tensor:
    """As `_shared_product`, for `matrices` [batch, in, out] that all heads share."""
    heads, batch, length, width = x.shape
    product = x.transpose(0, 1).reshape(len(matrices), -1, width) @ matrices
    return product.view(batch, heads, length, -1).transpose(0, 1).contiguous()


@dataclass(frozen=True)
class KeysValues:
    keys: Tensor
    values: Tensor

    def __len__(self) -> int:
        return self.keys.shape[2]

    def scores(self, queries: Tensor) -> Tensor:
        return _shared_product(queries, self.keys.mT)

    def mix(self, weights: Tensor) -> Tensor:
        return _shared_product(weights, self.values)

    def extend(self, later: "KeysValues") -> "KeysValues":
        return KeysValues(torch.cat([self.keys, later.keys], 2), torch.cat([self.values, later.values], 2))

    def select(self, rows: Tensor) -> "KeysValues":
        return KeysValues(self.keys.index_select(1, rows), self.values.index_select(1, rows))


@dataclass(frozen=True)
class FoldedStates:
    """Unprojected states. q·(Wk s) is (Wkᵀ q)·s, which is far cheaper when queries are fewer than states."""

    states: Tensor  # [batch, length, d_model]
    key_matrix: Tensor  # [heads, d_kv, d_model]
    value_matrix: Tensor

    def __len__(self) -> int:
        return self.states.shape[1]

    def scores(self, queries: Tensor) -> Tensor:
        return _product_by_row(_shared_product(queries, self.key_matrix[:, None]), self.states.mT)

    def mix(self, weights: Tensor) -> Tensor:
        return _shared_product(_product_by_row(weights, self.states), self.value_matrix.mT[:, None])


Source = KeysValues | FoldedStates


def attend(queries: Tensor, sources: Sequence[Source], bias: Tensor, drop: float = 0.0) -> Tensor:
    """One softmax over the sources laid end to end. Returns [batch, length, heads * d_kv].

    Scores are not divided by sqrt(d_kv): T5 folds that into its query weights.
    """
    first, bias = sources[0], bias.to(queries.dtype)
    # The CPU's fused kernel has no dropout and no gradient for the bias, and is slow in bfloat16.
    plain = queries.dtype == torch.float32 and not drop and not bias.requires_grad
    pays_on_cpu = plain and queries.shape[2] >= _FUSED_FROM
    fuse = len(sources) == 1 and (queries.is_cuda or pays_on_cpu)
    if fuse and isinstance(first, KeysValues) and first.keys.shape[1] == queries.shape[1]:
        mixed = F.scaled_dot_product_attention(queries, first.keys, first.values, bias, drop, scale=1.0)
    else:
        parts = [source.scores(queries) for source in sources]
        scores = torch.cat(parts, -1) if len(parts) > 1 else parts[0]
        weights = dropout(softmax(scores.add_(bias)), drop)
        shares = weights.split([len(source) for source in sources], -1) if len(parts) > 1 else [weights]
        mixed = first.mix(shares[0])
        for source, share in zip(sources[1:], shares[1:], strict=True):
            mixed = mixed + source.mix(share)
    return mixed.permute(1, 2, 0, 3).flatten(2)


def mask_bias(visible: Tensor) -> Tensor:
    return torch.where(visible, 0.0, MASKED)


def relative_buckets(offsets: Tensor, buckets: int, max_distance: int, bidirectional: bool) -> Tensor:
    """Offsets are key minus query. Near ones get a bucket each, and far ones share on a log scale.

    >>> offsets = torch.tensor([0, -1, 1, -12, -20, 20, -50, -100, 500])
    >>> relative_buckets(offsets, 32, 128, bidirectional=True).tolist()
    [0, 1, 17, 9, 10, 26, 13, 15, 31]
    >>> relative_buckets(offsets, 32, 128, bidirectional=False).tolist()
    [0, 1, 0, 12, 17, 0, 24, 30, 0]
    """
    if bidirectional:
        buckets //= 2
    distance = offsets.abs() if bidirectional else (-offsets).clamp_min(0)
    exact = buckets // 2
    log_share = (distance.clamp_min(1) / exact).log() / math.log(max_distance / exact)
    far = (exact + (log_share * (buckets - exact)).long()).clamp_max(buckets - 1)
    return torch.where(distance < exact, distance, far) + (offsets > 0) * buckets * bidirectional


class PositionBias(nn.Module):
    def __init__(self, config: T5Config, bidirectional: bool):
        super().__init__()
        self.config, self.bidirectional = config, bidirectional
        self.weight = nn.Parameter(nn.init.xavier_uniform_(torch.empty(config.buckets, config.heads)))

    def forward(self, query_positions: Tensor, key_positions: Tensor) -> Tensor:
        """[batch, queries] and [batch, keys] to [heads, batch, queries, keys]. Either batch may be 1."""
        reach = self.config.max_distance  # All offsets past it share a bucket, so a short table serves.
        span = torch.arange(-reach, reach + 1, device=self.weight.device)
        table = self.weight.T[:, relative_buckets(span, self.config.buckets, reach, self.bidirectional)]
        offsets = key_positions[:, None, :] - query_positions[:, :, None]
        return table.index_select(1, offsets.clamp(-reach, reach).flatten() + reach).unflatten(
            1, offsets.shape
        )

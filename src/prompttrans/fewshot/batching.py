"""Grouping rows of like length, so that attention meets little padding."""

import math
from collections.abc import Sequence

BATCH_TOKENS = 1152  # Larger passes are hardly faster, and their activations fragment the heap.
_LEAST_SHARE = 128  # tokens that repay a pass of their own


def length_batches(lengths: Sequence[int], budget: int = BATCH_TOKENS, workers: int = 1) -> list[list[int]]:
    """Indices, in batches of at most `budget` tokens. A row longer than that is alone.

    A batch also ends when its padding, which only attention pays for, would cost more than another pass.
    Batches shrink so that each of the `workers` gets as many.

    >>> length_batches([10, 300, 12, 11], budget=800)
    [[1], [2, 3, 0]]
    >>> length_batches([100] * 6, budget=1000, workers=2)
    [[0, 1, 2], [3, 4, 5]]
    """
    total = sum(lengths)
    share = max(_LEAST_SHARE, total / workers / max(1, math.ceil(total / workers / budget)))
    batches: list[list[int]] = []
    tokens = padding = width = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        full = tokens >= share
        tokens, padding = tokens + lengths[index], padding + width - lengths[index]
        if not batches or full or tokens > budget or padding > budget / 3:
            batches.append([])
            tokens, padding, width = lengths[index], 0, lengths[index]
        batches[-1].append(index)
    return batches

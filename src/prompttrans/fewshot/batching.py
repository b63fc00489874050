"""Grouping rows of like length, so that attention meets little padding."""

from collections.abc import Sequence

BATCH_TOKENS = 2048  # Past this the activations leave a CPU's cache, and nothing is gained.


def length_batches(lengths: Sequence[int], budget: int = BATCH_TOKENS) -> list[list[int]]:
    """Indices, in batches of at most `budget` tokens. A row longer than that is alone.

    A batch also ends when its padding, which only attention pays for, would cost more than another pass.

    >>> length_batches([10, 300, 12, 11], budget=1000)
    [[1], [2, 3, 0]]
    """
    batches: list[list[int]] = []
    tokens = padding = width = 0
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        tokens, padding = tokens + lengths[index], padding + width - lengths[index]
        if not batches or tokens > budget or padding > budget / 4:
            batches.append([])
            tokens, padding, width = lengths[index], 0, lengths[index]
        batches[-1].append(index)
    return batches

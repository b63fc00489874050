"""Grouping rows of like length, so that little of a pass is padding."""

from collections.abc import Sequence

BATCH_TOKENS = 2048  # Past this the activations leave a CPU's cache, and nothing is gained.
_PASS_COST = 96  # Streaming the weights for one more pass takes about as long as this many tokens.


def length_batches(lengths: Sequence[int], budget: int = BATCH_TOKENS) -> list[list[int]]:
    """Indices, in batches of at most `budget` padded tokens. A row longer than that is alone.

    >>> length_batches([10, 300, 12, 11], budget=1000)
    [[1], [2, 3, 0]]
    """
    batches: list[list[int]] = []
    order = sorted(range(len(lengths)), key=lambda index: -lengths[index])
    for place, index in enumerate(order):
        if batches:
            width = lengths[batches[-1][0]]
            room = min(budget // width - len(batches[-1]), len(order) - place)
            if room > 0 and (width - lengths[index]) * room <= _PASS_COST:
                batches[-1].append(index)
                continue
        batches.append([index])
    return batches

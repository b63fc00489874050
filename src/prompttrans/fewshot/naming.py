"""Names for classes whose labels mean nothing, such as 0 and 1. The model is far more accurate with words."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

_WORD = re.compile("[a-z]{2,}")
_PLAUSIBILITY = 0.15  # weight of a word's own log probability, against how well it sets the class apart
_LEAST_SPREAD = 2.0  # of log probabilities, which one example a class cannot show


def are_nameless(labels: Sequence[str]) -> bool:
    """Whether no word tells any label from another.

    >>> are_nameless(["0", "1"]), are_nameless(["class A", "class B"]), are_nameless(["spam", "not spam"])
    (True, True, False)
    """
    return len({frozenset(_WORD.findall(label.lower())) for label in labels}) == 1


def choose_words(log_probabilities: Tensor, targets: Tensor) -> list[int]:
    """A different word for each class: one that the decoder would say of its examples, and not of others'.

    `log_probabilities` is [examples, words], and `targets` [examples, classes].

    >>> choose_words(torch.tensor([[-1.0, -2, -9], [-1, -9, -2]]), torch.eye(2))
    [1, 2]
    """
    means = targets.T @ log_probabilities / targets.sum(0).clamp_min(1)[:, None]
    others = (means.sum(0) - means) / (len(means) - 1)
    spread = (log_probabilities - targets @ means / targets.sum(1, keepdim=True)).std(0, correction=0)
    merit = (means - others) / (spread + spread.median()).clamp_min(_LEAST_SPREAD) + _PLAUSIBILITY * means
    chosen = [0] * len(means)
    for _ in means:
        column, word = divmod(int(merit.argmax()), merit.shape[1])
        chosen[column], merit[column], merit[:, word] = word, -torch.inf, -torch.inf
    return chosen

"""Noticing rows that resemble no class. Confidence cannot: it only compares the classes with each other."""

from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor

from prompttrans.fewshot.readout import Evidence

STRANGE = "unsure: it resembles none of the examples"
MIN_EXAMPLES = 6  # Fewer do not show how far apart a task's texts usually are.
_DEVIATIONS = 2.5


@dataclass(frozen=True)
class Resemblance:
    """A row is strange if its nearest example is much less like it than the examples' own nearest are."""

    examples: Tensor
    least: float  # cosine

    @classmethod
    def fit(cls, evidence: Evidence) -> Self:
        examples = _directions(evidence)
        if len(examples) < MIN_EXAMPLES:
            return cls(examples, -torch.inf)
        count, cosines = len(examples), (examples @ examples.T).fill_diagonal_(0)
        spread, mean = torch.std_mean(cosines.amax(1))
        # Few examples estimate the spread badly, so the margin is wider for them.
        least = mean - _DEVIATIONS * spread * (1 + 4 / count)
        # Examples that come in near copies would set the bar at 1. It is never above that of a typical pair.
        return cls(examples, float(least.minimum(cosines.sum() / (count * (count - 1)))))

    def notes(self, evidence: Evidence) -> list[str]:
        nearest = (_directions(evidence) @ self.examples.T).amax(1)
        return [STRANGE * strange for strange in (nearest < self.least).tolist()]


def _directions(evidence: Evidence) -> Tensor:
    """Of each text's mean state. Centring on the examples would remove what they have in common."""
    return F.normalize(evidence.features[:, 0], dim=-1)

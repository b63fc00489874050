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
        spread, mean = torch.std_mean((examples @ examples.T).fill_diagonal_(-1).amax(1))
        # Few examples estimate the spread badly, so the margin is wider for them.
        return cls(examples, float(mean - _DEVIATIONS * spread * (1 + 4 / len(examples))))

    def notes(self, evidence: Evidence) -> list[str]:
        nearest = (_directions(evidence) @ self.examples.T).amax(1)
        return [STRANGE * strange for strange in (nearest < self.least).tolist()]


def _directions(evidence: Evidence) -> Tensor:
    """Of each text's mean state. Centring on the examples would remove what they have in common."""
    return F.normalize(evidence.features[:, 0], dim=-1)

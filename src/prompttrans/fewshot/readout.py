"""From examples' evidence to a classifier, in closed form.

It is a Gaussian process whose kernel compares features and whose prior mean is the label words' scores. Each
label's name counts as one more example. Leave-one-out error has a closed form too, and weighs every setting
on a small grid against the meta-learned defaults. Logits are linear in the evidence, so the weighted grid
collapses to one matrix, and a row costs the same however many examples there are.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# Multiples of the defaults, each with its log prior.
_RIDGES = {0.25: -0.7, 1.0: 0.0, 4.0: -0.7}
_NAME_NOISES = {1.0: 0.0, 1e4: -1.0}  # The second ignores the names, which may mislead.
_WORD_WEIGHTS = {0.0: -1.0, 0.5: -0.3, 1.0: 0.0, 2.0: -0.7, 4.0: -2.5}
_SCALES = {math.exp(step / 3): -((step / 3) ** 2) for step in range(-7, 5)}
_THRESHOLDS = {0.2: -1.0, 0.3: 0.0, 0.4: 0.0, 0.5: -1.0}  # where a label starts to apply, in multilabel mode
_MAX_JUDGED_CELLS = 20_000  # examples x classes that judge the grid; more would not change the choice


@dataclass(frozen=True)
class Evidence:
    """What the model makes of some texts. It never depends on their own labels."""

    features: Tensor  # [rows, groups, d_model], with any embedder's output as a further group
    words: Tensor  # [rows, classes]

    def __getitem__(self, rows: slice | list[int]) -> "Evidence":
        return Evidence(self.features[rows], self.words[rows])

    @classmethod
    def concatenate(cls, parts: Sequence[Self]) -> Self:
        return cls(torch.cat([part.features for part in parts]), torch.cat([part.words for part in parts]))


class ReadoutDefaults(nn.Module):
    """Meta-learned through the closed form, from values that suited the validation tasks."""

    def __init__(self, groups: int, embedded: bool = False):
        super().__init__()
        self.group_logits = nn.Parameter(torch.zeros(groups))
        # The embedder's logit at two classes, and its growth: many classes are mostly close topics.
        self.embedder_logit = nn.Parameter(torch.tensor([-0.5, 0.7])) if embedded else None
        self.log_ridge = nn.Parameter(torch.tensor(0.0))
        self.log_word_weight = nn.Parameter(torch.tensor(math.log(0.14)))
        self.log_scale = nn.Parameter(torch.tensor(math.log(3.3)))
        self.scale_growth = nn.Parameter(torch.tensor(0.7))  # with the log of the number of classes
        self.size_penalty = nn.Parameter(torch.tensor(1.0))  # undoes the pull of classes with more examples
        self.log_trust = nn.Parameter(torch.tensor(-1.0))  # in leave-one-out error, against these defaults

    def group_weights(self, classes: int) -> Tensor:
        if self.embedder_logit is None:
            return self.group_logits.softmax(0)
        logit = self.embedder_logit[:1] + self.embedder_logit[1] * math.log(classes / 2)
        return torch.cat([self.group_logits, logit]).softmax(0)


@dataclass(frozen=True)
class Scaler:
    """Centres and scales evidence on the examples. Features end with length 1, so products are cosines."""

    centre: Tensor
    spread: Tensor
    group_weights: Tensor
    word_centre: Tensor
    word_spread: Tensor

    @classmethod
    def fit(cls, examples: Evidence, balance: Tensor, group_weights: Tensor) -> Self:
        centre, word_centre = torch.tensordot(balance, examples.features, 1), balance @ examples.words
        variance = (examples.features - centre).square().mean(0)
        # Few examples estimate a variance badly, so each is shrunk towards the typical one.
        spread = (variance + variance.median(-1, keepdim=True).values + 1e-12).sqrt()
        word_variance = (examples.words - word_centre).var(1, correction=0).mean()
        return cls(
            centre, spread, group_weights, word_centre, ((word_variance + 0.01) * len(word_centre)).sqrt()
        )

    def __call__(self, evidence: Evidence) -> tuple[Tensor, Tensor]:
        features = F.normalize((evidence.features - self.centre) / self.spread, dim=-1)
        words = (evidence.words - self.word_centre) / self.word_spread
        return (features * self.group_weights.sqrt()[:, None]).flatten(1), words - words.mean(1, keepdim=True)


@dataclass(frozen=True)
class Readout:
    scaler: Scaler
    anchors: Tensor  # [examples + names, features]
    pulls: Tensor  # [examples + names, classes] the dual solution
    weights: Tensor  # [features, classes]
    word_weight: Tensor
    bias: Tensor

    @classmethod
    def fit(
        cls, defaults: ReadoutDefaults, evidence: Evidence, targets: Tensor, multilabel: bool = False
    ) -> Self:
        """`targets` is [examples, classes], of 0 and 1. `evidence` has the examples, then the names."""
        count, classes = targets.shape
        sizes = targets.sum(0)
        balance = F.normalize(targets @ sizes.reciprocal(), p=1, dim=0)
        scaler = Scaler.fit(evidence[:count], balance, defaults.group_weights(classes))
        anchors, words = scaler(evidence)
        goals = torch.cat([targets, torch.eye(classes, device=targets.device)])
        # The 1 is an intercept. Without it, centred features let the others give a left-out label away.
        kernel = anchors @ anchors.T + 1

        def axis(choices: dict[float, float]) -> tuple[Tensor, Tensor]:
            return targets.new_tensor(list(choices)), targets.new_tensor(list(choices.values()))

        word_weights, word_priors = axis(_WORD_WEIGHTS)
        word_weights = word_weights * defaults.log_word_weight.exp()
        scales, scale_priors = axis(_SCALES)
        growth = math.log(2.5) if multilabel else defaults.scale_growth * math.log(classes / 2)
        scales = scales * (defaults.log_scale + growth).exp()
        thresholds, threshold_priors = axis(_THRESHOLDS if multilabel else {0.0: 0.0})
        priors = word_priors[:, None, None] + scale_priors[:, None] + threshold_priors
        size_bias = -defaults.size_penalty * sizes.log() * (not multilabel)
        # A class's only example says nothing about settings: without it the class is gone.
        judges = (targets @ (sizes == 1).float() == 0).nonzero()[:, 0]
        judges = judges[:: 1 + len(judges) * classes // _MAX_JUDGED_CELLS]

        solutions, log_posterior = [], []
        for ridge, ridge_prior in _RIDGES.items():
            for name_noise, name_prior in _NAME_NOISES.items():
                noise = (
                    targets.new_tensor([1.0] * count + [name_noise] * classes)
                    * ridge
                    * defaults.log_ridge.exp()
                )
                solution, residuals = solve_ridge(kernel, noise, torch.stack([goals, words]))
                with torch.no_grad():
                    missed, word_missed = residuals[:, judges]
                    scores = targets[judges] - missed + word_weights[:, None, None] * word_missed
                    logits = (scores[:, None, None] - thresholds[:, None, None]) * scales[:, None, None, None]
                    fit = _log_likelihood(logits + size_bias, targets[judges], multilabel) @ (
                        count * balance[judges]
                    )
                solutions.append(solution)
                log_posterior.append(fit * defaults.log_trust.exp() + priors + ridge_prior + name_prior)

        # [solution, word weight, scale, threshold], each cell's posterior times its scale
        grid = torch.stack(log_posterior)
        grid = grid.flatten().softmax(0).view_as(grid) * scales[:, None]
        shares = torch.stack([grid.sum((1, 2, 3)), -grid.sum((2, 3)) @ word_weights], 1)
        pulls = torch.tensordot(shares, torch.stack(solutions), 2)
        bias = pulls.sum(0) + size_bias - grid.sum((0, 1, 2)) @ thresholds
        return cls(scaler, anchors, pulls, anchors.T @ pulls, -shares[:, 1].sum(), bias)

    def logits(self, evidence: Evidence) -> Tensor:
        features, words = self.scaler(evidence)
        return features @ self.weights + self.word_weight * words + self.bias

    def influence(self, evidence: Evidence, classes: Tensor) -> Tensor:
        """What each example, then each name, adds to each row's logit for its class in `classes`."""
        return self.scaler(evidence)[0] @ self.anchors.T * self.pulls.T[classes]


def solve_ridge(kernel: Tensor, noise: Tensor, goals: Tensor) -> tuple[Tensor, Tensor]:
    """The dual solution for `goals` [..., n, classes], and each row's error had it been left out."""
    # The unchecked form lets a NaN through, to be reported by whoever uses the scores.
    inverse = torch.cholesky_inverse(torch.linalg.cholesky_ex(kernel + noise.diag()).L)
    solution = inverse @ goals
    return solution, solution / inverse.diagonal()[:, None]


def _log_likelihood(logits: Tensor, targets: Tensor, multilabel: bool) -> Tensor:
    if multilabel:
        return F.logsigmoid(logits * (2 * targets - 1)).sum(-1)
    return (logits.log_softmax(-1) * targets).sum(-1)

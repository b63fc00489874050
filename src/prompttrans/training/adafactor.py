"""Adafactor as T5 used it. PyTorch's own caps the rate, and factors every matrix."""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor

from prompttrans.training.sharding import shard_like, whole

_FACTORED_FROM = 128
_EPSILON = 1e-30
_LEAST_SCALE = 1e-3


class Adafactor(torch.optim.Optimizer):
    """No momentum, and a matrix keeps only its rows' and columns' mean squares.

    `lr` is relative to each tensor's size: 0.01 for pre-training and 0.001 for fine-tuning.
    The state is so small that every process keeps all of it, even for sharded weights.
    """

    def __init__(self, parameters: Iterable[Any], lr: float):
        super().__init__(parameters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        """Uses the gradients up."""
        for group in self.param_groups:
            for parameter in group["params"]:
                if parameter.grad is not None:
                    self._update(parameter, group["lr"])

    def _update(self, parameter: Tensor, rate: float) -> None:
        assert parameter.grad is not None
        gradient, state = whole(parameter.grad), self.state[parameter]
        state["step"] = state.get("step", 0) + 1

        def average(name: str, squares: Tensor) -> Tensor:
            squares.add_(_EPSILON)
            return state.setdefault(name, squares).lerp_(squares, state["step"] ** -0.8)

        if gradient.dim() == 2 and min(gradient.shape) >= _FACTORED_FROM:
            squares = gradient.square()
            rows, columns = average("rows", squares.mean(1)), average("columns", squares.mean(0))
            update = gradient.mul_((rows / rows.mean()).rsqrt_()[:, None]).mul_(columns.rsqrt())
        else:
            update = gradient.mul_(average("squares", gradient.square()).rsqrt())
        size = rate * _rms(parameter).clamp_min(_LEAST_SCALE) / _rms(update).clamp_min(1)
        parameter.sub_(shard_like(update.mul_(size), parameter))


def _rms(x: Tensor) -> Tensor:
    return whole(torch.linalg.vector_norm(x)) / x.numel() ** 0.5

"""T5's linear layer: plain while it trains, and a fast kernel once it is frozen."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, Self, get_args

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.errors import InputError
from prompttrans.t5.kernels import Int8Kernel, Kernel, float_kernel, has_bf16, has_int8

PrecisionName = Literal["auto", "int8", "bf16", "fp32"]


@dataclass(frozen=True)
class Precision:
    """How a frozen model computes. The residual stream is fp32 in every case."""

    name: str
    device: torch.device
    dtype: torch.dtype  # of the activations inside a sublayer

    @classmethod
    def choose(cls, name: str = "auto", device: str | torch.device = "auto") -> Self:
        if name not in get_args(PrecisionName):
            reason = "T5's activations overflow fp16" if "16" in name else "there is no such precision"
            raise InputError(f"Cannot use {name}: {reason}. Choose auto, int8, bf16 or fp32.")
        if device == "auto":
            device = "cuda" if torch.cuda.is_available() else "cpu"
        try:
            device = torch.empty(0, device=device).device
        except (RuntimeError, AssertionError, ImportError) as error:
            raise InputError(f"Cannot use the device {device} ({error}). Try cpu.") from error
        if name == "auto":
            name = "int8" if has_int8(device) else "bf16" if has_bf16(device) else "fp32"
        if name == "int8" and not has_int8(device):
            raise InputError("int8 needs an x86 processor with AVX2. Choose the precision auto.")
        half = name == "bf16" or (name == "int8" and has_bf16(device))
        return cls(name, device, torch.bfloat16 if half else torch.float32)


class Projection(nn.Module):
    """Named matrices that read the same input, such as q, k and v. Returns one output for each."""

    int8 = False

    def __init__(self, d_in: int, **widths: int):
        super().__init__()
        self.weights = nn.ParameterDict(
            [(name, torch.empty(width, d_in).normal_(std=d_in**-0.5)) for name, width in widths.items()]
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(F.linear(x, weight) for weight in self.weights.values())


class FrozenProjection(nn.Module):
    """A `Projection` as one kernel. It has no parameters, so no optimiser can reach its weights."""

    def __init__(self, weights: Mapping[str, Tensor], precision: Precision, int8: bool, keep: bool):
        """A kernel's layout is opaque, so backward passes and folded attention must `keep` a plain copy."""
        super().__init__()
        self.device, self.dtype, self.int8 = precision.device, precision.dtype, int8
        self.widths = [len(weight) for weight in weights.values()]
        self.weights = {name: w.to(self.device, self.dtype, copy=True) for name, w in weights.items() if keep}
        if not keep:
            self.kernel = self._pack(list(weights.values()))

    @cached_property
    def kernel(self) -> Kernel:
        """Kept weights are packed at first use. Classifying with a late cue never uses the kernel."""
        return self._pack(list(self.weights.values()))

    @cached_property
    def transposed(self) -> Kernel:
        if not self.weights:
            raise RuntimeError("Gradients pass through a frozen T5 only if it is loaded with `backward`.")
        return float_kernel(torch.cat(list(self.weights.values())).T)

    def _pack(self, weights: list[Tensor]) -> Kernel:
        if self.int8:
            return Int8Kernel(weights, self.dtype)
        return float_kernel(torch.cat([weight.to(self.device, self.dtype) for weight in weights]))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        y = _FrozenProduct.apply(x, self) if x.requires_grad and torch.is_grad_enabled() else self.kernel(x)
        return y.split(self.widths, -1) if len(self.widths) > 1 else (y,)


class _FrozenProduct(torch.autograd.Function):
    """Saves no activation: only a weight's gradient would need one. Rounding passes straight through."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: FrozenProjection) -> Tensor:
        ctx.layer = layer
        return layer.kernel(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.transposed(gradient), None

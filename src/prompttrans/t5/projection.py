"""T5's linear layer: plain while it trains, and a fast kernel once it is frozen."""

from collections.abc import Mapping
from dataclasses import dataclass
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

    def __init__(self, d_in: int, **widths: int):
        super().__init__()
        self.weights = nn.ParameterDict(
            [(name, torch.empty(width, d_in).normal_(std=d_in**-0.5)) for name, width in widths.items()]
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        return tuple(F.linear(x, weight) for weight in self.weights.values())


class FrozenProjection(nn.Module):
    """A `Projection` as one kernel. It has no parameters, so no optimiser can reach its weights."""

    def __init__(self, weights: Mapping[str, Tensor], precision: Precision, int8: bool, keep_weights: bool):
        super().__init__()
        self.dtype = precision.dtype
        self.widths = [len(weight) for weight in weights.values()]
        fused = torch.cat(list(weights.values())).to(precision.device)
        self.kernel: Kernel = Int8Kernel(fused, self.dtype) if int8 else float_kernel(fused.to(self.dtype))
        self.transposed: Kernel | None = None
        # The kernel's layout is opaque, so backward passes and folded attention need a plain copy.
        parts = fused.to(self.dtype).split(self.widths) if keep_weights else ()
        self.weights = dict(zip(weights, parts, strict=False))

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        x = x.to(self.dtype)
        y = _FrozenProduct.apply(x, self) if x.requires_grad and torch.is_grad_enabled() else self.kernel(x)
        return y.split(self.widths, -1) if len(self.widths) > 1 else (y,)

    def input_gradient(self, output_gradient: Tensor) -> Tensor:
        if self.transposed is None:
            if not self.weights:
                raise RuntimeError("Gradients pass through a frozen T5 only if it is loaded with `backward`.")
            self.transposed = float_kernel(torch.cat(list(self.weights.values())).T)
        return self.transposed(output_gradient)


class _FrozenProduct(torch.autograd.Function):
    """Saves no activation: only a weight's gradient would need one. Rounding passes straight through."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: FrozenProjection) -> Tensor:
        ctx.layer = layer
        return layer.kernel(x)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return ctx.layer.input_gradient(gradient), None

"""Products and a softmax, as fast as the machine allows. All private PyTorch operators live here."""

import platform
from collections.abc import Callable, Sequence
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

Kernel = Callable[[Tensor], Tensor]  # x [..., d_in] -> x @ weight.T
_TYPICAL_ROWS = 256  # oneDNN picks a weight layout for this many rows; any number works with it
_SMALL_SOFTMAX = 1 << 16  # Below this, compiling a kernel for the shape costs more than it saves.


@cache
def has_int8(device: torch.device) -> bool:
    """Whether oneDNN's x86 int8 kernels serve this device. Elsewhere it falls to a very slow reference."""
    on_x86 = device.type == "cpu" and platform.machine().lower() in ("x86_64", "amd64")
    vectorised = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return on_x86 and vectorised and torch.backends.mkldnn.is_available()


@cache
def has_bf16(device: torch.device) -> bool:
    """Whether the device computes in bfloat16 natively. Emulating it is slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return (
        has_int8(device)
        and torch.cpu._is_avx512_bf16_supported()
        and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    )


def float_kernel(weight: Tensor) -> Kernel:
    """Multiply in the weight's own type, with the weight prepacked where oneDNN can do that."""
    dtype = weight.dtype
    if not (has_bf16 if dtype == torch.bfloat16 else has_int8)(weight.device):
        return lambda x: F.linear(x.to(dtype), weight)
    packed = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS)
    return lambda x: torch.ops.mkldnn._linear_pointwise(
        x.to(dtype).contiguous(), packed, None, "none", [], ""
    )


class Int8Kernel:
    """Weights are scaled by output channel and activations by token, so rows never affect each other."""

    def __init__(self, weights: Sequence[Tensor], dtype: torch.dtype, levels: int | None = None):
        """`weights` are stacked, and products come out in `dtype`."""
        rounded = [_round_rows(weight.float(), levels or _weight_levels()) for weight in weights]
        matrix, steps = map(torch.cat, zip(*rounded, strict=True))
        self.dtype, self.scales, self.zeros = dtype, steps[:, 0], torch.zeros(len(matrix), dtype=torch.long)
        self.packed = torch.ops.onednn.qlinear_prepack(matrix, [_TYPICAL_ROWS, matrix.shape[1]])

    def __call__(self, x: Tensor) -> Tensor:
        signed, step = _round_rows(x, 126)  # Not 127, because a bfloat16 product can round up by one.
        # oneDNN is fast only for unsigned activations. Flipping the sign bit adds the zero point, 128.
        unsigned = signed.view(torch.uint8).bitwise_xor_(128)
        y = self.multiply(unsigned.reshape(-1, x.shape[-1]))
        return y.view(*x.shape[:-1], -1).mul_(step.to(self.dtype))

    def multiply(self, unsigned: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise(
            unsigned, 1.0, 128, self.packed, self.scales, self.zeros, None, 1.0, 0, self.dtype, "none", [], ""
        )


def _round_rows(x: Tensor, levels: int) -> tuple[Tensor, Tensor]:
    """Integers up to `levels`, and the step that each row's stand for."""
    if x.dtype == torch.bfloat16:
        # Positive floats sort as their bits do, and integers compare much faster than bfloat16.
        peak = x.abs().view(torch.int16).amax(-1, keepdim=True).view(x.dtype)
    else:
        peak = x.amax(-1, keepdim=True).maximum(x.amin(-1, keepdim=True).neg_())
    scale = peak.clamp_min_(1e-20).div_(levels).reciprocal_()
    return (x * scale).round_().to(torch.int8), scale.float().reciprocal_()


def softmax(scores: Tensor) -> Tensor:
    """Over the last dimension. For short rows of bfloat16, oneDNN's is four times as fast as PyTorch's."""
    onednn = scores.dtype == torch.bfloat16 and scores.is_cpu and has_bf16(scores.device)
    if onednn and not scores.requires_grad and scores.numel() >= _SMALL_SOFTMAX:
        return scores.to_mkldnn().softmax(-1).to_dense()
    return scores.softmax(-1)


@cache
def _weight_levels() -> int:
    """127, or 63 on a processor without VNNI, where pairs of products saturate in 16 bits."""
    ones = torch.ones(64, 64)
    sums = Int8Kernel([ones], torch.float32, levels=127)(ones)
    return 127 if torch.allclose(sums, 64 * ones) else 63

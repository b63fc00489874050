"""Products with a frozen matrix, as fast as the machine allows. All private PyTorch operators live here."""

import platform
from collections.abc import Callable
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor

Kernel = Callable[[Tensor], Tensor]  # x [..., d_in] -> x @ weight.T
_TYPICAL_ROWS = 256  # oneDNN picks a weight layout for this many rows; any number works with it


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

    def __init__(self, weight: Tensor, dtype: torch.dtype, levels: int | None = None):
        self.dtype = dtype
        self.scales = weight.abs().amax(1).float().clamp_min(1e-12) / (levels or _weight_levels())
        self.zeros = torch.zeros(len(weight), dtype=torch.long)
        rounded = (weight / self.scales[:, None]).round_().to(torch.int8)
        self.packed = torch.ops.onednn.qlinear_prepack(rounded, [_TYPICAL_ROWS, weight.shape[1]])

    def __call__(self, x: Tensor) -> Tensor:
        # Positive floats sort as their bits do, and integers compare much faster than bfloat16.
        bits = x.abs().view(torch.int16 if x.element_size() == 2 else torch.int32)
        # 126, because a bfloat16 quotient can round up by one step.
        step = bits.amax(-1, keepdim=True).view(x.dtype).clamp_min_(1e-20).div_(126)
        # oneDNN is fast only for unsigned activations. Flipping the sign bit adds the zero point, 128.
        unsigned = (x / step).round_().to(torch.int8).view(torch.uint8).bitwise_xor_(128)
        y = torch.ops.onednn.qlinear_pointwise(
            unsigned.reshape(-1, x.shape[-1]), 1.0, 128, self.packed, self.scales, self.zeros,
            None, 1.0, 0, self.dtype, "none", [], "",
        )  # fmt: skip
        return y.view(*x.shape[:-1], -1).mul_(step)


@cache
def _weight_levels() -> int:
    """127, or 63 on a processor without VNNI, where pairs of products saturate in 16 bits."""
    ones = torch.ones(64, 64)
    exact = torch.allclose(Int8Kernel(ones, torch.float32, levels=127)(ones), ones @ ones)
    return 127 if exact else 63

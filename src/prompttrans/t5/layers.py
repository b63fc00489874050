"""T5's three sublayers. Each normalises its input and adds its result to the residual stream."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.t5.attention import FoldedStates, KeysValues, Source, attend, split_heads
from prompttrans.t5.config import T5Config
from prompttrans.t5.dropout import dropout
from prompttrans.t5.packing import Packing
from prompttrans.t5.projection import Projection


class Norm(nn.Module):
    """RMS norm, spelt out because `F.rms_norm` takes twice as long on a CPU."""

    def __init__(self, config: T5Config):
        super().__init__()
        self.epsilon = config.epsilon
        self.weight = nn.Parameter(torch.ones(config.d_model))

    def forward(self, x: Tensor) -> Tensor:
        mean_square = torch.linalg.vector_norm(x, dim=-1, keepdim=True).square() / x.shape[-1]
        return (x * (mean_square + self.epsilon).rsqrt()).mul_(self.weight)


class Sublayer(nn.Module):
    def __init__(self, config: T5Config, d_inner: int, output_name: str = "o"):
        super().__init__()
        self.config = config
        self.norm = Norm(config)
        self.output = Projection(d_inner, **{output_name: config.d_model})

    @property
    def dropout(self) -> float:
        return self.config.dropout if self.training else 0.0

    def split(self, x: Tensor, packing: Packing | None) -> Tensor:
        return split_heads(packing.unpack(x) if packing else x, self.config.heads)

    def add(self, x: Tensor, inner: Tensor) -> Tensor:
        return x + dropout(self.output(inner)[0], self.dropout)


class SelfAttention(Sublayer):
    def __init__(self, config: T5Config):
        inner = config.heads * config.d_kv
        super().__init__(config, inner)
        self.input = Projection(config.d_model, q=inner, k=inner, v=inner)
        nn.init.normal_(self.input.weights["q"], std=(config.d_model * config.d_kv) ** -0.5)

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        context: KeysValues | None = None,
        past: KeysValues | None = None,
        packing: Packing | None = None,
    ) -> tuple[Tensor, KeysValues]:
        """`x` attends to `context`, `past` and itself. Returns it with `past` extended by its own keys."""
        queries, keys, values = (self.split(part, packing) for part in self.input(self.norm(x)))
        own = KeysValues(keys, values) if past is None else past.extend(KeysValues(keys, values))
        mixed = attend(queries, [own] if context is None else [context, own], bias, self.dropout)
        return self.add(x, packing.pack(mixed) if packing else mixed), own


class CrossAttention(Sublayer):
    def __init__(self, config: T5Config, d_memory: int | None = None):
        inner = config.heads * config.d_kv
        super().__init__(config, inner)
        self.input = Projection(config.d_model, q=inner)
        self.memory = Projection(d_memory or config.d_model, k=inner, v=inner)
        nn.init.normal_(self.input.weights["q"], std=(config.d_model * config.d_kv) ** -0.5)

    def project(self, states: Tensor, packing: Packing | None = None) -> KeysValues:
        return KeysValues(*(self.split(part, packing) for part in self.memory(states)))

    def fold(self, states: Tensor) -> FoldedStates:
        keys, values = (self.memory.weights[name].unflatten(0, (self.config.heads, -1)) for name in "kv")
        return FoldedStates(states.to(keys.dtype), keys, values)

    def forward(
        self, x: Tensor, sources: Sequence[Source], bias: Tensor, packing: Packing | None = None
    ) -> Tensor:
        mixed = attend(self.split(self.input(self.norm(x))[0], packing), sources, bias, self.dropout)
        return self.add(x, packing.pack(mixed) if packing else mixed)


class FeedForward(Sublayer):
    def __init__(self, config: T5Config):
        super().__init__(config, config.d_ff, "wo")
        names = ("wi_0", "wi_1") if config.gated else ("wi",)
        self.input = Projection(config.d_model, **dict.fromkeys(names, config.d_ff))

    def forward(self, x: Tensor) -> Tensor:
        hidden, *gate = self.input(self.norm(x))
        if gate:
            # T5 has the tanh form. The erf form is five times as fast, and 8 bits cannot tell them apart.
            form = "none" if self.input.int8 or hidden.dtype == torch.bfloat16 else "tanh"
            hidden = F.gelu(hidden.contiguous(), approximate=form).mul_(gate[0])
        else:
            hidden = hidden.relu()
        return self.add(x, dropout(hidden, self.dropout))

"""The shape of a T5, and its spelling in a `transformers` config.json."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

from prompttrans.errors import InputError

PAD, EOS, UNKNOWN = 0, 1, 2  # PAD also starts the decoder.

Architecture = Literal["encoder-decoder", "shared", "language-model", "prefix-lm"]
_SINGLE_STACK = "t5-single-stack"  # A type of its own, so that `transformers` adds no random encoder.

_HUB_NAMES = {
    "vocab_size": "vocab_size",
    "d_model": "d_model",
    "d_ff": "d_ff",
    "d_kv": "d_kv",
    "heads": "num_heads",
    "encoder_layers": "num_layers",
    "decoder_layers": "num_decoder_layers",
    "buckets": "relative_attention_num_buckets",
    "max_distance": "relative_attention_max_distance",
    "dropout": "dropout_rate",
    "epsilon": "layer_norm_epsilon",
}


@dataclass(frozen=True)
class T5Config:
    """The defaults are T5 1.0 Small. Version 1.1 and Flan are `gated`, and neither `tied` nor `scaled`."""

    vocab_size: int = 32128
    d_model: int = 512
    d_ff: int = 2048
    d_kv: int = 64
    heads: int = 8
    encoder_layers: int = 6
    decoder_layers: int = 6
    buckets: int = 32
    max_distance: int = 128
    dropout: float = 0.1
    epsilon: float = 1e-6
    gated: bool = False  # gelu(Wi0 x) * Wi1 x, where 1.0 has relu(Wi x)
    tied: bool = True  # the output head is the embedding
    scaled: bool = True  # decoder states are multiplied by d_model ** -0.5 before the head
    architecture: Architecture = "encoder-decoder"  # The last two have only a decoder.
    escaped: bool = False  # it was trained on text that `Tokenizer.escape` had rewritten

    @property
    def single_stack(self) -> bool:
        return self.architecture in ("language-model", "prefix-lm")

    @classmethod
    def from_hub(cls, config: dict[str, Any], tied: bool) -> Self:
        """`tied` has to come from the weights, because transformers 5 calls every T5 tied."""
        activation = config.get("feed_forward_proj", "relu")
        architecture = config.get("prompttrans_architecture", cls.architecture)
        is_t5 = config.get("model_type") in ("t5", _SINGLE_STACK) and architecture in get_args(Architecture)
        if not is_t5 or activation not in ("relu", "gated-gelu"):
            raise InputError(
                f"This is a {config.get('model_type')} model with {activation} layers. "
                "Use a T5 1.0, T5 1.1 or Flan-T5 checkpoint."
            )
        sizes = {ours: config[hub] for ours, hub in _HUB_NAMES.items() if config.get(hub) is not None}
        sizes.setdefault("decoder_layers", sizes.get("encoder_layers", cls.encoder_layers))
        scaled = config.get("scale_decoder_outputs", config.get("tie_word_embeddings", True))
        return cls(
            **sizes,
            gated=activation == "gated-gelu",
            tied=tied,
            scaled=scaled,
            architecture=architecture,
            escaped=config.get("prompttrans_escaped", False),
        )

    def to_hub(self) -> dict[str, Any]:
        return {
            "architectures": ["T5ForConditionalGeneration"],
            "model_type": _SINGLE_STACK if self.single_stack else "t5",
            "prompttrans_architecture": self.architecture,
            "prompttrans_escaped": self.escaped,
            **{hub: getattr(self, ours) for ours, hub in _HUB_NAMES.items()},
            "feed_forward_proj": "gated-gelu" if self.gated else "relu",
            "tie_word_embeddings": self.tied,
            "scale_decoder_outputs": self.scaled,
            "pad_token_id": PAD,
            "eos_token_id": EOS,
            "decoder_start_token_id": PAD,
        }

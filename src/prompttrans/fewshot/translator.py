"""Everything that meta-training learns. The backbone is not here, and never changes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Self

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from prompttrans.errors import InputError
from prompttrans.fewshot.context import Gate
from prompttrans.fewshot.cue import PHRASES, initial_phrase_ids
from prompttrans.fewshot.deep import DeepTranslator
from prompttrans.fewshot.embedder import Embedder
from prompttrans.fewshot.late import ClassTranslator
from prompttrans.fewshot.layout import soft_ids
from prompttrans.fewshot.pooler import Pooler
from prompttrans.fewshot.readout import ReadoutDefaults
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.t5.attention import mask_bias
from prompttrans.t5.config import EOS, PAD, T5Config
from prompttrans.t5.layers import CrossAttention, FeedForward, Norm, SelfAttention
from prompttrans.t5.model import T5
from prompttrans.t5.projection import Projection
from prompttrans.t5.tokenizer import Tokenizer, pad

FEATURE_GROUPS = 4  # the text's mean state, the cue's, the pooler's output and the decoder's first state
_COMMON_WORDS = 5000  # Prompts start as words from this front part of the vocabulary (Lester et al. 2021).


class PromptDecoder(nn.Module):
    """The paper's one-step decoder: p_d attends to an example's states, then to itself."""

    def __init__(self, backbone: T5Config, width: int, length: int):
        super().__init__()
        share = width / backbone.d_model
        heads, d_ff = max(1, round(backbone.heads * share)), round(backbone.d_ff * share)
        config = replace(backbone, d_model=width, heads=heads, d_ff=d_ff, dropout=0.0)
        self.prompt = nn.Parameter(torch.randn(length, width))
        self.cross_attention = CrossAttention(config, d_memory=backbone.d_model)
        self.cross_feed_forward = FeedForward(config)
        self.self_attention = SelfAttention(config)
        self.self_feed_forward = FeedForward(config)
        self.norm = Norm(config)
        self.widen = Projection(width, out=backbone.d_model) if share != 1 else None

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        memory = self.cross_attention.project(F.rms_norm(states, states.shape[-1:]))
        x = self.prompt.expand(len(states), -1, -1)
        x = self.cross_feed_forward(self.cross_attention(x, [memory], mask_bias(mask)[:, None]))
        x = self.norm(self.self_feed_forward(self.self_attention(x, x.new_zeros(1, x.shape[1]))[0]))
        return x if self.widen is None else self.widen(x)[0]


class Steering(nn.Module):
    """What each use of the backbone learns for itself."""

    def __init__(self, backbone: T5Config, length: int, shut: bool = True):
        super().__init__()
        self.prompt = nn.Parameter(torch.randn(length, backbone.d_model))  # p_g
        self.encoder_gate, self.decoder_gate = Gate(backbone.heads, shut), Gate(backbone.heads, shut)


class Translator(nn.Module):
    """Prompts are stored in units of a typical embedding, so that one learning rate suits any backbone."""

    unit: Tensor

    def __init__(self, settings: TranslatorSettings, backbone: T5Config):
        super().__init__()
        if settings.late and settings.late.layers >= backbone.encoder_layers:
            raise InputError(f"late.layers must be below the backbone's {backbone.encoder_layers} layers.")
        self.settings = settings
        self.register_buffer("unit", torch.tensor(1.0))
        self.encoder_prompt = nn.Parameter(torch.randn(settings.encoder_prompt, backbone.d_model))  # p_e
        self.decoder = PromptDecoder(backbone, settings.width or backbone.d_model, settings.translated_prompt)
        self.joint_prompt = nn.Parameter(torch.randn(settings.global_prompt, backbone.d_model))  # p_g
        self.classify = Steering(backbone, settings.global_prompt)
        self.generate = Steering(backbone, settings.global_prompt, shut=not settings.deep)
        self.cue_prompt = nn.Parameter(
            torch.randn(sum(size for size, _ in PHRASES.values()), backbone.d_model)
        )
        self.pooler = Pooler(backbone.d_model)
        self.readout = ReadoutDefaults(FEATURE_GROUPS, embedded=bool(settings.embedder_width))
        self.classes = ClassTranslator(backbone.d_model) if settings.late else None
        deep, width = settings.deep, settings.embedder_width
        self.deep = DeepTranslator(backbone, settings.global_prompt, deep.rank) if deep else None
        self.embedder = Embedder(backbone.d_model, width) if width else None

    @classmethod
    def untrained(cls, settings: TranslatorSettings, t5: T5, tokenizer: Tokenizer) -> Self:
        translator = cls(settings, t5.config).to(t5.device)
        words = t5.embedding[3 : min(_COMMON_WORDS, tokenizer.size)].float()
        with torch.no_grad():
            translator.unit = words.square().mean().sqrt()
            for name, prompt in translator.named_parameters():
                if name.endswith("prompt") and not name.startswith(("decoder", "deep")):
                    prompt.copy_(words[torch.randint(len(words), (len(prompt),))] / translator.unit)
            translator.cue_prompt.copy_(t5.embedding[initial_phrase_ids(tokenizer)].float() / translator.unit)
        return translator

    def embed(self, t5: T5, ids: Tensor, prompts: Tensor) -> Tensor:
        """Negative ids come from `prompts`, as `layout` describes."""
        if not len(prompts):  # Then no gradient need pass through the backbone.
            return t5.embed(ids)
        soft = ids < 0
        return t5.embed(ids.clamp_min(0)).index_put((soft,), F.embedding(-1 - ids[soft], prompts) * self.unit)

    def forward(self, t5: T5, examples: Sequence[list[int]]) -> Tensor:
        """Translate each example, on its own, to a soft prompt: [examples, translated_prompt, d_model]."""
        if not self.settings.translated_prompt:
            return self.encoder_prompt.new_zeros(len(examples), 0, t5.config.d_model)
        ids = pad(
            [[*soft_ids(0, len(self.encoder_prompt)), *example, EOS] for example in examples], t5.device
        )
        return self.decoder(t5.encode(self.embed(t5, ids, self.encoder_prompt), ids != PAD), ids != PAD)

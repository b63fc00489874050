"""A translator's shape, and how it lays out a task. These are stored with its weights."""

from typing import Literal

from pydantic import BaseModel, NonNegativeInt, PositiveInt

from prompttrans.fewshot.spec import Pattern

Layout = Literal["augment", "replace-input", "replace-all"]


class LateSettings(BaseModel, frozen=True, extra="forbid"):
    """Compiled classification in which the cue reads the row only in the encoder's top layers."""

    layers: PositiveInt  # in which it does
    examples: PositiveInt = 32  # translated into the classes' prompts


class DeepSettings(BaseModel, frozen=True, extra="forbid"):
    """Compiled generation with prompts at every layer of the context, and no example in the cue."""

    rank: NonNegativeInt  # of the network that translates a layer's states


class TranslatorSettings(BaseModel, frozen=True, extra="forbid"):
    """The defaults are the paper's."""

    backbone: str  # a Hub name or a folder
    width: PositiveInt | None = None  # None is the backbone's. Heads and feed-forward shrink in proportion.
    encoder_prompt: NonNegativeInt = 100  # length of p_e
    translated_prompt: NonNegativeInt = 20  # length of p_d, and so of each example's translation
    global_prompt: PositiveInt = 100  # length of p_g
    classify_layout: Layout = "augment"
    generate_layout: Layout = "augment"
    generate_pattern: Pattern = "joint"
    max_blocks: PositiveInt = 16  # examples in the context
    text_tokens: PositiveInt = 512  # for all their text together
    min_input_tokens: NonNegativeInt = 0  # Examples are left out sooner than have inputs cut below this.
    cue_tokens: NonNegativeInt = 48  # for the labels, or a few examples, in a row's cue
    late: LateSettings | None = None
    deep: DeepSettings | None = None
    embedder_width: NonNegativeInt = 0  # 0 leaves the embedder out

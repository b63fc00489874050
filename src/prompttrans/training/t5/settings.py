"""The recipes of `t5 pretrain` and `t5 finetune`. Their defaults are the talk's, except the objective."""

import math
from typing import Literal, Self

from pydantic import (
    BaseModel,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from prompttrans.data.t5.mixing import Mixing
from prompttrans.data.t5.objectives import Objective
from prompttrans.data.t5.tasks import TaskSettings
from prompttrans.t5.sizes import ModelSettings
from prompttrans.t5.text_model import Decoding
from prompttrans.training.loop import LoopSettings


class FinetuneLoop(LoopSettings, frozen=True):
    steps: PositiveInt = 2**18
    decay: bool | Literal["inverse-sqrt"] = False
    clip_norm: PositiveFloat = math.inf  # Adafactor clips its own updates.
    precision: Literal["auto", "bf16", "fp32"] = "auto"
    checkpoint_every: PositiveInt = 5000


class PretrainLoop(FinetuneLoop, frozen=True):
    steps: PositiveInt = 2**19
    decay: bool | Literal["inverse-sqrt"] = "inverse-sqrt"
    warmup_steps: NonNegativeInt = 10_000


class FinetuneRecipe(Decoding, frozen=True):
    tasks: list[TaskSettings] = Field(default_factory=list)
    max_tasks: PositiveInt | None = None  # of a folder's tasks, if none are named
    mixing: Mixing = Mixing()
    rate: PositiveFloat = 0.001
    batch_tokens: PositiveInt = 65_536  # in each of a step's batches
    dropout: float = Field(default=0.1, ge=0, lt=0.99)
    z_loss: NonNegativeFloat = 1e-4
    score_inputs: bool = False  # A language model learns to predict its inputs too.
    validation_rows: NonNegativeInt = 500  # of each task, at each checkpoint
    gradient_checkpointing: bool = False
    fsdp: bool = False
    loop: FinetuneLoop = FinetuneLoop()


class VocabularySettings(BaseModel, frozen=True, extra="forbid"):
    """That of the model `source`, unless `size` asks for one trained on the text."""

    source: str = "google-t5/t5-small"
    size: int | None = Field(default=None, ge=128)  # ASCII alone takes 94.
    sentinels: NonNegativeInt = 100


class PretrainRecipe(FinetuneRecipe, frozen=True):
    model: ModelSettings = ModelSettings()
    vocabulary: VocabularySettings = VocabularySettings()
    objective: Objective = Objective()
    passage_tokens: int | None = Field(default=None, ge=2)  # `input_tokens` for the text alone
    text_tokens: int | None = Field(default=None, ge=2)  # Use only the text's start, so that it repeats.
    rate: PositiveFloat = 0.01
    loop: PretrainLoop = PretrainLoop()

    @property
    def reads_text(self) -> bool:
        return self.mixing.text_examples != 0

    @property
    def passage_limit(self) -> int:
        return self.passage_tokens or self.input_tokens

    def check_objective(self, sentinels: int) -> None:
        if self.reads_text:
            self.objective.check(self.objective.raw_length(self.passage_limit), sentinels)

    @model_validator(mode="after")
    def _has_data(self) -> Self:
        if not self.reads_text and not self.tasks:
            raise ValueError("with text_examples = 0 there is nothing to train on; name some tasks")
        return self

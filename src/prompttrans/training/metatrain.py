"""Meta-training a translator through the frozen backbone."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from random import Random
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt
from torch import Tensor, nn

from prompttrans.data.corpus import read_corpus
from prompttrans.data.episodes import EpisodeSampler, EpisodeSettings
from prompttrans.errors import InputError
from prompttrans.fewshot.engine import EXAMPLE_TOKENS, Engine, Row
from prompttrans.fewshot.readout import Readout
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.fewshot.spec import Pattern, TaskSpec
from prompttrans.fewshot.translator import Translator
from prompttrans.fewshot.translator_file import FILE_NAME, save_translator
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.projection import Precision, PrecisionName
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.training.loop import LoopSettings, StepReport, start_accelerator, train
from prompttrans.training.run_folder import CHECKPOINT, RunFolder

logger = logging.getLogger(__name__)


class EpisodeKind(BaseModel, frozen=True, extra="forbid"):
    mode: Literal["classify", "generate"]
    pattern: Pattern
    queries: PositiveInt  # for each support set


class Rates(BaseModel, frozen=True, extra="forbid"):
    prompts: NonNegativeFloat
    matrices: NonNegativeFloat
    scalars: NonNegativeFloat = 0.01  # the gates and the readout's defaults
    weight_decay: NonNegativeFloat = 0.0


class MetatrainRecipe(BaseModel, frozen=True, extra="forbid"):
    translator: TranslatorSettings
    loop: LoopSettings
    rates: Rates
    mix: list[EpisodeKind] = Field(min_length=1)  # Steps take these in turn.
    episodes: EpisodeSettings = EpisodeSettings()
    precision: PrecisionName = "auto"  # of the backbone
    word_loss: NonNegativeFloat = 0.0  # weight of the label words' own cross-entropy, beside the readout's
    exclude: list[str] = []  # tasks never to train on


class EpisodeLoss(nn.Module):
    """Only the translator is a submodule, so the backbone is in no optimiser and no checkpoint."""

    def __init__(self, engine: Engine, sampler: EpisodeSampler, recipe: MetatrainRecipe):
        super().__init__()
        self.engine, self.sampler, self.recipe = engine, sampler, recipe
        self.translator = engine.translator

    def forward(self, step: int, rng: Random) -> Tensor:
        kind = self.recipe.mix[step % len(self.recipe.mix)]
        return (self._classification if kind.mode == "classify" else self._generation)(kind, rng)

    def _classification(self, kind: EpisodeKind, rng: Random) -> Tensor:
        episode = self.sampler.classification(rng, kind.queries)
        spec = TaskSpec(examples=tuple(episode.support), mode="classify", pattern=kind.pattern)
        most = self.translator.settings.max_blocks
        prompt = self.engine.prompt(spec, rng.randint(1 + most // 4, most))
        anchors = self.engine.anchor_texts(spec)
        texts = anchors + [text for text, _ in episode.queries]
        tokens = self.engine.tokenize(texts, EXAMPLE_TOKENS)
        rows = [Row(prompt, ids, prompt.block_of(text)) for text, ids in zip(texts, tokens, strict=True)]
        evidence = self.engine.evidence(rows)[prompt]

        readout = Readout.fit(self.translator.readout, evidence[: len(anchors)], self.engine.targets(spec))
        queries = evidence[len(anchors) :]
        gold = torch.tensor(
            [spec.labels.index(label) for _, label in episode.queries], device=self.engine.t5.device
        )
        word_loss = F.cross_entropy(queries.words, gold)
        return F.cross_entropy(readout.logits(queries), gold) + self.recipe.word_loss * word_loss

    def _generation(self, kind: EpisodeKind, rng: Random) -> Tensor:
        episode = self.sampler.generation(rng, kind.queries)
        prompt = self.engine.prompt(
            TaskSpec(examples=tuple(episode.support), mode="generate", pattern=kind.pattern)
        )
        inputs = self.engine.tokenize([text for text, _ in episode.queries], EXAMPLE_TOKENS, exact=True)
        targets = self.engine.tokenize_outputs([output for _, output in episode.queries], EXAMPLE_TOKENS)
        return self.engine.loss([Row(prompt, ids) for ids in inputs], targets)


def build_optimizer(translator: Translator, rates: Rates) -> torch.optim.Optimizer:
    groups: dict[str, list[Tensor]] = {"prompts": [], "scalars": [], "matrices": []}
    for name, parameter in translator.named_parameters():
        scalar = "gate" in name or name.startswith("readout")
        groups["prompts" if name.endswith("prompt") else "scalars" if scalar else "matrices"].append(
            parameter
        )
    return torch.optim.AdamW(
        [
            {
                "params": own,
                "lr": getattr(rates, group),
                "weight_decay": rates.weight_decay * (group != "scalars"),
            }
            for group, own in groups.items()
        ]
    )


def metatrain(
    recipe: MetatrainRecipe,
    data: Path,
    output: Path,
    device: str = "auto",
    on_step: Callable[[StepReport], object] | None = None,
) -> None:
    """Train, or go on training, in `output`, which is a usable model from its first checkpoint on."""
    if (output / FILE_NAME).exists() and not (output / CHECKPOINT).exists():
        raise InputError(f"{output} holds a translator but no run to resume. Choose a new folder.")
    if ":" in device:
        raise InputError("Give the device without a number, and pick one with CUDA_VISIBLE_DEVICES.")
    corpus = read_corpus(data)
    if absent := sorted(set(recipe.exclude) - corpus.keys()):
        logger.warning("The recipe excludes tasks that %s lacks. Check their spelling: %s.", data, absent)
    sampler = EpisodeSampler([corpus[name] for name in corpus if name not in recipe.exclude], recipe.episodes)

    accelerator = start_accelerator(cpu=Precision.choose(recipe.precision, device).device.type == "cpu")
    backbone = Checkpoint(recipe.translator.backbone)
    t5 = backbone.load(Precision.choose(recipe.precision, accelerator.device), backward=True)
    tokenizer, fingerprint = Tokenizer(backbone.folder), backbone.fingerprint()
    # Without defaults, so that a setting added by a later release does not orphan older runs.
    stated = recipe.model_dump(exclude_defaults=True)
    inputs = json.dumps(
        [stated, fingerprint, sampler.classes, sampler.pairs, sampler.weights], sort_keys=True
    )
    run = RunFolder(output, hashlib.sha256(inputs.encode()).hexdigest())
    torch.manual_seed(recipe.loop.seed)
    settings = recipe.translator
    if Path(settings.backbone).is_dir():  # The run must find it from any working directory.
        settings = settings.model_copy(update={"backbone": str(backbone.folder.resolve())})
    translator = Translator.untrained(settings, t5, tokenizer)
    train(
        accelerator,
        EpisodeLoss(Engine(t5, tokenizer, translator), sampler, recipe),
        build_optimizer(translator, recipe.rates),
        recipe.loop,
        run,
        export=lambda: save_translator(translator, fingerprint, output),
        on_step=on_step,
    )

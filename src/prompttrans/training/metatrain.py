"""Meta-training a translator: distillation and a cheap stage on cached states, then through the backbone."""

import hashlib
import json
import logging
from collections.abc import Callable
from pathlib import Path
from typing import Self

import torch
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt, model_validator
from torch import Tensor, nn

from prompttrans.data.corpus import read_corpus
from prompttrans.data.episodes import EpisodeSampler, EpisodeSettings
from prompttrans.data.sentences import split_sentences
from prompttrans.data.t5.text import TextCorpus
from prompttrans.errors import InputError
from prompttrans.fewshot.engine import Engine
from prompttrans.fewshot.settings import TranslatorSettings
from prompttrans.fewshot.translator import Translator
from prompttrans.fewshot.translator_file import FILE_NAME, TranslatorFile, save_translator
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.projection import Precision, PrecisionName
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.training.distil import DistilLoss, DistilStage
from prompttrans.training.episode_loss import CheapLoss, EpisodeKind, EpisodeLoss
from prompttrans.training.loop import LoopSettings, start_accelerator, train
from prompttrans.training.run_folder import CHECKPOINT, RunFolder
from prompttrans.training.state_cache import StateCache
from prompttrans.training.steps import StepReport

logger = logging.getLogger(__name__)

_PROSE_SENTENCES = 1_000_000  # are kept in memory, at most


class Rates(BaseModel, frozen=True, extra="forbid"):
    prompts: NonNegativeFloat
    matrices: NonNegativeFloat
    scalars: NonNegativeFloat = 0.01  # the gates and the readout's defaults
    weight_decay: NonNegativeFloat = 0.0


class CheapStage(BaseModel, frozen=True, extra="forbid"):
    """Its episodes can be far larger than those that need the backbone."""

    loop: LoopSettings
    queries: PositiveInt = 32
    max_classes: int = Field(default=150, ge=2)
    max_support: PositiveInt = 96
    max_shots: PositiveInt = 32

    def episodes(self, usual: EpisodeSettings) -> EpisodeSettings:
        # The states were computed with each task's own labels, so those can only change places.
        labels = {"opaque": 0.0, "merged": 0.0, "permuted": usual.permuted + usual.opaque / 2}
        return usual.model_copy(update=labels | self.model_dump(exclude={"loop", "queries"}))


class MetatrainRecipe(BaseModel, frozen=True, extra="forbid"):
    translator: TranslatorSettings
    loop: LoopSettings
    rates: Rates
    mix: list[EpisodeKind] = Field(min_length=1)  # Steps take these in turn.
    episodes: EpisodeSettings = EpisodeSettings()
    distil: DistilStage | None = None  # of the embedder, if there is one
    cheap: CheapStage | None = None
    precision: PrecisionName = "auto"  # of the backbone
    word_loss: NonNegativeFloat = 0.0  # weight of the label words' own cross-entropy, beside the readout's
    retrain: list[str] = []  # parts of the translator, such as `deep`, that alone train, and from nothing
    exclude: list[str] = []  # tasks never to train on
    exclude_too: list[str] = []  # for a recipe that extends one with such a list

    @model_validator(mode="after")
    def _stages_have_their_parts(self) -> Self:
        if self.cheap and not self.translator.late:
            raise ValueError("the cheap stage needs translator.late")
        if self.translator.embedder_width and not self.translator.late:
            raise ValueError("an embedder needs translator.late")
        return self


def build_optimizer(translator: nn.Module, rates: Rates) -> torch.optim.Optimizer:
    groups: dict[str, list[Tensor]] = {"prompts": [], "scalars": [], "matrices": []}
    for name, parameter in translator.named_parameters():
        scalar = "gate" in name or name.startswith("readout") or parameter.ndim == 0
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
    start: str | None = None,
    text: Path | None = None,
) -> None:
    """Train, or go on training, in `output`, which is a usable model from its first checkpoint on.

    `start` names a translator whose weights replace the initial ones wherever name and shape agree.
    `text` is unlabelled prose, for distillation and for deriving tasks.
    """
    if (output / FILE_NAME).exists() and not (output / CHECKPOINT).exists():
        raise InputError(f"{output} holds a translator but no run to resume. Choose a new folder.")
    accelerator = start_accelerator(device)
    precision = Precision.choose(recipe.precision, accelerator.device)
    corpus, excluded = read_corpus(data), {*recipe.exclude, *recipe.exclude_too}
    if absent := sorted(excluded - corpus.keys()):
        logger.warning("The recipe excludes tasks that %s lacks. Check their spelling: %s.", data, absent)
    tasks = [corpus[name] for name in corpus if name not in excluded]
    lines = TextCorpus(text).lines() if text else ()
    prose = split_sentences(lines, recipe.episodes.max_words, _PROSE_SENTENCES)
    sampler = EpisodeSampler(tasks, recipe.episodes, prose)

    backbone, origin = Checkpoint(recipe.translator.backbone), TranslatorFile.find(start) if start else None
    fingerprint = backbone.fingerprint()
    if origin and origin.header.backbone_fingerprint != fingerprint:
        raise InputError(f"{start} is for another backbone than {recipe.translator.backbone}.")
    engine = initial_engine(recipe, backbone, precision, origin)
    # Without defaults, so that a setting added by a later release does not orphan older runs.
    inputs = [recipe.model_dump(exclude_defaults=True), fingerprint, sampler.classes, sampler.pairs]
    inputs += [sampler.weights, *([origin.fingerprint] if origin else []), *prose]
    identity = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode()).hexdigest()
    run = RunFolder(output, identity)

    cache = None
    if late := recipe.translator.late:
        cache = StateCache(
            engine, sampler.classes, output / "states", f"{fingerprint} {precision} {late.layers}"
        )

    def prepare(
        name: str, objective: nn.Module, optimizer: torch.optim.Optimizer, loop: LoopSettings
    ) -> None:
        if any(weight.requires_grad for weight in objective.parameters()):
            logger.info("The %s stage comes first. It reads its texts before it trains on them.", name)
            train(accelerator, objective, optimizer, loop, RunFolder(output / name, identity), lambda: None)

    if cache and sampler.classes and not run.checkpoint.exists():
        if (distil := recipe.distil) and (embedder := engine.translator.embedder):
            adam = torch.optim.AdamW(embedder.parameters(), distil.rate, weight_decay=distil.weight_decay)
            prepare("distil", DistilLoss(engine, sampler, distil, cache), adam, distil.loop)
            accelerator.free_memory()  # Those texts' states can fill a GPU.
        if stage := recipe.cheap:
            cheap = CheapLoss(
                engine, EpisodeSampler(tasks, stage.episodes(recipe.episodes)), stage.queries, cache
            )
            prepare("cheap", cheap, build_optimizer(cheap, recipe.rates), stage.loop)
    train(
        accelerator,
        EpisodeLoss(engine, sampler, recipe.mix, recipe.word_loss, cache),
        build_optimizer(engine.translator, recipe.rates),
        recipe.loop,
        run,
        export=lambda: save_translator(engine.translator, fingerprint, output),
        on_step=on_step,
    )


def initial_engine(
    recipe: MetatrainRecipe, backbone: Checkpoint, precision: Precision, origin: TranslatorFile | None
) -> Engine:
    t5, tokenizer = backbone.load(precision, backward=True), Tokenizer(backbone.folder)
    torch.manual_seed(recipe.loop.seed)
    settings = recipe.translator
    if Path(settings.backbone).is_dir():  # The run must find it from any working directory.
        settings = settings.model_copy(update={"backbone": str(backbone.folder.resolve())})
    translator = Translator.untrained(settings, t5, tokenizer)
    parts = {name: name.partition(".")[0] for name in translator.state_dict()}
    if unknown := sorted(set(recipe.retrain) - set(parts.values())):
        known = ", ".join(sorted(set(parts.values())))
        raise InputError(f"retrain names {', '.join(unknown)}. This translator's parts are {known}.")
    if origin:
        shapes = {
            name: t.shape for name, t in translator.state_dict().items() if parts[name] not in recipe.retrain
        }
        fitting = {name: t for name, t in origin.tensors.items() if shapes.get(name) == t.shape}
        translator.load_state_dict(fitting, strict=False)
    if recipe.retrain:
        for name, parameter in translator.named_parameters():
            parameter.requires_grad_(parts[name] in recipe.retrain)
    return Engine(t5, tokenizer, translator)

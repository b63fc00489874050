"""The rows of the talk's tables, and the runs that each stands for under a recipe."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt, model_validator

from prompttrans.data.t5.formats import BENCHMARKS
from prompttrans.data.t5.mixing import Mixing
from prompttrans.data.t5.objectives import Objective
from prompttrans.data.t5.tasks import TaskSettings
from prompttrans.t5.config import Architecture
from prompttrans.t5.sizes import ModelSettings, Size
from prompttrans.t5.text_model import Decoding
from prompttrans.training.t5.settings import FinetuneRecipe, PretrainRecipe

Settings = TypeVar("Settings", bound=BaseModel)
Strategy = Literal[
    "pretrain-finetune", "no-pretraining", "multi-task", "multi-task-finetune", "leave-one-out", "supervised"
]

_MEMBER_SEEDS = 1000  # apart, so that no ensemble borrows another seed's run
_FINAL_STEPS, _FINAL_BATCHES, _FINAL_BEAMS = 1_000_000 / 2**19, 16, 4


class Variant(BaseModel, frozen=True, extra="forbid"):
    name: str
    strategy: Strategy = "pretrain-finetune"
    mixing: Mixing = Mixing(limit=2**19)  # of a multi-task strategy
    architecture: Architecture | Literal["half-depth"] | None = None
    size: Size | None = None
    objective: Objective | None = None
    score_inputs: bool = False  # in pre-training
    most_input_tokens: PositiveInt | None = None  # in pre-training, for want of sentinels
    corpus: str | None = None  # a key of the recipe's `corpora`
    repeats: PositiveInt | None = None  # of the text's start, in place of all the text
    steps: PositiveInt = 1  # times the recipe's, in both stages
    batches: PositiveInt = 1
    growth: Literal[1, 2, 4] = 1  # of the parameters, roughly
    members: PositiveInt = 1  # of an ensemble
    one_pretraining: bool = False  # that all members share
    final: bool = False  # random spans, multi-task pre-training for longer, and beam search
    published: list[float] | None = Field(
        default=None, min_length=len(BENCHMARKS), max_length=len(BENCHMARKS)
    )


class TalkTable(BaseModel, frozen=True, extra="forbid"):
    title: str
    rows: list[Variant]


@cache
def talk_tables() -> dict[str, TalkTable]:
    text = files(__package__).joinpath("tables.toml").read_text("utf-8")
    return {name: TalkTable(**table) for name, table in tomllib.loads(text).items()}


class AblateRecipe(BaseModel, frozen=True, extra="forbid"):
    tables: list[str] = []  # by default all, unless there are `custom` rows
    custom: list[Variant] = []  # a table of your own
    seeds: PositiveInt = 1
    # The columns. Each is fine-tuned once, on the mixture of its tasks. By default, one for each task.
    benchmarks: dict[str, list[TaskSettings]] = {}
    test_rows: PositiveInt | None = None  # of each task
    corpora: dict[str, Path] = {}  # for the table of data sets
    sizes: list[Size] = ["small", "base", "large", "3b", "11b"]  # for the final table
    examples_scale: PositiveFloat = 1.0  # times the talk's K, for tasks that are smaller than its own
    pretrain: PretrainRecipe = PretrainRecipe()
    finetune: FinetuneRecipe = FinetuneRecipe()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if unknown := [name for name in self.tables if name not in talk_tables()]:
            raise ValueError(f"there is no table {unknown[0]}; use {', '.join(talk_tables())}")
        if self.pretrain.tasks or self.finetune.tasks or not all(self.benchmarks.values()):
            raise ValueError("name the tasks under `benchmarks`, at least one for each")
        if len({row.name for row in self.custom}) < len(self.custom):
            raise ValueError("two `custom` rows have one name")
        return self

    def chosen(self) -> dict[str, TalkTable]:
        tables = {name: talk_tables()[name] for name in self.tables or ([] if self.custom else talk_tables())}
        if final := tables.get("final"):
            tables["final"] = _with(final, rows=[row for row in final.rows if row.size in self.sizes])
        return tables | ({"custom": TalkTable(title="Custom", rows=self.custom)} if self.custom else {})


@dataclass(frozen=True)
class Member:
    """The runs behind one model."""

    pretrain: PretrainRecipe
    trained: bool  # If not, `pretrain` only describes the model that fine-tuning starts from.
    finetune: FinetuneRecipe | None
    corpus: str | None

    def start(self) -> dict[str, Any]:
        return {
            "pretrain": self.pretrain.model_dump(exclude_defaults=True),
            "trained": self.trained,
            "corpus": self.corpus,
        }

    def whole(self) -> dict[str, Any]:
        return self.start() | {"finetune": self.finetune and self.finetune.model_dump(exclude_defaults=True)}


def members_of(
    recipe: AblateRecipe,
    row: Variant,
    seed: int,
    column: str,
    benchmarks: Mapping[str, Sequence[TaskSettings]],
) -> list[Member]:
    strategy = "multi-task-finetune" if row.final else row.strategy
    pre = _with(
        _scaled(recipe.pretrain, row.steps, row.batches),
        model=_model(recipe.pretrain.model, row),
        objective=Objective() if row.final else row.objective or recipe.pretrain.objective,
        score_inputs=row.score_inputs,
    )
    if row.most_input_tokens and row.most_input_tokens < pre.passage_limit:
        pre = _with(pre, passage_tokens=row.most_input_tokens)
    fine = _with(_scaled(recipe.finetune, row.steps, row.batches), tasks=list(benchmarks[column]))
    if row.final:
        pre, fine = _scaled(pre, _FINAL_STEPS, _FINAL_BATCHES), _with(fine, beams=_FINAL_BEAMS)
    if row.repeats:
        seen = pre.loop.steps * pre.loop.batches_per_step * pre.batch_tokens
        pre = _with(pre, text_tokens=max(2, seen // row.repeats))
    if strategy not in ("pretrain-finetune", "no-pretraining"):
        left_out = benchmarks[column] if strategy == "leave-one-out" else ()
        tasks = {own.name: own for group in benchmarks.values() for own in group if own not in left_out}
        counts = {"limit": row.mixing.limit, "text_examples": row.mixing.text_examples}
        scaled = {
            name: count and max(1, round(count * recipe.examples_scale)) for name, count in counts.items()
        }
        mixing = _with(row.mixing, **scaled | ({"text_examples": 0} if strategy == "supervised" else {}))
        pre = _with(
            pre,
            tasks=list(tasks.values()),
            mixing=mixing,
            validation_rows=0,
            # Tasks are cut and decoded as in every other row, however short the text's passages are.
            passage_tokens=pre.passage_limit,
            **fine.model_dump(include=set(Decoding.model_fields)),
        )
    if strategy == "multi-task":  # It has both stages' steps, and chooses the checkpoints.
        loop = _with(
            pre.loop, steps=pre.loop.steps + fine.loop.steps, checkpoint_every=fine.loop.checkpoint_every
        )
        pre = _with(pre, loop=loop, validation_rows=fine.validation_rows)

    def seeded(stage: Any, member: int) -> Any:
        return _with(stage, loop=_with(stage.loop, seed=stage.loop.seed + seed + _MEMBER_SEEDS * member))

    return [
        Member(
            seeded(pre, 0 if row.one_pretraining else member),
            strategy != "no-pretraining",
            None if strategy == "multi-task" else seeded(fine, member),
            row.corpus,
        )
        for member in range(row.members)
    ]


def _with(settings: Settings, **changes: object) -> Settings:
    return settings.model_copy(update=changes)


def _scaled(stage: Any, steps: float, batches: int) -> Any:
    loop = stage.loop
    return _with(
        stage,
        loop=_with(loop, steps=round(loop.steps * steps), batches_per_step=loop.batches_per_step * batches),
    )


def _model(model: ModelSettings, row: Variant) -> ModelSettings:
    if row.size:
        model = ModelSettings(size=row.size, version=model.version)
    if row.growth > 1:  # The talk goes from Base to Large's width, with 16 or 32 layers for Base's 12.
        shape = model.shape()
        wider = {
            name: round(shape[name] * 4 / 3 / step) * step or step
            for name, step in (("d_model", 8), ("d_ff", 8), ("heads", 1))
        }
        model = _with(model, **wider, layers=round(shape["layers"] * row.growth * 2 / 3))
    return _with(model, architecture=row.architecture or model.architecture)

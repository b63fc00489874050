"""Scoring a model, or an ensemble, on text-to-text tasks."""

import logging
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from prompttrans.data.t5.formats import BENCHMARKS
from prompttrans.data.t5.metrics import Pair, Scores
from prompttrans.data.t5.tasks import Task, TaskSettings, find_tasks
from prompttrans.errors import InputError
from prompttrans.t5.text_model import Decoding, TextModel
from prompttrans.training.t5.history import History

logger = logging.getLogger(__name__)

Progress = Callable[[int], object]


@dataclass(frozen=True)
class TaskScore:
    task: Task
    score: float
    metrics: Scores
    rows: int


def write_outputs(
    model: TextModel,
    task: Task,
    pairs: Sequence[Pair],
    decoding: Decoding,
    on_progress: Progress | None = None,
) -> list[str]:
    if task.format.output_tokens:  # A label is short, and beams do not help it.
        decoding = decoding.model_copy(update={"output_tokens": task.format.output_tokens, "beams": 1})
    return [
        output.strip() for output in model.generate([pair.input for pair in pairs], decoding, on_progress)
    ]


def score_pairs(
    model: TextModel,
    task: Task,
    pairs: Sequence[Pair],
    decoding: Decoding,
    on_progress: Progress | None = None,
) -> TaskScore:
    score, metrics = task.format.score(write_outputs(model, task, pairs, decoding, on_progress), pairs)
    return TaskScore(task, score if math.isfinite(score) else 0.0, metrics, len(pairs))


def tasks_to_score(model: str | Path, names: Sequence[str], data: Path | None) -> list[Task]:
    """Those named; else those that the model was trained on; else the talk's in `data`; else all there."""
    trained = {own.name: own for own in History.read(Path(model)).tasks}
    tasks = find_tasks([trained.get(name, TaskSettings(name=name)) for name in names or trained], data)
    return tasks if names or trained else [task for task in tasks if task.is_talks] or tasks


def score_tasks(
    models: Sequence[str | Path],
    tasks: Sequence[Task],
    decoding: Decoding,
    split: str = "test",
    rows: int | None = None,
    best: bool = True,
    precision: str = "fp32",
    device: str = "auto",
    on_progress: Progress | None = None,
) -> Iterator[TaskScore]:
    """With `best`, a run stands for the checkpoint that did best on each task's validation rows."""
    samples = [task.sample(split, rows) for task in tasks]
    if empty := [task.name for task, pairs in zip(tasks, samples, strict=True) if not pairs]:
        raise InputError(
            f"There are no {split} rows for {', '.join(empty)}. Add them, or choose another split."
        )
    histories = [History.read(Path(model)) if best else History() for model in models]
    if split == "dev" and any(history.best_steps() for history in histories):
        logger.warning("Dev rows chose these checkpoints, so their scores flatter them. See --last.")
    loaded: dict[tuple[Path, ...], TextModel] = {}
    for task, pairs in zip(tasks, samples, strict=True):
        chosen = tuple(
            own.best_model(Path(model), task.name) for own, model in zip(histories, models, strict=True)
        )
        if chosen not in loaded:
            loaded.clear()
            loaded[chosen] = TextModel([path.as_posix() for path in chosen], precision, device)
        yield score_pairs(loaded[chosen], task, pairs, decoding, on_progress)


def benchmark_scores(scores: Sequence[TaskScore]) -> dict[str, float]:
    """The means of GLUE and SuperGLUE. One that lacks tasks says so in its name."""
    found, means = {own.task.name: own.score for own in scores if own.task.is_talks}, {}
    for name, members in BENCHMARKS.items():
        if len(present := [found[member] for member in members if member in found]) > 1:
            label = (
                name if len(present) == len(members) else f"{len(present)} of {name}'s {len(members)} tasks"
            )
            means[label] = fmean(present)
    return means

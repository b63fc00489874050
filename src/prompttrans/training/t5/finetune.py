"""Fine-tuning a checkpoint of any architecture on one task or a mixture."""

from pathlib import Path

from prompttrans.data.t5.tasks import Task, find_tasks, told_apart
from prompttrans.errors import InputError
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.training.t5.history import History
from prompttrans.training.t5.settings import FinetuneRecipe
from prompttrans.training.t5.stage import OnStep, check_start, train_stage


def recipe_tasks(recipe: FinetuneRecipe, data: Path | None) -> list[Task]:
    return told_apart(find_tasks(recipe.tasks, data)[: None if recipe.tasks else recipe.max_tasks])


def finetune(
    recipe: FinetuneRecipe,
    model: str | Path,
    data: Path | None,
    output: Path,
    device: str = "auto",
    on_step: OnStep | None = None,
) -> History:
    """Train, or go on training, in `output`."""
    check_start(output, device)
    tasks, start = recipe_tasks(recipe, data), Checkpoint(model, single_stack=True)
    if start.folder.resolve() == output.resolve():
        raise InputError(f"{output} is the model to start from. Choose a new folder for the run.")
    loaded = start.load(dropout=recipe.dropout)
    train_stage(loaded, start.fingerprint(), start.folder, tasks, None, recipe, output, device, on_step)
    return History.read(output)

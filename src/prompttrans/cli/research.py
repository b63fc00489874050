"""The `metatrain` and `evaluate` commands."""

import logging
from pathlib import Path
from statistics import fmean
from typing import Annotated

import typer

from prompttrans.cli import options
from prompttrans.cli.console import progress_bar
from prompttrans.errors import InputError
from prompttrans.training.steps import step_bar

log = logging.getLogger(__name__)

Data = Annotated[Path, typer.Option(help="A folder of tasks, each with train.tsv, dev.tsv and test.tsv.")]


def metatrain(
    recipe: Annotated[str, typer.Argument(help="smoke, base, base-gpu or another name, or a TOML file.")],
    data: Data,
    output: Annotated[Path, typer.Option("--output", "-o", help="The run's folder. A stopped run resumes.")],
    start: Annotated[str | None, typer.Option(help="A translator whose weights the run starts from.")] = None,
    text: Annotated[
        Path | None, typer.Option(help="A folder of prose, to distil on and derive tasks from.")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Meta-train a translator for a frozen T5."""
    from prompttrans.training import metatrain as training
    from prompttrans.training.recipe import read_recipe

    settings = read_recipe(recipe, "metatrain", training.MetatrainRecipe)
    with step_bar(progress_bar) as show:
        training.metatrain(settings, data, output, device, show, start, text)
    log.info("Use the translator with --model %s", output.resolve())


def evaluate(
    data: Data,
    model: options.Model = "base",
    task: Annotated[
        list[str] | None, typer.Option(help="Score only this task. Repeat it for several.")
    ] = None,
    shots: Annotated[int, typer.Option(min=1, help="Examples for each class, or in all for generation.")] = 8,
    rows: Annotated[int, typer.Option(min=1, help="Test rows for each task.")] = 200,
    seeds: Annotated[int, typer.Option(min=1)] = 1,
    pattern: options.Pattern = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
) -> None:
    """Score a model on a folder of tasks. Prints each task, its metric and its score as it ends."""
    from prompttrans.data.corpus import read_corpus
    from prompttrans.experiments import evaluation
    from prompttrans.fewshot.model import PromptTrans

    corpus = read_corpus(data)
    if missing := sorted(set(task or ()) - corpus.keys()):
        raise InputError(f"{data} lacks {', '.join(missing)}. Check the names, or add those tasks.")
    method = evaluation.prompttrans_method(PromptTrans.load(model, precision, device), pattern)
    scores = []
    for name in task or corpus:
        scores.append(evaluation.evaluate(method, corpus[name], shots, rows, seeds))
        typer.echo(f"{name}\t{corpus[name].metric}\t{scores[-1]:.1f}")
    typer.echo(f"mean of {len(scores)}\t\t{fmean(scores):.1f}")

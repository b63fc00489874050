"""The `t5` commands."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from prompttrans.cli import clean, options
from prompttrans.cli.console import progress_bar
from prompttrans.training.steps import step_bar

log = logging.getLogger(__name__)

app = typer.Typer(no_args_is_help=True, help="Pre-train, fine-tune, score and run T5 itself.")
app.command()(clean.clean)

Models = Annotated[
    list[str], typer.Option("--model", help="A run's folder or a Hub id. Repeat it for an ensemble.")
]
Data = Annotated[
    Path | None,
    typer.Option(
        help="A folder of tasks, one task's folder, or one file. Without it, tasks come from datasets."
    ),
]
Tasks = Annotated[
    list[str] | None, typer.Option("--task", help="A task, GLUE or SGLUE. Repeat it for several.")
]
Run = Annotated[Path, typer.Option("--output", "-o", help="The run's folder. A stopped run resumes.")]
Beams = Annotated[
    int | None, typer.Option(min=1, help="1 is greedy decoding.", show_default="the run's, or 1")
]
InputTokens = Annotated[
    int | None, typer.Option(min=2, help="Longer inputs are cut.", show_default="the run's, or 512")
]
OutputTokens = Annotated[
    int | None, typer.Option(min=1, help="The longest output.", show_default="the run's, or 128")
]
_TEXT_HELP = "A folder of .txt or .jsonl files, gzipped or not."


@app.command()
def generate(
    texts: Annotated[list[str], typer.Argument(help="Each gives one output.")],
    model: Models = ["google-t5/t5-small"],  # noqa: B006
    beams: Beams = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
) -> None:
    """Print a model's output for each text."""
    from prompttrans.t5.text_model import TextModel, stored_decoding

    decoding = stored_decoding(model[0], beams=beams, input_tokens=input_tokens, output_tokens=output_tokens)
    for output in TextModel(model, precision, device).generate(texts, decoding):
        typer.echo(output)


@app.command()
def pretrain(
    recipe: Annotated[str, typer.Argument(help="smoke, tiny, baseline, final, or a TOML file.")],
    output: Run,
    text: Annotated[Path | None, typer.Option(help=_TEXT_HELP)] = None,
    data: Annotated[Path | None, typer.Option(help="Tasks to mix in, for multi-task training.")] = None,
    task: Tasks = None,
    model: Annotated[str | None, typer.Option(help="Go on from this model, in place of a new one.")] = None,
    cache: Annotated[
        Path | None, typer.Option(help="Where the text's tokens go.", show_default="in the run")
    ] = None,
    device: options.Device = "auto",
) -> None:
    """Pre-train a T5 on unlabelled text."""
    from prompttrans.training.t5 import pretrain as training
    from prompttrans.training.t5.settings import PretrainRecipe

    settings = _read(recipe, "pretrain", PretrainRecipe, tasks=task)
    with step_bar(progress_bar) as on_step:
        training.pretrain(settings, text, output, data, model, cache, device, on_step)
    log.info("Use the model with --model %s", output.resolve())


@app.command()
def finetune(
    recipe: Annotated[str, typer.Argument(help="smoke, short, baseline, final, or a TOML file.")],
    model: Annotated[str, typer.Option(help="The run's folder or Hub id to start from.")],
    output: Run,
    data: Data = None,
    task: Tasks = None,
    device: options.Device = "auto",
) -> None:
    """Fine-tune a T5 on text-to-text tasks."""
    from prompttrans.training.t5 import finetune as training
    from prompttrans.training.t5.settings import FinetuneRecipe

    settings = _read(recipe, "finetune", FinetuneRecipe, tasks=task)
    with step_bar(progress_bar) as on_step:
        history = training.finetune(settings, model, data, output, device, on_step)
    for name, step in history.best_steps().items():
        score = history.validation[step][name]
        log.info("%s: the best dev score, %.1f, is that of %s", name, score, history.best_model(output, name))
    log.info("Use the model with --model %s", output.resolve())


@app.command()
def evaluate(
    model: Models,
    data: Data = None,
    task: Tasks = None,
    split: Literal["test", "dev", "train"] = "test",
    rows: Annotated[int | None, typer.Option(min=1, help="At most this many for each task.")] = None,
    best: Annotated[
        bool, typer.Option("--best/--last", help="Which of a run's checkpoints to score.")
    ] = True,
    beams: Beams = None,
    input_tokens: InputTokens = None,
    output_tokens: OutputTokens = None,
    precision: options.Precision = "fp32",
    device: options.Device = "auto",
) -> None:
    """Score a T5 on tasks. Prints each task, metric and score, in percent."""
    from prompttrans.t5.text_model import stored_decoding
    from prompttrans.training.t5 import scoring

    tasks, scores = scoring.tasks_to_score(model[0], task or [], data), []
    decoding = stored_decoding(model[0], beams=beams, input_tokens=input_tokens, output_tokens=output_tokens)
    with progress_bar("Rows", None) as advance:
        for found in scoring.score_tasks(
            model, tasks, decoding, split, rows, best, precision, device, advance
        ):
            scores.append(found)
            for metric, score in found.metrics.items():
                typer.echo(f"{found.task.name}\t{metric}\t{score:.2f}")
    for name, score in scoring.benchmark_scores(scores).items():
        typer.echo(f"{name}\tmean\t{score:.2f}")


@app.command()
def ablate(
    recipe: Annotated[str, typer.Argument(help="smoke, tiny, talk, or a TOML file.")],
    text: Annotated[Path, typer.Option(help=_TEXT_HELP)],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="Runs, results.json and report.html go here.")
    ],
    data: Data = None,
    table: Annotated[
        list[str] | None, typer.Option(help="In place of the recipe's. Repeat it for several.")
    ] = None,
    seeds: Annotated[int | None, typer.Option(min=1, help="In place of the recipe's number.")] = None,
    report_only: Annotated[bool, typer.Option("--report-only", help="Report what has finished.")] = False,
    device: options.Device = "auto",
) -> None:
    """Rerun tables of the T5 talk. Finished runs are skipped, and several copies share the work."""
    from prompttrans.experiments.talk.ablate import Ablation
    from prompttrans.experiments.talk.variants import AblateRecipe

    settings = _read(recipe, "ablate", AblateRecipe, tables=table, seeds=seeds)
    ablation = Ablation(settings, text, data, output, device, partial(step_bar, progress_bar))
    if not report_only:
        ablation.run()
    log.info("Wrote %s", ablation.report())


def _read(recipe: str, command: str, kind: Any, **options: object) -> Any:
    from prompttrans.training.recipe import read_recipe

    return read_recipe(recipe, command, kind, {name: value for name, value in options.items() if value})

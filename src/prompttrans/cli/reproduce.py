"""The `reproduce` command."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from prompttrans.cli import options
from prompttrans.cli.console import progress_bar
from prompttrans.cli.research import Data
from prompttrans.errors import InputError

log = logging.getLogger(__name__)


def reproduce(
    recipe: Annotated[str, typer.Argument(help="smoke, cpu, compiled, paper, or a TOML file.")],
    data: Data,
    output: Annotated[
        Path, typer.Option("--output", "-o", help="For results.json and report.html. Stopped runs resume.")
    ],
    method: Annotated[
        list[str] | None, typer.Option(help="Run only this method or row. Repeat it for several.")
    ] = None,
    report_only: Annotated[
        bool, typer.Option("--report-only", help="Run nothing; write the report.")
    ] = False,
    device: options.Device = "auto",
) -> None:
    """Rerun the experiments of the PromptTrans paper."""
    from prompttrans.experiments.paper import reproduce as experiment
    from prompttrans.experiments.paper.recipe import ReproduceRecipe
    from prompttrans.training.recipe import read_recipe

    if method and report_only:
        raise InputError("--report-only runs no method. Leave out one of the two options.")
    settings = read_recipe(recipe, "reproduce", ReproduceRecipe)
    only = [] if report_only else method or None
    records = experiment.reproduce(settings, data, output, only, device, progress_bar)
    for record in records:
        resized = record["trained_shots"] not in (None, record["shots"])
        if not (record["variant"] or record["permuted"] or resized):
            scored, missing = len(record["tasks"]), len(record["missing_test_tasks"])
            tasks = f"{scored} of {scored + missing} tasks"
            typer.echo("{row}\t{partition}\t{shots}-shot\t{avg:.1f}\t".format_map(record) + tasks)
    if records:
        log.info("The report is %s", output.resolve() / "report.html")

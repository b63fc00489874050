"""The `t5 clean` command."""

import logging
import os
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from prompttrans.errors import InputError

if TYPE_CHECKING:
    from prompttrans.data.c4.counts import Counts

log = logging.getLogger(__name__)


def _list_option(description: str) -> object:
    return Option(exists=True, dir_okay=False, help=description)


def clean(
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="WET, WARC or JSONL (`text`, `url`) files, or folders of them."),
    ],
    output: Annotated[
        Path, Option("--output", "-o", file_okay=False, help="A folder. A stopped run resumes.")
    ],
    bad_words: Annotated[Path | None, _list_option("Drop pages with any of these words, one a line.")] = None,
    domains: Annotated[Path | None, _list_option("Keep only these domains, as RealNews-like does.")] = None,
    urls: Annotated[Path | None, _list_option("Keep only these URLs, as WebText-like does.")] = None,
    unfiltered: Annotated[
        bool, Option("--unfiltered", help="Skip the line rules and the removal of duplicate lines.")
    ] = False,
    gzip: Annotated[bool, Option("--gzip", help="Compress the output.")] = False,
    workers: Annotated[
        int | None, Option(min=1, help="Tasks at a time.", show_default="one for each core")
    ] = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Run on Ray.", rich_help_panel="Cluster")
    ] = None,
    slurm: Annotated[
        str | None, Option(metavar="PARTITION", help="Run on Slurm, and wait.", rich_help_panel="Cluster")
    ] = None,
    slurm_time: Annotated[str, Option(help="Each task's time limit.", rich_help_panel="Cluster")] = "2:00:00",
) -> None:
    """Clean web pages by the rules of C4. Prints how many pages and lines each rule dropped."""
    from prompttrans.data.c4 import executors, pipeline
    from prompttrans.data.c4.plan import Options

    if ray and slurm:
        raise InputError("Choose one of --ray and --slurm.")
    if not bad_words and not unfiltered:
        log.info("No page is dropped for its words. C4 also used a list of them: see --bad-words.")
    with ExitStack() as stack:
        if ray:
            from prompttrans.jobs.cluster import connected

            stack.enter_context(connected(ray))
            executor = executors.on_ray(workers)
        elif slurm:
            executor = executors.on_slurm(slurm, slurm_time, workers)
        else:
            executor = executors.local(workers or _usable_cores())
        counts = pipeline.clean(inputs, output, Options(unfiltered, bad_words, domains, urls, gzip), executor)
    _show(counts, output)


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _show(counts: "Counts", output: Path) -> None:
    from prompttrans.data.c4.counts import Outcome

    typer.echo(f"pages\tread\t{counts.pages.total()}")
    for outcome, number in counts.pages.items():
        fate = "kept" if outcome in (Outcome.TRAIN, Outcome.VALIDATION) else "dropped"
        typer.echo(f"pages {fate}\t{outcome}\t{number}")
    for rule, number in counts.lines_dropped.items():
        typer.echo(f"lines dropped\t{rule}\t{number}")
    typer.echo(f"records skipped\tdamaged\t{counts.damaged_records}")

    if counts.damaged_records:
        log.warning("Damaged records skipped: %d. Among them:", counts.damaged_records)
    for description in counts.damage:
        log.warning("  %s", description)
    if counts.pages[Outcome.TRAIN]:
        log.info("Pre-train on the pages with --text %s", output.resolve())
    else:
        log.warning("No page was kept for training.")

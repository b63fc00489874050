"""`prompttrans predict` and `prompttrans compile`."""

import logging
from collections import Counter
from contextlib import ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from prompttrans.cli import options
from prompttrans.cli.console import progress_bar
from prompttrans.cli.task_options import TaskOptions, load_task
from prompttrans.errors import InputError
from prompttrans.tables import ReadOptions, Table, open_table

if TYPE_CHECKING:
    from prompttrans.jobs.job import Job
    from prompttrans.jobs.task_source import TaskSource

log = logging.getLogger(__name__)


def predict(
    inputs: Annotated[list[Path], Argument(help="Files or folders of rows to label; - is standard input.")],
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="A file; a folder for several inputs.", show_default="standard output"),
    ] = None,
    examples: options.OptionalExamples = None,
    task: options.Task = None,
    text: options.Text = None,
    label: options.Label = None,
    mode: options.Mode = "auto",
    describe: options.Describe = "",
    label_separator: options.LabelSeparator = "|",
    class_shares: options.ClassShares = None,
    pattern: options.Pattern = None,
    min_confidence: Annotated[
        float, Option(min=0, max=1, help="Rows below it get an empty prediction and a note.")
    ] = 0.0,
    top_k: Annotated[int, Option(min=1, help="How many labels to show: the best and its runners-up.")] = 1,
    explain: Annotated[bool, Option("--explain", help="Add the examples that weighed most.")] = False,
    model: options.OptionalModel = None,
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    input_format: options.InputFormat = None,
    output_format: options.OutputFormat = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    sheet: options.Sheet = None,
    examples_encoding: options.ExamplesEncoding = None,
    examples_delimiter: options.ExamplesDelimiter = None,
    examples_sheet: options.ExamplesSheet = None,
    ray: Annotated[
        str | None, Option(metavar="ADDRESS", help="Share the files out on Ray.", rich_help_panel="Cluster")
    ] = None,
    ray_cpus: Annotated[int, Option(min=1, help="Cores for each worker.", rich_help_panel="Cluster")] = 2,
) -> None:
    """Label every row of a file. With neither --examples nor --task, its labelled rows are the examples.

    If the job is stopped, the same command goes on where it was.
    """
    from prompttrans.jobs.answers import AnswerOptions
    from prompttrans.jobs.job import Job, check_standard_output, jobs_for
    from prompttrans.jobs.task_source import TaskSource

    asked = TaskOptions(text, label, mode, describe, label_separator, class_shares, pattern)
    reading = ReadOptions(input_format, encoding, delimiter, sheet, header=tuple(text or ()))
    output = None if output == Path("-") else output
    answers = AnswerOptions(min_confidence, top_k, explain)
    like = Job(inputs[0], output, output_format, reading, tuple(text or ()), answers=answers)
    jobs = jobs_for(inputs, like, protected=[examples, task])
    if not output:
        check_standard_output(like.format)
    if ray and (not output or not all(job.input.is_file() for job in jobs)):
        raise InputError("Ray's workers read and write files, not streams. Name the input files, and -o.")

    with ExitStack() as files:
        opened = None  # Only a partly labelled sheet is read here: on Ray, a bad file must not stop the rest.
        if task:
            source = asked.compiled(task, examples, model, precision, device)
        elif examples:
            spec = asked.read(
                examples,
                ReadOptions(None, examples_encoding, examples_delimiter, examples_sheet),
                text_may_differ=True,
            )
            source = TaskSource(spec, model or "base", precision, device)
            jobs = [replace(job, text=asked.text_of_rows(spec)) for job in jobs]
        else:
            opened = files.enter_context(open_table(jobs[0].input, reading))
            spec, label_column = asked.from_sheet(opened, len(jobs))
            source = TaskSource(spec, model or "base", precision, device)
            jobs = [replace(jobs[0], label=label_column)]
        try:
            if ray:
                _run_on_ray(jobs, source, ray, ray_cpus)
            else:
                _run_here(jobs, source, opened)
        except KeyboardInterrupt:
            if output:
                log.warning("Stopped. The finished rows are kept, and the same command goes on from them.")
            raise


def compile_task(
    examples: options.Examples,
    output: Annotated[Path, Option("--output", "-o", help="The task file to write.")],
    text: options.Text = None,
    label: options.Label = None,
    mode: options.Mode = "auto",
    describe: options.Describe = "",
    label_separator: options.LabelSeparator = "|",
    class_shares: options.ClassShares = None,
    pattern: options.Pattern = None,
    model: options.Model = "base",
    precision: options.Precision = "auto",
    device: options.Device = "auto",
    input_format: options.InputFormat = None,
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    sheet: options.Sheet = None,
) -> None:
    """Turn examples into a task file, for `predict --task`."""
    from prompttrans.jobs.job import check_output
    from prompttrans.jobs.task_source import TaskSource

    check_output(output, [examples])
    asked = TaskOptions(text, label, mode, describe, label_separator, class_shares, pattern)
    spec = asked.read(examples, ReadOptions(input_format, encoding, delimiter, sheet))
    task = load_task(TaskSource(spec, model, precision, device))
    output.parent.mkdir(parents=True, exist_ok=True)
    task.save(output)
    log.info("Compiled %d examples into %s.", len(spec.examples), output)


def _run_here(jobs: list["Job"], source: "TaskSource", opened: Table | None) -> None:
    """`opened` is the only job's table, if it was read already: a pipe cannot be opened twice."""
    from prompttrans.jobs import local
    from prompttrans.jobs.labelling import Labelling

    task = None
    for job in jobs:
        with nullcontext(opened) if opened else open_table(job.input, job.reading) as table:
            labelling = Labelling(job, table, source.spec)
            task = task or load_task(source)  # Only now, so that a wrong column is reported at once.
            with progress_bar(table.name, table.size) as advance:
                local.run(labelling, task, advance)
        _report(job, table.size, labelling.notes)
    for job in jobs:
        local.clean_up(job)


def _run_on_ray(jobs: list["Job"], source: "TaskSource", address: str, cpus: int) -> None:
    from prompttrans.jobs import cluster, local

    errors = []
    with cluster.connected(address), progress_bar("Files", len(jobs)) as advance:
        for outcome in cluster.run(jobs, source, cpus):
            advance(1)
            if outcome.error:
                errors.append(outcome.error)
            else:
                _report(outcome.job, outcome.rows, outcome.notes)
    if errors:
        raise InputError("\n".join([f"{len(errors)} of {len(jobs)} files failed.", *dict.fromkeys(errors)]))
    for job in jobs:
        local.clean_up(job)


def _report(job: "Job", rows: int, notes: Counter[str]) -> None:
    noted = ", ".join(f"{count:,} {kind}" for kind, count in notes.most_common(5))
    log.info(
        "Wrote %s rows to %s.%s", f"{rows:,}", job.output or "standard output", noted and f" Notes: {noted}."
    )

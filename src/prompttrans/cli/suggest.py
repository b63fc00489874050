"""`prompttrans suggest`."""

import logging
import sys
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from prompttrans import tables
from prompttrans.cli import options
from prompttrans.cli.console import progress_bar
from prompttrans.cli.task_options import TaskOptions, load_task
from prompttrans.errors import InputError
from prompttrans.tables import Format, ReadOptions, open_table

log = logging.getLogger(__name__)


def suggest(
    rows: Annotated[Path, Argument(help="A file of rows to choose from; - is standard input.")],
    output: Annotated[
        Path | None, Option("--output", "-o", help="The file to write.", show_default="standard output")
    ] = None,
    count: Annotated[int, Option("--count", "-n", min=1, help="How many rows to suggest.")] = 20,
    candidates: Annotated[
        int | None,
        Option(min=1, help="How many rows the model reads.", show_default="2000, or 200 for generation"),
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
) -> None:
    """Pick the rows most worth labelling next. Fill in their labels and append them to the examples.

    With neither --examples nor --task, the file's labelled rows are the examples.
    """
    from prompttrans.fewshot.suggest import count_candidates, suggest
    from prompttrans.jobs.job import check_output, check_standard_output
    from prompttrans.jobs.task_source import TaskSource
    from prompttrans.jobs.worksheet import Worksheet

    output = None if output == Path("-") else output
    format = output_format or (tables.format_of(output) if output else Format.CSV)
    if output:
        check_output(output, [rows, examples, task])
    else:
        check_standard_output(format)
    asked = TaskOptions(text, label, mode, describe, label_separator, class_shares, pattern)
    named = tuple(text or ())

    with ExitStack() as files:
        table = files.enter_context(
            open_table(rows, ReadOptions(input_format, encoding, delimiter, sheet, named))
        )
        if table.fault or not table.size:
            raise table.fault or InputError(f"{table.name} has no rows to choose from. Name another file.")
        if task:
            source = asked.compiled(task, examples, model, precision, device)
            worksheet = Worksheet.plain(
                table, tables.choose_text(table, named, preferred=source.spec.text_columns)
            )
        else:
            if examples:
                own = files.enter_context(
                    open_table(
                        examples,
                        ReadOptions(None, examples_encoding, examples_delimiter, examples_sheet, named),
                    )
                )
                labelled = asked.examples_in(own, text_may_differ=True)
                spec = asked.spec(labelled)
            else:
                spec, label_column = asked.from_sheet(table, files=1)
                labelled = tables.Examples(table, spec.text_columns, label_column)
            named = asked.text_of_rows(spec)
            source = TaskSource(spec, model or "base", precision, device)
            worksheet = Worksheet.like(
                labelled, table, tables.choose_text(table, named, preferred=spec.text_columns)
            )

        candidates = count_candidates(source.spec, count, candidates)
        compiled = load_task(source)
        with progress_bar("Reading candidates", min(candidates, table.size)) as advance:
            chosen = suggest(
                compiled, worksheet.texts(source.spec), count, candidates=candidates, on_progress=advance
            )
        picked = worksheet.rows([suggestion.row for suggestion in chosen])

    if len(picked) < count:
        log.warning("Only %d of the candidates are new, distinct and readable.", len(picked))
    if output:
        output.parent.mkdir(parents=True, exist_ok=True)
        tables.write_table(output, worksheet.layout, picked, format)
    else:
        tables.write_stream(sys.stdout.buffer, worksheet.layout, picked, format)
    log.info(
        "Wrote %d rows to %s. Label them, then add them to the examples.",
        len(picked),
        output or "standard output",
    )

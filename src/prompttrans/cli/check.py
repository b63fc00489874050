"""`prompttrans check`."""

import json
import logging
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Option, echo

from prompttrans.cli import options
from prompttrans.cli.console import progress_bar
from prompttrans.cli.task_options import TaskOptions, load_task
from prompttrans.errors import InputError
from prompttrans.storage import atomic_path
from prompttrans.tables import ReadOptions

log = logging.getLogger(__name__)


def check(
    report: Annotated[
        Path | None, Option("--report", "-o", metavar="FILE.html", help="Also draw the results on a page.")
    ] = None,
    as_json: Annotated[bool, Option("--json", help="Print every figure as JSON.")] = False,
    folds: Annotated[int, Option(min=2, help="Into how many parts the examples are split.")] = 10,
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
    encoding: options.Encoding = None,
    delimiter: options.Delimiter = None,
    sheet: options.Sheet = None,
) -> None:
    """Estimate how often a task will be right, and find weak classes and doubtful labels."""
    from prompttrans.jobs.job import check_output
    from prompttrans.jobs.task_source import TaskSource

    asked = TaskOptions(text, label, mode, describe, label_separator, class_shares, pattern)
    if task:
        source = asked.compiled(task, examples, model, precision, device)
    elif examples:
        spec = asked.read(examples, ReadOptions(input_format, encoding, delimiter, sheet))
        source = TaskSource(spec, model or "base", precision, device)
    else:
        raise InputError("There is nothing to check. Pass --examples FILE or --task FILE.")
    if report:
        check_output(report, [examples, task])
        if report.suffix.lower() not in (".html", ".htm"):
            raise InputError(f"The report is a web page. Name it {report.stem}.html, or use --json for data.")
        # Imported now, so that a missing extra does not wait for the model.
        from prompttrans.fewshot.check_page import render_page

    from prompttrans.cli.check_display import show
    from prompttrans.fewshot.check import check

    compiled = load_task(source)
    with progress_bar("Holding out examples", len(source.spec.examples)) as advance:
        results = check(compiled, folds=folds, on_progress=advance)
    if as_json:
        echo(json.dumps(asdict(results), indent=2))
    else:
        show(results)
    if report:
        report.parent.mkdir(parents=True, exist_ok=True)
        with atomic_path(report) as draft:
            draft.write_text(
                render_page(results, title=(task or examples or report).name), "utf-8", "replace"
            )
        log.info("Wrote the report to %s.", report)

"""A check's results in the terminal."""

import re
from dataclasses import replace

from rich import box
from rich.console import Console
from rich.table import Column, Table

from prompttrans.fewshot import check_text
from prompttrans.fewshot.check import CheckReport

_MAX_SUSPECTS = 10
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]+")  # A terminal would obey these.


def show(report: CheckReport) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    console.print(check_text.headline(report), style="bold")
    console.print(check_text.basis(report))
    confusion, suspects = check_text.confusion(report), check_text.suspects(report)
    if len(confusion.numeric) > 1 and len("   ".join(confusion.header)) > console.width * 0.8:
        confusion = _numbered(confusion, [score.label for score in report.classes])
    shown = replace(suspects, rows=suspects.rows[:_MAX_SUSPECTS])
    for section in (check_text.classes(report), confusion, check_text.thresholds(report), shown):
        if section.rows:
            console.print(f"\n{section.title}", style="bold")
            console.print(section.advice, style="dim")
            console.print(_table(section))
    if more := len(suspects.rows) - len(shown.rows):
        console.print(f"--report and --json list {more:,} more.")


def _numbered(matrix: check_text.Section, labels: list[str]) -> check_text.Section:
    """The confusion table with numbers, not names, over its columns."""
    rows = [[f"{labels.index(label) + 1} {label}", *counts] for label, *counts in matrix.rows]
    return replace(matrix, header=["", *map(str, matrix.numeric)], rows=rows)


def _table(section: check_text.Section) -> Table:
    columns = (
        Column(_CONTROL.sub(" ", name), justify="right" if i in section.numeric else "left", overflow="fold")
        for i, name in enumerate(section.header)
    )
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for row in section.rows:
        table.add_row(*(_CONTROL.sub(" ", cell) for cell in row))
    return table

"""From a command's options to the task that they describe."""

import re
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from prompttrans import tables
from prompttrans.cli.console import progress_bar
from prompttrans.cli.options import ModeName, PatternName
from prompttrans.errors import InputError
from prompttrans.tables.columns import find_column
from prompttrans.tables.examples import label_of
from prompttrans.tables.table import plain_name

if TYPE_CHECKING:
    from prompttrans.fewshot.model import CompiledTask
    from prompttrans.fewshot.spec import TaskSpec
    from prompttrans.jobs.task_source import TaskSource


@dataclass(frozen=True)
class TaskOptions:
    """The options that turn a file of examples into a task.

    For example: `TaskOptions(text, label, mode=mode).read(examples)`.
    """

    text: Sequence[str] | None = None
    label: str | None = None
    mode: ModeName = "auto"
    describe: str = ""
    label_separator: str = "|"
    class_shares: str | None = None
    pattern: PatternName | None = None

    def read(
        self, path: Path, reading: tables.ReadOptions | None = None, *, text_may_differ: bool = False
    ) -> "TaskSpec":
        """`text_may_differ` is for commands with a second file, which `--text` may be meant for instead."""
        text = tuple(self.text or ())
        with tables.open_table(path, replace(reading or tables.ReadOptions(), header=text)) as table:
            return self.spec(self.examples_in(table, text_may_differ=text_may_differ))

    def from_sheet(self, table: tables.Table, files: int) -> tuple["TaskSpec", str]:
        """The task that a partly labelled sheet describes, and its label column."""
        if files > 1 or not (self.label or find_column(table, "label")):
            raise InputError(
                f"There are no examples to label {table.name} from. Pass --examples FILE or --task FILE; "
                "or, for a single file, fill in some rows of a column named label (or named by --label)."
            )
        examples = self.examples_in(table)
        if all(label_of(row, examples.label_column, examples.label_separator) for row in table.rows()):
            raise InputError(
                f"Every row of {table.name} has a label, so there is nothing to predict. "
                "To label another file from it, pass it as --examples."
            )
        return self.spec(examples), examples.label_column

    def compiled(
        self, task: Path, examples: Path | None, model: str | None, precision: str, device: str
    ) -> "TaskSource":
        from prompttrans.jobs.task_source import TaskSource

        if examples or self != TaskOptions(self.text):
            raise InputError(
                f"{task} holds its examples and their options. Leave out --examples, --label, --mode and "
                "the like, or compile the task again with them."
            )
        return TaskSource.of_file(task, model, precision, device)

    def text_of_rows(self, spec: "TaskSpec") -> tuple[str, ...]:
        """If `--text` fits the examples, the rows are free to call their column `text`."""
        named = tuple(self.text or ())
        return () if list(map(plain_name, spec.text_columns)) == list(map(plain_name, named)) else named

    def examples_in(self, table: tables.Table, *, text_may_differ: bool = False) -> tables.Examples:
        text = self.text or ()
        return tables.examples_in(
            table,
            () if text_may_differ else text,
            self.label,
            preferred_text=text,
            label_separator=self.label_separator,
        )

    def spec(self, examples: tables.Examples) -> "TaskSpec":
        from prompttrans.fewshot.spec import TaskSpec

        shares = _shares(self.class_shares) if self.class_shares else None
        try:
            return TaskSpec.build(
                examples,
                mode=self.mode,
                describe=self.describe,
                label_separator=self.label_separator,
                class_shares=shares,
                text_columns=examples.text_columns,
                pattern=self.pattern,
            )
        except InputError as error:
            raise InputError(f"{examples.table.name}: {error}") from error


def load_task(source: "TaskSource") -> "CompiledTask":
    with ExitStack() as stack:
        # Opened at the first step, so that it does not draw over a download's own bar.
        total = len(source.spec.examples) + len(source.spec.labels)
        bar = cache(lambda: stack.enter_context(progress_bar("Reading the examples", total)))
        return source.load(lambda steps: bar()(steps))


def _shares(option: str) -> dict[str, float]:
    """A comma ends a share only after its number, so labels may hold commas and equals signs.

    >>> _shares("a=0.9, b, c=.05,x=y=5e-2")
    {'a': 0.9, 'b, c': 0.05, 'x=y': 0.05}
    """
    share = re.compile(r"(.+?)=\s*(\d*\.?\d+(?:e-?\d+)?)\s*(?:,|$)")
    if share.sub("", option).strip():
        raise InputError(f'Cannot read --class-shares {option!r}. Write it as "a=0.9,b=0.1".')
    return {label.strip(): float(number) for label, number in share.findall(option)}

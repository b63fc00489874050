"""Options that several commands share, and the step from them to a task's description."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import BadParameter, Option

from prompttrans import tables
from prompttrans.errors import InputError

if TYPE_CHECKING:
    from prompttrans.fewshot.spec import TaskSpec

ModeName = Literal["auto", "classify", "generate", "multilabel"]
PatternName = Literal["joint", "compiled"]


def _encoding(name: str | None) -> str | None:
    try:
        "a".encode(name or "utf-8")
    except LookupError:
        raise BadParameter(f"{name!r} is not an encoding. Try utf-8, cp1252 or utf-16.") from None
    return name


def _delimiter(mark: str | None) -> str | None:
    mark = "\t" if mark in ("tab", r"\t") else mark
    if mark is not None and (len(mark) != 1 or mark in '"\r\n'):
        raise BadParameter("Give one character, such as ';', or the word tab.")
    return mark


def _in(panel: str, help: str, *names: str, **more: Any) -> Any:
    return Option(*names, help=help, rich_help_panel=panel, **more)


_EXAMPLES_HELP = "A file of labelled rows."
Examples = Annotated[Path, _in("Task", _EXAMPLES_HELP)]
OptionalExamples = Annotated[Path | None, _in("Task", _EXAMPLES_HELP)]
Text = Annotated[list[str] | None, _in("Task", "The text column. Repeat it for several.", metavar="COLUMN")]
Label = Annotated[str | None, _in("Task", "The label column.", metavar="COLUMN")]
Mode = Annotated[ModeName, _in("Task", "The kind of task; auto decides from the examples.")]
Describe = Annotated[str, _in("Task", "A sentence that describes the task.")]
LabelSeparator = Annotated[str, _in("Task", "Between a cell's labels in multilabel mode.")]
ClassShares = Annotated[str | None, _in("Task", 'How common each class is in the rows, as in "a=0.9,b=0.1".')]
Pattern = Annotated[PatternName | None, _in("Task", "The attention pattern, for generation only.")]

_MODEL_HELP = "base, small, large, or a folder or Hub id that holds a translator."
Model = Annotated[str, _in("Model", _MODEL_HELP)]
OptionalModel = Annotated[str | None, _in("Model", _MODEL_HELP, show_default="base, or the task file's")]
Precision = Annotated[
    Literal["auto", "int8", "bf16", "fp32"], _in("Model", "auto is the fastest that keeps the accuracy.")
]
Device = Annotated[str, _in("Model", "auto, cpu, cuda, cuda:N or mps.")]

InputFormat = Annotated[tables.Format | None, _in("Files", "By default from the extension, else csv.")]
OutputFormat = Annotated[tables.Format | None, _in("Files", "By default from the extension, else csv.")]
Encoding = Annotated[
    str | None, _in("Files", "The input's encoding, if detected wrongly.", callback=_encoding)
]
Delimiter = Annotated[
    str | None, _in("Files", "The input's delimiter, if detected wrongly.", callback=_delimiter)
]
Sheet = Annotated[str | None, _in("Files", "The input's sheet, if not the first.")]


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


def _shares(option: str) -> dict[str, float]:
    """A comma ends a share only after its number, so labels may hold commas and equals signs.

    >>> _shares("a=0.9, b, c=.05,x=y=5e-2")
    {'a': 0.9, 'b, c': 0.05, 'x=y': 0.05}
    """
    share = re.compile(r"(.+?)=\s*(\d*\.?\d+(?:e-?\d+)?)\s*(?:,|$)")
    if share.sub("", option).strip():
        raise InputError(f'Cannot read --class-shares {option!r}. Write it as "a=0.9,b=0.1".')
    return {label.strip(): float(number) for label, number in share.findall(option)}

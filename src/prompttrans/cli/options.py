"""Options that several commands share."""

from pathlib import Path
from typing import Annotated, Any, Literal

from typer import BadParameter, Option

from prompttrans import tables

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
Task = Annotated[Path | None, _in("Task", "A compiled task, in place of --examples.")]
Text = Annotated[list[str] | None, _in("Task", "The text column. Repeat it for several.", metavar="COLUMN")]
Label = Annotated[str | None, _in("Task", "The label column.", metavar="COLUMN")]
Mode = Annotated[ModeName, _in("Task", "The kind of task; auto decides from the examples.")]
Describe = Annotated[str, _in("Task", "A sentence that describes the task.")]
LabelSeparator = Annotated[str, _in("Task", "Between a cell's labels in multilabel mode.")]
ClassShares = Annotated[str | None, _in("Task", 'How common each class is in the rows, as in "a=0.9,b=0.1".')]
Pattern = Annotated[PatternName | None, _in("Task", "By default compiled, but large generates with joint.")]

_MODEL_HELP = "small, base, large, or a folder or Hub id that holds a translator."
Model = Annotated[str, _in("Model", _MODEL_HELP)]
OptionalModel = Annotated[str | None, _in("Model", _MODEL_HELP, show_default="base, or the task file's")]
Precision = Annotated[
    Literal["auto", "int8", "bf16", "fp32"], _in("Model", "auto is the fastest that keeps the accuracy.")
]
Device = Annotated[str, _in("Model", "auto, cpu, cuda or cuda:N.")]

InputFormat = Annotated[tables.Format | None, _in("Files", "By default from the extension, else csv.")]
OutputFormat = Annotated[tables.Format | None, _in("Files", "By default from the extension, else csv.")]
Encoding = Annotated[
    str | None, _in("Files", "The input's encoding, if detected wrongly.", callback=_encoding)
]
Delimiter = Annotated[
    str | None, _in("Files", "The input's delimiter, if detected wrongly.", callback=_delimiter)
]
Sheet = Annotated[str | None, _in("Files", "The input's sheet, if not the first.")]
ExamplesEncoding = Annotated[str | None, _in("Files", "The examples' encoding.", callback=_encoding)]
ExamplesDelimiter = Annotated[str | None, _in("Files", "The examples' delimiter.", callback=_delimiter)]
ExamplesSheet = Annotated[str | None, _in("Files", "The examples' sheet, if not the first.")]

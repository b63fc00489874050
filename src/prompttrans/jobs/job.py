"""What to label, how, and where the result goes."""

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from prompttrans.errors import InputError
from prompttrans.jobs.answers import AnswerOptions
from prompttrans.tables import Format, ReadOptions, format_of
from prompttrans.tables.formats import EXTENSIONS, extension
from prompttrans.tables.reading import STANDARD_STREAM

_WITH_MACROS = ".xlsm"


@dataclass(frozen=True)
class Job:
    input: Path
    output: Path | None = None  # None is standard output.
    output_format: Format | None = None
    reading: ReadOptions = field(default_factory=ReadOptions)
    text: tuple[str, ...] = ()  # By default, the columns that the task's examples came from.
    label: str | None = None  # In a partly labelled sheet: rows with this column filled keep their label.
    answers: AnswerOptions = field(default_factory=AnswerOptions)

    @property
    def format(self) -> Format:
        return self.output_format or (format_of(self.output) if self.output else Format.CSV)


def jobs_for(inputs: Sequence[Path], like: Job, *, protected: Iterable[Path | None] = ()) -> list[Job]:
    """One job a file. With several files or a folder, the output is a folder, and names are kept."""
    files = [file for path in inputs for file in _files_in(path)]
    if like.output and (list(inputs) != files[:1] or like.output.is_dir()):
        if like.output.is_file() or extension(like.output) in EXTENSIONS:
            raise InputError(f"Several inputs need a folder as -o, and {like.output} names a file.")
        jobs = [replace(like, input=file, output=like.output / _named(file, like)) for file in files]
    elif len(files) > 1:
        raise InputError("Several inputs cannot share standard output. Name a folder with -o.")
    else:
        jobs = [replace(like, input=files[0])]

    reading = {_identity(path): path for path in (*files, *protected) if path and path.exists()}
    writing: dict[Path, Path] = {}
    for job in jobs:
        if job.output:
            if not job.output_format:
                format_of(job.output)
            check_output(job.output, [reading.get(_identity(job.output))] if job.output.exists() else [])
            if job.output in writing:
                raise InputError(
                    f"{writing[job.output]} and {job.input} would both go to {job.output}. Rename one."
                )
            writing[job.output] = job.input
    return jobs


def check_output(output: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    if extension(output) == _WITH_MACROS:
        raise InputError(f"Macros are not kept, so Excel would not open {output}. End its name in .xlsx.")
    if output.exists():
        if not output.is_file():
            raise InputError(f"{output} is not an ordinary file. Name a file with -o.")
        for path in inputs:
            if path and path.exists() and output.samefile(path):
                raise InputError(f"Writing {output} would replace the input {path}. Choose another -o.")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(f"Cannot write {output}: {folder} is not a writable folder. Choose another -o.")


def check_standard_output(format: Format) -> None:
    if format in (Format.XLSX, Format.PARQUET) and sys.stdout.isatty():
        raise InputError(f"A terminal cannot show {format}. Name a file with -o.")


def _files_in(path: Path) -> list[Path]:
    if path != STANDARD_STREAM and not path.exists():
        raise InputError(f"Cannot read {path}: there is no such file. Check the path.")
    if not path.is_dir():
        return [path]
    # Hidden files and Excel's `~$` locks are not tables, whatever their extension.
    files = [file for file in sorted(path.glob("[!.~]*")) if file.is_file() and extension(file) in EXTENSIONS]
    if not files:
        raise InputError(f"The folder {path} holds no tables. Name the files themselves.")
    return files


def _named(file: Path, like: Job) -> str:
    if file == STANDARD_STREAM:
        raise InputError("Standard input has no name to use in a folder. Name a file with -o.")
    if like.output_format is None and extension(file) != _WITH_MACROS:
        return file.name
    return f"{Path(file.name.removesuffix('.gz')).stem}.{like.output_format or Format.XLSX}"


def _identity(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_dev, status.st_ino

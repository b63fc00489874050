"""The formats, by name and by extension."""

from enum import StrEnum
from pathlib import PurePath

from prompttrans.errors import InputError


class Format(StrEnum):
    CSV = "csv"
    TSV = "tsv"
    JSONL = "jsonl"
    JSON = "json"
    XLSX = "xlsx"
    PARQUET = "parquet"
    TXT = "txt"


EXTENSIONS = {f".{format}": format for format in Format} | {
    ".tab": Format.TSV,
    ".ndjson": Format.JSONL,
    ".xlsm": Format.XLSX,
    ".pq": Format.PARQUET,
}


def extension(name: str | PurePath) -> str:
    """The extension beneath any `.gz`.

    >>> extension("March.v2.CSV.gz")
    '.csv'
    """
    return PurePath(str(name).lower().removesuffix(".gz")).suffix


def format_of(name: str | PurePath) -> Format:
    if extension(name) not in EXTENSIONS:
        known = ", ".join(f".{format}" for format in Format)
        raise InputError(f"{name} does not end in a known format. Use one of {known}.")
    return EXTENSIONS[extension(name)]

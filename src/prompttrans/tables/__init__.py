"""Users' files, in and out. Rows are streamed, and cells stay as they were typed."""

from prompttrans.tables.columns import choose_label, choose_text, text_of
from prompttrans.tables.examples import Examples, examples_in
from prompttrans.tables.formats import Format, format_of
from prompttrans.tables.reading import open_table
from prompttrans.tables.source import ReadOptions
from prompttrans.tables.table import Layout, Row, Table, as_text
from prompttrans.tables.writing import write_stream, write_table

__all__ = [
    "Examples",
    "Format",
    "Layout",
    "ReadOptions",
    "Row",
    "Table",
    "as_text",
    "choose_label",
    "choose_text",
    "examples_in",
    "format_of",
    "open_table",
    "text_of",
    "write_stream",
    "write_table",
]

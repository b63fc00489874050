"""Parquet, which needs the `parquet` extra."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import date, datetime
from itertools import islice
from typing import IO, Any

from prompttrans.errors import InputError
from prompttrans.tables.limits import check_unpacked
from prompttrans.tables.source import BLOCK, Source
from prompttrans.tables.table import Layout, Row, Table, as_text

_ROWS_READ = 64
_ROWS_IN_GROUP = 8192


def read(source: Source) -> Table:
    import pyarrow as pa  # type: ignore[import-untyped]
    import pyarrow.parquet as pq  # type: ignore[import-untyped]

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with pq.ParquetFile(source.path, buffer_size=BLOCK, pre_buffer=False) as file:
                yield file
        except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
            raise InputError(f"{source.name} is not readable Parquet ({error}). Export it again.") from error

    def rows() -> Iterator[Row]:
        with opened() as file:
            for batch in file.iter_batches(_ROWS_READ, use_threads=False):
                yield from batch.to_pylist()

    with opened() as file:
        schema = file.schema_arrow
        unpacked_size = sum(file.metadata.row_group(i).total_byte_size for i in range(file.num_row_groups))
        unpacked_size += file.metadata.num_rows * len(schema)  # Runs of one value take no room even then.
    check_unpacked(unpacked_size, source.path.stat().st_size, source.name)
    columns = {field.name: field.type for field in schema}
    if len(columns) < len(schema):
        raise InputError(f"{source.name} has two columns of one name. Rename one of them.")
    return Table(source.name, columns, rows)


def write(file: IO[bytes], layout: Layout, rows: Iterable[Row]) -> None:
    import pyarrow as pa
    import pyarrow.parquet as pq

    native = {bool: pa.bool_(), int: pa.int64(), float: pa.float64()}
    native |= {date: pa.date32(), datetime: pa.timestamp("us")}

    def array(cells: list[Any], kind: Any) -> Any:
        if isinstance(kind, pa.DataType):
            return pa.array(cells, kind)
        # A column has one type, so mixed and nested cells from other formats become text.
        convert = float if kind is float else as_text if kind not in native else lambda cell: cell
        return pa.array(
            [cell if cell is None else convert(cell) for cell in cells], native.get(kind, pa.string())
        )

    def group(part: list[Row]) -> Any:
        arrays = [array([row.get(name) for row in part], kind) for name, kind in layout.columns.items()]
        return pa.table(arrays, names=list(map(as_text, layout.columns)))

    rows = iter(rows)
    with pq.ParquetWriter(file, group([]).schema) as writer:
        while part := list(islice(rows, _ROWS_IN_GROUP)):
            writer.write_table(group(part))

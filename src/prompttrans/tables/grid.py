"""From a sheet of cells, as in CSV and xlsx, to named rows: where the header is, and what is not a row."""

import logging
import pickle
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from statistics import median_low
from typing import Any

from prompttrans.errors import InputError
from prompttrans.storage import atomic_path
from prompttrans.tables.source import Source
from prompttrans.tables.table import Row, Table, as_text, is_blank, plain_name

log = logging.getLogger(__name__)

Grid = Callable[[], Iterator[tuple[int, Sequence[Any]]]]  # Streams (line number, cells).
ROWS_SEARCHED = 30
_USUAL_NAMES = {"text", "label"}


@dataclass(frozen=True)
class Header:
    line: int
    names: list[str]
    skipped: list[str]  # The first cell of each row above it.


def find_header(source: Source, grid: Grid) -> Header:
    """The header is the first row that reaches as far right as the data; titles above it fall short."""
    filled = ((line, cells) for line, cells in grid() if _reach(cells))
    head = [(line, [as_text(cell) for cell in cells]) for line, cells in islice(filled, ROWS_SEARCHED)]
    if not head:
        raise InputError(f"{source.name} is empty. It needs a row of column names, then the data.")
    names = [set(map(plain_name, cells)) for _, cells in head]
    reach = [_reach(cells) for _, cells in head]
    asked = set(map(plain_name, source.options.header))
    rules: list[Callable[[int], bool]] = [
        lambda i: bool(asked) and asked <= names[i],
        lambda i: names[i] >= _USUAL_NAMES,
        # `text` alone may be data (a ticket's channel), so it must also outreach every row above it.
        lambda i: bool(_USUAL_NAMES & names[i]) and reach[i] > max(reach[:i], default=0),
        lambda i: reach[i] >= median_low(reach),
    ]
    index = next(i for rule in rules for i in range(len(head)) if rule(i))
    return Header(*head[index], skipped=[next(filter(str.strip, cells)) for _, cells in head[:index]])


def table_under(header: Header, source: Source, grid: Grid) -> Table:
    if header.skipped:
        titles = ", ".join(repr(title[:60]) for title in header.skipped[:3])
        log.info("%s: the header is on line %d; skipped %s above it.", source.name, header.line, titles)
    named = _reach(header.names)
    names: dict[str, None] = {}

    def add_column(name: str) -> None:
        name = name if name.strip() else f"column {len(names) + 1}"
        while name in names:
            name += f"_{len(names) + 1}"
        names[name] = None

    for name in header.names[:named]:
        add_column(name)

    def rows() -> Iterator[Row]:
        for line, cells in grid():
            reach = _reach(cells)
            # In a file of one column, `""` is an empty text rather than an empty line.
            if line > header.line and (reach or (named == 1 and cells == [""])):
                while len(names) < reach:
                    add_column("")
                yield dict(zip(names, cells[: max(named, reach)], strict=False))

    return Table(source.name, dict.fromkeys(names), rows)


def replayed(grid: Grid, source: Source) -> Grid:
    """For a grid that is slow to parse: once a pass has reached the end, later ones read its copy."""
    whole = source.scratch / "grid"

    def replay() -> Iterator[tuple[int, Sequence[Any]]]:
        try:
            if whole.exists():
                with whole.open("rb") as copy:
                    while copy.peek(1):
                        yield pickle.load(copy)
            else:
                with atomic_path(whole) as draft, draft.open("wb") as file:
                    for row in grid():
                        pickle.dump(row, file)
                        yield row
        except OSError as error:
            raise InputError(
                f"Cannot copy {source.name} to {source.scratch} ({error}). Make room."
            ) from error

    return replay


def _reach(cells: Sequence[Any]) -> int:
    """The number of cells up to the last one that is filled."""
    reach = len(cells)
    while reach and is_blank(cells[reach - 1]):
        reach -= 1
    return reach

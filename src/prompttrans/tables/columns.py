"""Which columns hold the text and the label."""

import difflib
import logging
import re
from collections.abc import Collection, Sequence
from itertools import islice

from prompttrans.errors import InputError
from prompttrans.tables.table import Row, Table, as_text, is_blank, plain_name

log = logging.getLogger(__name__)

_ROWS_SAMPLED = 100
_PROSE = re.compile(r"[^\W\d]\W?\s+[^\W\d]\S*\s+[^\W\d]")  # Three words in a row: no id, date or name.


def choose_text(
    table: Table, named: Sequence[str] = (), *, preferred: Sequence[str] = (), besides: Collection[str] = ()
) -> list[str]:
    """The columns `named`; else the `preferred`, `text`, the only column, or the only one of sentences."""
    # One preferred column may go by another name here. Several cannot be guessed.
    if named or len(preferred) > 1:
        return [require_column(table, name, "--text") for name in named or preferred]
    for name in (*preferred, "text"):
        if found := find_column(table, name):
            return [found]
    candidates = [name for name in table.columns if name not in besides and plain_name(name) != "label"]
    if len(candidates) > 1:
        sample = list(islice(table.rows(), min(table.size, _ROWS_SAMPLED)))
        candidates = [name for name in candidates if _holds_prose(name, sample)]
    if len(candidates) != 1:
        raise InputError(
            f"{table.name}: which column holds the text? Name it with --text (repeat that for several). "
            + _listing(table)
        )
    log.info("%s: taking the text from %r. --text picks other columns.", table.name, candidates[0])
    return candidates


def choose_label(table: Table, named: str | None = None, *, besides: Collection[str] = ()) -> str:
    """The column `named`; else `label`, or the only column that is neither an id nor one of `besides`."""
    if named:
        return require_column(table, named, "--label")
    if found := find_column(table, "label"):
        return found
    candidates = [name for name in table.columns if name not in besides and plain_name(name) != "id"]
    if len(candidates) != 1:
        raise InputError(
            f"{table.name}: which column holds the label? Name it with --label. {_listing(table)}"
        )
    log.info("%s: taking the label from %r. --label picks another column.", table.name, candidates[0])
    return candidates[0]


def find_column(table: Table, name: str) -> str | None:
    if name in table.columns:
        return name
    found = [column for column in table.columns if plain_name(column) == plain_name(name)]
    if len(found) > 1:
        raise InputError(f"{table.name}: {name!r} may mean {found[0]!r} or {found[1]!r}. Name one exactly.")
    return found[0] if found else None


def require_column(table: Table, name: str, option: str) -> str:
    if found := find_column(table, name):
        return found
    close = difflib.get_close_matches(name, table.columns, n=1)
    remedy = f"Did you mean {close[0]!r}?" if close else f"Name another with {option}."
    raise InputError(f"{table.name} has no column {name!r}. {remedy} {_listing(table)}")


def text_of(row: Row, columns: Sequence[str]) -> str:
    """The one string that the model reads for a row.

    >>> text_of({"Subject": "Late", "cc": "", "body": "Still no parcel. "}, ["Subject", "cc", "body"])
    'subject: Late body: Still no parcel.'
    """
    cells = {name: as_text(row[name]).strip() for name in columns if not is_blank(row.get(name))}
    if len(columns) == 1:
        return "".join(cells.values())
    return " ".join(f"{plain_name(name)}: {cell}" for name, cell in cells.items())


def _holds_prose(column: str, sample: list[Row]) -> bool:
    cells = [cell for row in sample if isinstance(cell := row.get(column), str) and cell.strip()]
    return 2 * sum(bool(_PROSE.search(cell[:500])) for cell in cells) > len(cells)


def _listing(table: Table) -> str:
    names = [repr(name[:60]) for name in islice(table.columns, 30)]
    more = ", ..." if len(table.columns) > len(names) else ""
    return f"Its columns are {', '.join(names)}{more}." if names else "It has no columns."

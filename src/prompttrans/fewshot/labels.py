"""Label cells as people type them."""

import logging
from collections import Counter

from prompttrans.errors import InputError
from prompttrans.tables.table import plain_name

logger = logging.getLogger(__name__)


def split_cell(cell: str, separator: str | None) -> list[str]:
    return [part.strip() for part in (cell.split(separator) if separator else [cell]) if part.strip()]


def merge_spellings(cells: list[str], separator: str | None) -> list[str]:
    """Give each label its commonest spelling.

    >>> merge_spellings(["b|A", "a ", "a"], "|")
    ['a|b', 'a', 'a']
    """
    if bare := [cell for cell in cells if not split_cell(cell, separator)]:
        raise InputError(f"The label cell {bare[0]!r} holds no label. Fill it in or remove the example.")
    counts = Counter(label for cell in cells for label in split_cell(cell, separator))
    spellings: dict[str, list[str]] = {}
    for label in sorted(counts, key=lambda label: (-counts[label], label)):
        spellings.setdefault(plain_name(label), []).append(label)
    for variants in spellings.values():
        if len(variants) > 1:
            logger.info("The labels %s are one class, %r.", ", ".join(map(repr, variants)), variants[0])
    merged = ({spellings[plain_name(label)][0] for label in split_cell(cell, separator)} for cell in cells)
    return [(separator or "").join(sorted(labels)) for labels in merged]


def spoken(label: str) -> str:
    """
    >>> spoken("not_spam")
    'not spam'
    """
    return label.replace("_", " ")

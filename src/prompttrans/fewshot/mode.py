"""Telling from its examples what kind of task a user means."""

import re
from collections import Counter
from collections.abc import Collection
from typing import Literal

from prompttrans.fewshot.labels import split_cell
from prompttrans.tables.table import plain_name

Mode = Literal["classify", "multilabel", "generate"]


def guess_mode(examples: Collection[tuple[str, str]], label_separator: str) -> tuple[Mode, bool]:
    """The mode, and whether the examples make it plain. Classes recur, and generated answers do not.

    >>> guess_mode([("Loved it.", "good"), ("Awful.", "bad")], "|")
    ('classify', False)
    >>> guess_mode([("Ann left.", "Ann"), ("Ask Bo.", "Bo")], "|")
    ('generate', False)
    """
    cells = [split_cell(cell, label_separator) for _, cell in examples]
    counts = Counter(plain_name(label) for cell in cells for label in cell)
    if len(counts) < 2:
        return "classify", True  # and refused there
    lone = [(text, label.strip()) for text, label in examples if counts[plain_name(label)] == 1]
    # The share of labels seen once estimates how often a new row needs an unseen one (Good-Turing).
    novelty = sum(count == 1 for count in counts.values()) / counts.total()
    # Extracted answers may recur too, as with `none` or a big city, but the rare ones are in their texts.
    extracted = len(lone) >= max(2, len(examples) / 4) and all(_is_copied(*example) for example in lone)
    if extracted:
        return "generate", len(lone) >= 8
    if any(len(cell) > 1 for cell in cells):
        same_width = len({len(cell) for cell in cells}) == 1
        records = same_width and len(set(map(tuple, cells))) == len(cells)
        if records or novelty > 0.4:
            return "generate", novelty >= 0.8
        return "multilabel", novelty <= 0.2
    if novelty <= 0.4:
        return "classify", novelty <= 0.2
    # A short list of examples may well show most classes once.
    short = len(examples) <= (6 if novelty == 1 else 12)
    names = all(
        len(label.split()) <= 4 and not any(c.isdigit() or c in "{[" for c in label) for _, label in lone
    )
    sums_up = sum(len(text.split()) - len(label.split()) for text, label in examples) > 0
    if names and sums_up:
        return "classify" if short else "generate", len(examples) > 12 and novelty > 0.8
    return "generate", novelty > 0.8


def _is_copied(text: str, label: str) -> bool:
    """
    >>> _is_copied("a cat is smaller than a dog", "cat < dog"), _is_copied("a cat", "pet")
    (True, False)
    """
    words = re.findall(r"\w+", label)
    return label in text or (len(words) > 1 and set(words) <= set(re.findall(r"\w+", text)))

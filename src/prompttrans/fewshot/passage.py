"""A user's text as the model will read it: in windows, cut at a limit, or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass

from prompttrans.fewshot.engine import Engine
from prompttrans.t5.config import UNKNOWN

WINDOW_TOKENS = 512  # Half that is about a point less accurate on long reviews.
CLASSIFY_TOKENS = 4 * WINDOW_TOKENS
GENERATE_TOKENS = 512  # An answer cannot be averaged over windows, so generation has one.


@dataclass(frozen=True)
class Passage:
    windows: list[list[int]]
    note: str = ""
    readable: bool = True


def read_passages(engine: Engine, texts: Sequence[str], generating: bool) -> list[Passage]:
    limit = GENERATE_TOKENS if generating else CLASSIFY_TOKENS
    passages = []
    for text, ids in zip(texts, engine.tokenize(texts, limit + 1, exact=generating), strict=True):
        if not ids:
            passages.append(Passage([[UNKNOWN]], "empty", readable=False))
            continue
        windows = [ids[:limit]] if generating else even_windows(ids[:limit], WINDOW_TOKENS)
        letters = [] if text.isascii() else [c for c in text[: 4 * limit] if c.isalnum()]
        if sum(not engine.tokenizer.knows(letter) for letter in letters) > len(letters) / 2:
            passages.append(
                Passage(windows, "unreadable: the model does not know this script", readable=False)
            )
        else:
            passages.append(
                Passage(windows, f"cut: only the first {limit:,} tokens were read" * (len(ids) > limit))
            )
    return passages


def even_windows(ids: list[int], width: int) -> list[list[int]]:
    """
    >>> even_windows([1, 2, 3, 4, 5], width=4)
    [[1, 2], [3, 4, 5]]
    """
    count = -(-len(ids) // width)
    return [ids[len(ids) * i // count : len(ids) * (i + 1) // count] for i in range(count)]

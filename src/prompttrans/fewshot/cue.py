"""The cue: the few tokens of a task that are encoded again with every row, so that they can read it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

from prompttrans.fewshot.layout import Demonstration, soft_ids
from prompttrans.t5.config import EOS
from prompttrans.t5.tokenizer import Tokenizer

INPUT_MARK, OUTPUT_MARK = "input:", "output:"

# The learned phrases: each one's length in soft tokens, and the words that it starts from.
PHRASES = {
    "before_labels": (4, "Classify this as"),
    "after_labels": (1, "labels:"),
    "without_labels": (7, "Classify the topic of this:"),
    "after_text": (1, ""),
    "before_input": (2, INPUT_MARK),
    "before_output": (3, OUTPUT_MARK),
}
_ENDS_ROW = ("after_text", "before_output")
_STARTS = accumulate((length for length, _ in PHRASES.values()), initial=0)
_SOFT = {
    name: soft_ids(start, length)
    for (name, (length, _)), start in zip(PHRASES.items(), _STARTS, strict=False)
}


@dataclass(frozen=True)
class Cue:
    before: list[int]
    after: list[int]
    names: tuple[range, ...] = ()  # where each label stands in `before`, if they are listed

    def __len__(self) -> int:
        return len(self.before) + len(self.after)

    def around(self, ids: list[int]) -> list[int]:
        return self.before + ids + self.after


def initial_phrase_ids(tokenizer: Tokenizer) -> list[int]:
    ids = []
    for name, (length, words) in PHRASES.items():
        tokens = tokenizer.encode([words])[0] + [EOS] * (name in _ENDS_ROW)
        ids += (tokens * length)[-length:]
    return ids


def classification_cue(
    tokenizer: Tokenizer, names: Sequence[str], description: list[int], budget: int
) -> Cue:
    """`Classify this as a, b or c: TEXT`, or a general question if the list is empty or over the budget."""
    (*_, comma), last_mark, *spelt = tokenizer.encode([",", "or", *names])
    ids, places = description + _SOFT["before_labels"], []
    start = len(ids)
    for name, mark in zip(spelt, [*[[comma]] * (len(names) - 2), last_mark, []], strict=True):
        places.append(range(len(ids), len(ids) + len(name)))
        ids += name + mark
    if len(ids) - start > budget or not any(spelt):
        return Cue(description + _SOFT["without_labels"], _SOFT["after_text"])
    return Cue(ids + _SOFT["after_labels"], _SOFT["after_text"], tuple(places))


def generation_cue(demos: Sequence[Demonstration], description: list[int], budget: int) -> Cue:
    """As many whole examples as the budget holds, which show the format, then `input: TEXT output:`."""
    shown: list[int] = []
    for demo in demos:
        if len(shown) + len(demo.ids) <= budget:
            shown += demo.ids
    return Cue(description + shown + _SOFT["before_input"], _SOFT["before_output"])

"""Generation tasks made by rule, which nothing but their examples can reveal."""

import re
import string
from collections import defaultdict
from collections.abc import Callable, Sequence
from random import Random

Pair = tuple[str, str]
Words = list[str]

_CASES: Sequence[Callable[[str], str]] = (str.upper, str.lower, string.capwords)
_FRAMES = (
    '"{x}"', "[{x}]", "<{x}>", "({x})", "{x}.", "{x};", "- {x}", "{key}: {x}", "{key} = {x};", "{key}({x})",
    "{x} ({key})", '{{"{key}": "{x}"}}', "<{key}>{x}</{key}>", "{phrase} {x}",
    "{phrase} {x}.", "{x} {phrase}",
)  # fmt: skip
_MARKS = ("the", "a", "to", "of", "in", "and", "is", "for")
_MAX_TEMPLATE_WORDS, _MAX_SLOT_WORDS, _MIN_TEMPLATE_ROWS = 16, 4, 6


def restyle(rng: Random, words: Sequence[str]) -> Callable[[str], str]:
    """Another case or frame for a task's outputs. A frame has random words, so that it must be copied."""
    case = rng.choice(_CASES) if rng.random() < 0.3 else str
    frame = rng.choice(_FRAMES) if case is str or rng.random() < 0.3 else "{x}"
    key, phrase = rng.choice(words).lower(), " ".join(rng.choices(words, k=rng.randint(1, 4)))
    return lambda output: frame.format(x=case(output), key=key, phrase=phrase)


def picking_task(rng: Random, texts: Sequence[str]) -> list[Pair]:
    """Some of each text's words."""
    count, mark = rng.choice([1, 1, 2, 3]), rng.choice(_MARKS)
    picks: Sequence[Callable[[Words], Words]] = (
        lambda words: words[:count],
        lambda words: words[-count:],
        lambda words: words[count:],
        lambda words: words[1:2],
        lambda words: words[:1] + words[-1:],
        lambda words: words[-1:] + words[:1],
        lambda words: [max(words, key=len)],
        lambda words: [word for word in words[1:] if word.istitle()],
        lambda words: [word for word in words if any(map(str.isdigit, word))],
        lambda words: [word for word in words if len(word) > 4],
        lambda words: [word for word in words if word.lower() not in _MARKS],
        lambda words: [word for word in words if word.endswith(("ed", "ing"))],
        lambda words: words[words.index(mark) + 1 :][:count] if mark in words else [],
        lambda words: words[: words.index(mark)] if mark in words else [],
        lambda words: words[:4][::-1],
    )
    pick, joint = rng.choice(picks), rng.choice([" ", " ", " ", ", ", ", ", "-", " | ", "; "])
    nothing = rng.choice(["", "", "none"])
    answers = ((text, pick([word.strip(".,?!:;") or word for word in text.split()])) for text in texts)
    return [(text, joint.join(words) or nothing) for text, words in answers]


def rewriting_task(rng: Random, texts: Sequence[str]) -> list[Pair]:
    """Each text spoilt in one way, or mended again."""
    mark, blank = rng.choice(_MARKS), rng.choice(["X", "_", "[redacted]", "***"])
    rewrites: Sequence[Callable[[str], str]] = (
        *_CASES,
        lambda text: re.sub(r"[^\w\s]", "", text).lower(),
        lambda text: re.sub(r"\W+", "-", text).strip("-").lower(),
        lambda text: re.sub(r"\W+", "_", text).strip("_"),
        lambda text: re.sub(r"\d+|(?<= )[A-Z]\w+", blank, text),
        lambda text: re.sub(rf"\b{mark} ", "", text),
        lambda text: re.sub(r"(?<=\w\w)(\w)(\w)(?=\w\w)", r"\2\1", text, count=1),
        lambda text: " ".join(rng.sample(text.split(), len(text.split()))),
    )
    rewrite, length = rng.choice(rewrites), rng.choice([1, 2, 3, 6, 12, 20])
    crops = [" ".join(text.split()[-length:]) for text in texts]
    mending = rewrite is rewrites[-1] or rng.random() < 0.4
    return [(rewrite(text), text) if mending else (text, rewrite(text)) for text in crops]


def template_tasks(pairs: Sequence[Pair]) -> list[list[Pair]]:
    """Rows that differ in one short stretch, cut down to it, so that the question is no longer stated.

    >>> [rows[:2] for rows in template_tasks([(f"What comes after {n} ?", str(n + 1)) for n in range(6)])]
    [[('0', '1'), ('1', '2')]]
    """
    slots: dict[tuple[tuple[str, ...], tuple[str, ...]], dict[Pair, str]] = defaultdict(dict)
    for pair in pairs:
        if len(words := tuple(pair[0].split())) <= _MAX_TEMPLATE_WORDS:
            for start in range(len(words)):
                for stop in range(start + 1, min(start + _MAX_SLOT_WORDS, len(words)) + 1):
                    slots[words[:start], words[stop:]][pair] = " ".join(words[start:stop])
    tasks: list[list[Pair]] = []
    taken: set[Pair] = set()
    for before, after in sorted(slots, key=lambda template: -sum(map(len, template))):
        own = {pair: slot for pair, slot in slots[before, after].items() if pair not in taken}
        if len(own) >= _MIN_TEMPLATE_ROWS and any(word.isalpha() for word in before + after):
            tasks.append([(slot, output) for (_, output), slot in own.items()])
            taken |= own.keys()
    return tasks

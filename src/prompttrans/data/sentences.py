"""Short unlabelled texts, from a corpus's rows and from prose."""

import re
from collections.abc import Collection, Iterable, Sequence
from itertools import chain, islice
from random import Random

_BREAK = re.compile(r"(?<=\w{3}[.?!])\s+(?=[A-Z])|\s\[SEP\]\s")


def split_sentences(texts: Iterable[str], max_words: int, most: int | None = None) -> list[str]:
    """The distinct sentences among the first `most`. Where they break need not be exact.

    >>> split_sentences(["Dr. Who left. It rained all day long.", "Dr. Who left."], max_words=4)
    ['Dr. Who left.', 'It rained all day']
    """
    parts = (part.split()[:max_words] for text in texts for part in _BREAK.split(text))
    return list(dict.fromkeys(map(" ".join, islice(filter(None, parts), most))))


def varied_texts(
    rng: Random, sources: Sequence[Sequence[str]], words: Sequence[str], count: int, avoid: Collection[str]
) -> list[str]:
    """Up to `count` distinct texts: the sources' own, and changed ones, for short rows and rare `words`."""
    own = [text for text in dict.fromkeys(chain(*sources)) if text not in avoid]
    texts = rng.sample(own, min(len(own), count // 2))
    for source in rng.choices(sources, [len(source) ** 0.5 for source in sources], k=count - len(texts)):
        parts, chance = rng.choice(source).split(), rng.random()
        if chance < 0.4:
            parts = parts[rng.randrange(len(parts)) :][: rng.choice([1, 2, 4, 8, 12])]
        elif chance < 0.6:
            other = rng.choice(source).split()
            parts = parts[: len(parts) // 2] + other[len(other) // 2 :]
        rate = 0.15 if chance < 0.6 else 0.3
        texts.append(" ".join(rng.choice(words) if rng.random() < rate else part for part in parts))
    return [text for text in dict.fromkeys(texts) if text not in avoid]

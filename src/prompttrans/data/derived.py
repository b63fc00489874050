"""Generation tasks made by rule, which nothing but their examples can reveal."""

import string
from collections.abc import Callable, Sequence
from random import Random

STYLES: Sequence[Callable[[str], str]] = (
    str.upper,
    str.lower,
    string.capwords,
    '"{}"'.format,
    "[{}]".format,
    "<{}>".format,
    '{{"answer": "{}"}}'.format,
    "result = {};".format,
    "It is {}.".format,
)
_PICKS: Sequence[Callable[[list[str]], list[str]]] = (
    lambda words: words[:1],
    lambda words: words[-1:],
    lambda words: words[:3],
    lambda words: words[-3:],
    lambda words: words[:1] + words[-1:],
    lambda words: [max(words, key=len)],
    lambda words: [word for word in words[1:] if word.istitle()],
    lambda words: [word for word in words if any(map(str.isdigit, word))],
    lambda words: [word for word in words if len(word) > 4],
    lambda words: words,
)


def derive(rng: Random, pairs: Sequence[tuple[str, str]]) -> list[tuple[str, str]]:
    """A new task on the same texts: the reverse of the old one, or a choice of each input's words."""
    if rng.random() < 0.3:
        return list({output: text for text, output in pairs}.items())
    pick, joint = rng.choice(_PICKS), rng.choice([" ", " ", ", ", "-", " | "])
    answers = ((text, pick([word.strip(".,?!:;") or word for word in text.split()])) for text, _ in pairs)
    return [(text, joint.join(words)) for text, words in answers if words]

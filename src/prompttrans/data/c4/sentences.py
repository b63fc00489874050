"""Whether lines hold enough sentences. C4 asked NLTK's Punkt, whose model would have to be downloaded."""

import re
from collections.abc import Sequence

MIN_SENTENCES = 3

_BREAK = re.compile(r"""[.?!]["'”’)\]]*\s+(?=\S)""")
# A full stop after these ends no sentence: an initial, the end of `U.S` or `e.g`, an ellipsis, a short form.
_OPEN_ENDED = re.compile(
    r"(?:\b(?:[^\W\d]|mrs?|ms|dr|prof|sr|jr|st|gen|col|lt|maj|sen|rep|messrs|inc|corp|co|ltd|bros|vs|ft|ave"
    r"|jan|feb|aug|sept?|oct|nov|dec)|\.\s?)\Z",
    re.IGNORECASE,
)
_LONGEST_SHORT_FORM = 6


def has_enough_sentences(lines: Sequence[str]) -> bool:
    """Each line is a sentence at least, so most pages need no splitting.

    >>> has_enough_sentences(["It rained. We left!", "Nobody minded."])
    True
    >>> has_enough_sentences(["Dr. J. Watson left the U.S. at noon... or later. Nobody minded."])
    False
    """
    missing = MIN_SENTENCES - len(lines)
    return missing <= 0 or sum(map(_count_breaks, lines)) >= missing


def _count_breaks(line: str) -> int:
    marks = (found.start() for found in _BREAK.finditer(line))
    return sum(line[at] != "." or not _OPEN_ENDED.search(line, at - _LONGEST_SHORT_FORM, at) for at in marks)

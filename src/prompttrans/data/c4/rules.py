"""C4's rules for the lines of one page, in the order of its released code."""

import re
from collections import Counter

from prompttrans.data.c4.counts import LineDrop, Outcome
from prompttrans.data.c4.sentences import has_enough_sentences

MAX_PAGE_LENGTH = 190_000
MAX_WORD_LENGTH = 1000
MIN_WORDS = 5
CITATION = re.compile(r"\[\d*\]|\[edit\]|\[citation needed\]")

_END_MARKS = (".", "?", "!", '"')
_COOKIE_NOTICES = ("cookie policy", "uses cookies", "use of cookies", "use cookies")


def clean_lines(text: str, dropped: Counter[LineDrop]) -> list[str] | Outcome:
    """The lines that are kept, or why the whole page is not. Blank lines go uncounted."""
    kept = []
    unended = 0  # Most of a web page. A local is much quicker to count in.
    try:
        for line in filter(None, map(str.strip, text.splitlines())):
            if len(line) > MAX_WORD_LENGTH and max(map(len, line.split())) > MAX_WORD_LENGTH:
                dropped[LineDrop.LONG_WORD] += 1
                continue
            if "[" in line:
                line = CITATION.sub("", line)
            if not line.endswith(_END_MARKS) or line.endswith("..."):
                unended += 1
            elif len(line.split(None, MIN_WORDS - 1)) < MIN_WORDS:
                dropped[LineDrop.TOO_FEW_WORDS] += 1
            elif "lorem ipsum" in (lower := line.lower()):
                return Outcome.LOREM_IPSUM
            elif "javascript" in lower:
                dropped[LineDrop.JAVASCRIPT] += 1
            elif "{" in line:
                return Outcome.CURLY_BRACKET
            elif _is_policy(lower):
                dropped[LineDrop.POLICY] += 1
            else:
                kept.append(line)
    finally:
        dropped[LineDrop.NO_END_MARK] += unended
    return kept if has_enough_sentences(kept) else Outcome.TOO_FEW_SENTENCES


def _is_policy(lower: str) -> bool:
    return (
        "terms of use" in lower
        or "privacy policy" in lower
        or ("cookie" in lower and any(notice in lower for notice in _COOKIE_NOTICES))
    )

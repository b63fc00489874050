"""What a page's URL decides: which pages are the same, which keeps a shared line, and the split."""

import hashlib
import re

_SCHEME = re.compile(r"https?://(www\.)?")
_TRACKING = re.compile(r"\?(utm_|ref|feed).*")
_PAGES_FOR_EACH_IN_VALIDATION = 1000


def normalise(url: str) -> str:
    """
    >>> normalise("https://www.example.org/news/?utm_source=feed")
    'example.org/news'
    """
    return _TRACKING.sub("", _SCHEME.sub("", url)).rstrip("/")


def md5(text: str) -> bytes:
    return hashlib.md5(text.encode(), usedforsecurity=False).digest()


def url_hash(url: str) -> bytes:
    return md5(normalise(url))


def is_validation(url: str) -> bool:
    return int.from_bytes(url_hash(url)) % _PAGES_FOR_EACH_IN_VALIDATION == 0

"""The lists that a user names: bad words, domains and URLs."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from prompttrans.errors import InputError

_WORD = re.compile(r"\w+")
_HOST = re.compile(r"(?:\w+://)?(?:[^/?#@]*@)?(?:www\.)?([^/?#:]*)")

# Each domain, with the subdomains that are allowed, or None for all.
Domains = Mapping[str, list[str] | None]


def read_entries(path: Path) -> Iterator[str]:
    """The lines that are not blank."""
    empty = True
    try:
        with path.open(encoding="utf-8-sig") as file:
            for entry in filter(None, map(str.strip, file)):
                if "\0" in entry:
                    raise UnicodeError("it holds a zero byte")
                empty = False
                yield entry
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text ({error}). Save it as UTF-8.") from error
    if empty:
        raise InputError(f"{path} is empty. It should have one entry a line.")


class BadWords:
    """Finds whole words and phrases, in any case, at a cost that does not grow with the list.

    >>> BadWords(["darn", "oh heck"]).found_in("Darning socks? Oh heck!")
    True
    """

    def __init__(self, entries: Iterable[str]) -> None:
        grouped = defaultdict(list)
        for entry in map(str.lower, entries):
            first_word = _WORD.search(entry)
            grouped[first_word[0] if first_word else ""].append(re.escape(entry))
        self._by_first_word = {
            word: re.compile(rf"(?<!\w)(?:{'|'.join(group)})(?!\w)") for word, group in grouped.items()
        }

    def found_in(self, text: str) -> bool:
        lower = text.lower()
        suspects = self._by_first_word.keys() & {"", *_WORD.findall(lower)}
        return any(self._by_first_word[word].search(lower) for word in suspects)


def read_domains(path: Path) -> Domains:
    """One domain a line, or RealNews's JSON object."""
    if path.suffix.lower() != ".json":
        return dict.fromkeys(map(_host, read_entries(path)))
    try:
        listed = TypeAdapter(dict[str, list[str] | bool]).validate_json("\n".join(read_entries(path)))
    except ValidationError as error:
        raise InputError(
            f'{path} should map each domain to its subdomains or to true, as in {{"example.org": ["news"]}}: '
            f"{error.errors()[0]['msg']}."
        ) from error
    return {
        _host(domain): None if allowed is True else [_host(f"{name}.").rstrip(".") for name in allowed]
        for domain, allowed in listed.items()
        if allowed is not False
    }


def in_domains(url: str, domains: Domains) -> bool:
    """
    >>> [in_domains(url, {"b.org": ["a"]}) for url in ("http://a.b.org/", "http://c.b.org/", "http://ab.org")]
    [True, False, False]
    """
    labels = _host(url).split(".")
    for cut in range(len(labels)):
        allowed = domains.get(".".join(labels[cut:]), [])
        if allowed is None or ".".join(labels[:cut]) in allowed:
            return True
    return False


def _host(url: str) -> str:
    found = _HOST.match(url.lower())
    assert found  # Every part is optional.
    return found[1]

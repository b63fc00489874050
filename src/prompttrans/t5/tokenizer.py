"""T5's SentencePiece vocabulary, for text that must stay text."""

import hashlib
import json
import re
import unicodedata
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path

import tokenizers
import torch
from torch import Tensor

from prompttrans.errors import InputError
from prompttrans.t5.config import PAD, UNKNOWN

CHARACTERS_A_TOKEN = 16  # No piece is longer, so text past this many for each token need not be tokenised.
_ESCAPE = re.compile(r"& ?# ?(\d{1,7}) ?;")  # A model may put spaces between the pieces.
_WORD = re.compile("▁[a-z]{3,}")
_STRAIGHT_QUOTES = str.maketrans("‘’“”", "''\"\"")
_SURROGATES = re.compile("[\ud800-\udfff]")


class Tokenizer:
    """No text encodes to a control token: `</s>` and `<extra_id_0>` are spelt out like any other word."""

    def __init__(self, folder: Path):
        try:
            layout = json.loads((folder / "tokenizer.json").read_bytes())
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot read tokenizer.json in {folder} ({error}). Save it there.") from error
        self.control = frozenset(token["id"] for token in layout["added_tokens"] if token["special"])
        named = {token["content"]: token["id"] for token in layout["added_tokens"]}
        self.sentinels: list[int] = [named[name] for k in range(len(named)) if (name := sentinel(k)) in named]
        # Control tokens are ordinary pieces as well. A piece with a space in it can never match.
        for index, entry in enumerate(layout["model"]["vocab"]):
            if index in self.control:
                entry[0] = f" {entry[0]}"
        layout |= {"added_tokens": [], "post_processor": None, "truncation": None, "padding": None}
        self._pieces = tokenizers.Tokenizer.from_str(json.dumps(layout))
        self.size: int = self._pieces.get_vocab_size()
        self.spells = lru_cache(maxsize=4096)(self._spells)
        self.knows = lru_cache(maxsize=4096)(self._knows)

    @cached_property
    def fingerprint(self) -> str:
        pieces = sorted((index, piece) for piece, index in self._pieces.get_vocab().items())
        return hashlib.sha256(json.dumps(pieces).encode()).hexdigest()[:16]

    @cached_property
    def words(self) -> list[int]:
        """The pieces that can stand alone as a lower-case word."""
        return sorted(index for piece, index in self._pieces.get_vocab().items() if _WORD.fullmatch(piece))

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        """Ids without an end token."""
        clean = [" ".join(_SURROGATES.sub("\ufffd", text).split()) for text in texts]
        return [encoding.ids for encoding in self._pieces.encode_batch_fast(clean)]

    def decode(self, ids: Sequence[int]) -> str:
        return self._pieces.decode([token for token in ids if token not in self.control])

    def _spells(self, character: str) -> bool:
        ids = self.encode([f"a{character}a"])[0]
        return UNKNOWN not in ids and self.decode(ids) == f"a{character}a"

    def _knows(self, character: str) -> bool:
        return UNKNOWN not in self.encode([self.describe_symbols(character)])[0]

    def escape(self, text: str) -> str:
        """Rewrite the characters that the vocabulary lacks, such as `{` as `&#123;`. See `unescape`."""
        text = _ESCAPE.sub(lambda match: f"&#38;{match[0][1:]}", text)
        text = text.translate({ord(c): f"&#{ord(c)};" for c in set(text) if not self.spells(c)})
        return text.replace("  ", " &#32;")  # A run of spaces would become one.

    def describe_symbols(self, text: str) -> str:
        """Keep the sense of what the vocabulary lacks: an emoji by its name, a letter without its accent."""
        if text.isascii():
            return text
        text = unicodedata.normalize("NFC", text).translate(_STRAIGHT_QUOTES)
        for character in {c for c in text if not c.isspace() and not self.spells(c)}:
            if unicodedata.category(character) == "So" and character != "\ufffd":
                name = unicodedata.name(character, "").lower()
                text = re.sub(f"(?:{character}\\s*)+", f" {name} ", text)
            else:
                parts = unicodedata.normalize("NFKD", character)
                text = text.replace(character, "".join(c for c in parts if unicodedata.category(c) != "Mn"))
        return text


def sentinel(number: int) -> str:
    return f"<extra_id_{number}>"


def unescape(text: str) -> str:
    """
    >>> unescape("&#123;x &#60; y&#125;")
    '{x < y}'
    """

    def restore(match: re.Match[str]) -> str:
        code = int(match[1])
        return chr(code) if code < 0xD800 or 0xDFFF < code <= 0x10FFFF else match[0]

    return _ESCAPE.sub(restore, text)


def pad(sequences: Sequence[Sequence[int]], device: torch.device | None = None) -> Tensor:
    """
    >>> pad([[5, 1], [7]]).tolist()
    [[5, 1], [7, 0]]
    """
    width = max(map(len, sequences))
    rows = [[*ids, *[PAD] * (width - len(ids))] for ids in sequences]
    return torch.tensor(rows, dtype=torch.long, device=device)

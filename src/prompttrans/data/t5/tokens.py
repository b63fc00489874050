"""A corpus as one file of token ids, from which any step reads its own windows. Nothing stays in memory."""

import logging
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from filelock import FileLock

from prompttrans.data.t5.objectives import Marks, Tokens
from prompttrans.data.t5.text import END, TextCorpus
from prompttrans.errors import InputError
from prompttrans.storage import atomic_path
from prompttrans.t5.config import EOS
from prompttrans.t5.tokenizer import Tokenizer

logger = logging.getLogger(__name__)

FORMAT = 1  # little-endian ids, with one EOS after each document
_CHUNK_CHARACTERS = 1 << 19


class TokenFile:
    def __init__(self, corpus: TextCorpus, tokenizer: Tokenizer, cache: Path, limit: int | None = None):
        """Tokenise, unless `cache` has done so. Only the first `limit` tokens are ever drawn."""
        self.dtype = np.dtype("<u2" if tokenizer.size <= 1 << 16 else "<u4")
        self.path = cache / f"tokens-{FORMAT}-{corpus.fingerprint}-{tokenizer.fingerprint}.bin"
        with FileLock(self.path.with_suffix(".lock")):
            if not self.path.exists():
                logger.info("Tokenising %s. This happens once.", corpus.path)
                for orphan in cache.glob(f".*.{self.path.name}"):  # of a run that was killed here
                    orphan.unlink()
                with atomic_path(self.path) as path, path.open("wb") as file:
                    for ids in _encode(corpus, tokenizer):
                        file.write(np.array(ids, self.dtype).tobytes())
        whole = self.path.stat().st_size // self.dtype.itemsize
        if not whole:
            raise InputError(f"The files in {corpus.path} are empty. Give some text.")
        self.size = min(whole, limit or whole)

    def draw(self, rows: int, length: int, join: bool, rng: np.random.Generator) -> tuple[Tokens, Marks]:
        """Windows at random places, and which of their tokens are real.

        Unless documents are joined, a row is the window's longest stretch within one.
        """
        tokens, real = np.zeros((rows, length), np.int64), np.zeros((rows, length), bool)
        # Every document has a token, so twice the length holds enough of them.
        wanted = 2 * length + 1 if join else length
        with self.path.open("rb", buffering=0) as file:
            for row, start in enumerate(rng.integers(self.size, size=rows).tolist()):
                data = b""
                while (missing := wanted - len(data) // self.dtype.itemsize) > 0:
                    file.seek(start * self.dtype.itemsize)
                    data, start = data + file.read(min(missing, self.size - start) * self.dtype.itemsize), 0
                window = np.frombuffer(data, self.dtype)
                if join:
                    window = window[window != EOS][:length]
                elif len(ends := (window == EOS).nonzero()[0]):
                    window = max((part[part != EOS] for part in np.split(window, ends)), key=len)
                tokens[row, : len(window)], real[row, : len(window)] = window, True
        return tokens, real


def _encode(corpus: TextCorpus, tokenizer: Tokenizer) -> Iterator[list[int]]:
    last = EOS
    for lines in _chunks(corpus):
        ids: list[int] = []
        for line, own in zip(lines, tokenizer.encode(lines), strict=True):
            ids += [EOS] * (last != EOS) if line == END else own
            last = ids[-1] if ids else last
        yield ids


def _chunks(corpus: TextCorpus) -> Iterator[list[str]]:
    lines, characters = [], 0
    for line in corpus.lines():
        lines.append(line)
        characters += len(line) + 32  # A short line costs more than its text.
        if characters >= _CHUNK_CHARACTERS:
            yield lines
            lines, characters = [], 0
    yield lines

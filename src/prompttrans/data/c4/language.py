"""langdetect's verdict at seed 0, from its own profiles and random draws, computed with NumPy.

langdetect walks a page a character at a time, and would take most of a run. Each step here mirrors one of its
`Detector`, quirks included, and a test holds the probabilities to that class.
"""

import random
import re
from functools import cache
from pathlib import Path

import numpy as np
from langdetect.detector import Detector
from langdetect.detector_factory import PROFILES_DIRECTORY
from langdetect.utils.ngram import NGram
from numpy.typing import NDArray
from pydantic_core import from_json

MIN_PROBABILITY = 0.99

_TRIALS = 7
_DRAWS_BETWEEN_CHECKS = 5
_CHARACTERS_READ = 10_000
_SPACE = ord(" ")
_BITS = 21  # of a code point; an n-gram's key is its code points side by side
_BEYOND_ASCII = ~(0x7F << 2 * _BITS | 0x7F << _BITS | 0x7F)
_SPACES = re.compile("  +")

Integers = NDArray[np.int64]


def is_english(text: str) -> bool:
    return english_probability(text, MIN_PROBABILITY) >= MIN_PROBABILITY


def english_probability(text: str, needed: float = 0) -> float:
    """The mean of several trials. It stops, and falls short, as soon as `needed` is out of reach."""
    profiles = _profiles()
    grams = profiles.grams_in(_prepare(text)).data
    if not grams:
        return 0.0
    rng = random.Random(0)
    total = 0.0
    for trials_left in range(_TRIALS, 0, -1):
        if total + trials_left < needed * _TRIALS:
            break
        smoothing = (Detector.ALPHA_DEFAULT + rng.gauss() * Detector.ALPHA_WIDTH) / Detector.BASE_FREQ
        belief = profiles.frequencies[rng.choice(grams)] + smoothing
        for _ in range(Detector.ITERATION_LIMIT // _DRAWS_BETWEEN_CHECKS):
            belief /= belief.sum()
            if belief[belief.argmax()] > Detector.CONV_THRESHOLD:
                break
            drawn = [rng.choice(grams) for _ in range(_DRAWS_BETWEEN_CHECKS)]
            belief *= np.multiply.reduce(profiles.frequencies.take(drawn, 0) + smoothing)
        total += belief[profiles.english] / belief.sum()
    return float(total / _TRIALS)


def _prepare(text: str) -> Integers:
    """The code points that count: no addresses, and no Latin letters in a page of another script."""
    text = Detector.URL_RE.sub(" ", text)
    if "@" in text:
        text = Detector.MAIL_RE.sub(" ", text)
    if not text.isascii():
        text = NGram.normalize_vi(text)
    codes = _code_points(_SPACES.sub(" ", text[:_CHARACTERS_READ]))
    latin = (codes >= ord("A")) & (codes <= ord("z"))
    return codes[~latin] if 2 * np.count_nonzero(latin) < np.count_nonzero(codes >= 0x300) else codes


def _code_points(text: str) -> Integers:
    return np.frombuffer(text.encode("utf-32-le"), np.uint32).astype(np.int64)


class _Profiles:
    def __init__(self) -> None:
        names, keys, shares = [], [], []
        for path in sorted(Path(PROFILES_DIRECTORY).glob("[!.]*")):
            profile = from_json(path.read_bytes())
            codes = _code_points("".join(gram.rjust(3, "\0") for gram in profile["freq"])).reshape(-1, 3)
            totals = np.array(profile["n_words"])[np.count_nonzero(codes, axis=1) - 1]
            names.append(profile["name"])
            keys.append(codes[:, 0] << 2 * _BITS | codes[:, 1] << _BITS | codes[:, 2])
            shares.append(np.array(list(profile["freq"].values())) / totals)
        self.english = names.index("en")
        self._keys, rows = np.unique(np.concatenate(keys), return_inverse=True)
        self.frequencies = np.zeros((len(self._keys), len(names)))  # [n-gram, language]
        self.frequencies[rows, np.repeat(range(len(names)), list(map(len, keys)))] = np.concatenate(shares)
        # ASCII n-grams are most of a page, and a table is much quicker than a search. -1 is unknown.
        plain = np.flatnonzero(self._keys & _BEYOND_ASCII == 0)
        self._ascii_rows = np.full(2**21, -1, np.int32)
        self._ascii_rows[_ascii_index(self._keys[plain])] = plain
        # For each code point, filled in when it is first met.
        self._normal = np.zeros(0x110000, np.int32)
        self._capital = np.zeros(0x110000, np.bool_)

    def grams_in(self, codes: Integers) -> NDArray[np.int32]:
        """The rows of `frequencies` for the known 1-, 2- and 3-grams that end at each character, in order."""
        for code in set(codes[self._normal[codes] == 0].tolist()):
            normal = NGram.normalize(chr(code))
            self._normal[code], self._capital[ord(normal)] = ord(normal), normal.isupper()
        codes = np.concatenate([[_SPACE, _SPACE], self._normal[codes]], dtype=np.int64)
        first, second, third = codes[:-2], codes[1:-1], codes[2:]
        pairs = second << _BITS | third
        keys = np.stack([third, pairs, first << 2 * _BITS | pairs], axis=1)
        letter, after_letter = third != _SPACE, second != _SPACE
        counted = np.stack([letter, letter | after_letter, after_letter], axis=1)
        counted[self._capital[second] & self._capital[third]] = False
        keys = keys[counted]
        rows = self._ascii_rows.take(_ascii_index(keys))
        others = np.flatnonzero(keys & _BEYOND_ASCII)
        found = self._keys.searchsorted(keys[others])
        rows[others] = np.where(self._keys.take(found, mode="clip") == keys[others], found, -1)
        return rows[rows >= 0]


def _ascii_index(keys: Integers) -> Integers:
    """Seven bits of each character."""
    return (keys | keys >> _BITS - 7 | keys >> 2 * (_BITS - 7)) & 2**21 - 1


_profiles = cache(_Profiles)

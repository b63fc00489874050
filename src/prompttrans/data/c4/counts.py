"""What a run counts. Each page that is read ends under exactly one outcome."""

from collections import Counter
from enum import StrEnum, auto

from pydantic import BaseModel

DAMAGE_EXAMPLES = 20


class Outcome(StrEnum):
    TOO_LONG = auto()
    UNLISTED_DOMAIN = auto()
    UNLISTED_URL = auto()
    DUPLICATE_URL = auto()
    LOREM_IPSUM = auto()
    CURLY_BRACKET = auto()
    TOO_FEW_SENTENCES = auto()
    TOO_FEW_NEW_SENTENCES = auto()
    NOT_ENGLISH = auto()
    BAD_WORD = auto()
    VALIDATION = auto()
    TRAIN = auto()


class LineDrop(StrEnum):
    LONG_WORD = auto()
    NO_END_MARK = auto()
    TOO_FEW_WORDS = auto()
    JAVASCRIPT = auto()
    POLICY = auto()
    DUPLICATE = auto()


class Counts(BaseModel):
    pages: Counter[Outcome] = Counter(dict.fromkeys(Outcome, 0))
    lines_dropped: Counter[LineDrop] = Counter(dict.fromkeys(LineDrop, 0))
    damaged_records: int = 0
    damage: list[str] = []  # Where the first few are, and what is wrong.

    def add(self, other: "Counts") -> None:
        self.pages.update(other.pages)
        self.lines_dropped.update(other.lines_dropped)
        self.damaged_records += other.damaged_records
        self.damage += other.damage[: DAMAGE_EXAMPLES - len(self.damage)]

    def add_damage(self, description: str) -> None:
        self.damaged_records += 1
        if len(self.damage) < DAMAGE_EXAMPLES:
            self.damage.append(description)

"""What a task says about one row."""

from dataclasses import dataclass, field

_QUOTED_CHARS = 200


@dataclass(frozen=True)
class Prediction:
    prediction: str  # empty if the row has none; `note` then says why
    confidence: float  # 0 to 1
    note: str = ""  # why the row deserves a look; starts with cut, empty, unreadable or unsure
    probabilities: dict[str, float] = field(default_factory=dict)  # of each class; empty for generation
    evidence: tuple[tuple[str, str], ...] = ()  # with `explain`: the (text, label) pairs that weighed most


def join_notes(*notes: str) -> str:
    return "; ".join(filter(None, notes))


def quoted(text: str) -> str:
    """A user's text, short enough to stand beside an answer."""
    return text if len(text) <= _QUOTED_CHARS else text[: _QUOTED_CHARS - 1] + "…"

"""What a reader yields."""

from dataclasses import dataclass

from pydantic import BaseModel, Field

from prompttrans.data.c4.gzip_members import GAP


class Page(BaseModel):
    url: str = Field(min_length=1)
    text: str


@dataclass(frozen=True)
class Damage:
    place: str
    problem: str


def damage_in(data: bytes, place: str, problem: str) -> Damage:
    """Blames the compression if that is the cause."""
    return Damage(place, "the gzip data is corrupt or cut short" if GAP.rstrip() in data else problem)

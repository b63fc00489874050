"""Brackets around every example's output, such as `{` and `}`. The model would mix up their escapes."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import takewhile
from typing import Self


@dataclass(frozen=True)
class Frame:
    before: str = ""
    after: str = ""

    @classmethod
    def find(cls, outputs: Collection[str], spells: Callable[[str], bool]) -> Self:
        """The outputs' common start and end, as far as they hold characters that the vocabulary lacks.

        >>> Frame.find(['[{"n": 10}]', '[{"n": 120}]'], lambda character: character not in "{}")
        Frame(before='[{', after='}]')
        """
        if len(set(outputs)) < 2:
            return cls()
        before = _start(outputs, spells)
        return cls(before, _start([output[len(before) :][::-1] for output in outputs], spells)[::-1])

    def strip(self, output: str) -> str:
        return output.removeprefix(self.before).removesuffix(self.after)

    def wrap(self, answer: str) -> str:
        return f"{self.before}{answer}{self.after}"


def _start(texts: Collection[str], spells: Callable[[str], bool]) -> str:
    columns = takewhile(lambda column: len(set(column)) == 1, zip(*texts, strict=False))
    common = "".join(column[0] for column in columns)
    return common.rstrip("".join(c for c in set(common) if c == " " or spells(c)))

"""How every method writes examples and queries: `input: x output: y`, with no task name."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from prompttrans.data.episodes import Pair
from prompttrans.experiments.paper.recipe import Lengths
from prompttrans.fewshot.cue import INPUT_MARK, OUTPUT_MARK
from prompttrans.fewshot.layout import Demonstration, fit_budget

_CHARACTERS_A_TOKEN = 32  # Text past this many for each token would be cut, so it is never tokenised.


@dataclass(frozen=True)
class TextFormat:
    encode: Callable[[Sequence[str]], list[list[int]]]
    lengths: Lengths
    escape: Callable[[str], str] = str  # makes an output one that the vocabulary can spell

    def _ids(self, texts: Sequence[str], limit: int) -> list[list[int]]:
        return [ids[:limit] for ids in self.encode([text[: limit * _CHARACTERS_A_TOKEN] for text in texts])]

    def outputs(self, texts: Sequence[str]) -> list[list[int]]:
        return self._ids([f" {self.escape(text)}" for text in texts], self.lengths.output)

    def demonstrations(self, support: Sequence[Pair]) -> list[Demonstration]:
        mark, line_end = self.encode([f" {OUTPUT_MARK}", "\n"])  # T5 has no token for the second.
        inputs = self._ids([f"{INPUT_MARK} {text}" for text, _ in support], self.lengths.example)
        outputs = self.outputs([output for _, output in support])
        return [Demonstration(x, mark + y + line_end) for x, y in zip(inputs, outputs, strict=True)]

    def context(self, support: Sequence[Pair], budget: int) -> list[int]:
        """The examples end to end, with their inputs cut to fit."""
        return [token for demo in fit_budget(self.demonstrations(support), budget, 0) for token in demo.ids]

    def queries(self, texts: Sequence[str]) -> list[list[int]]:
        (mark,) = self.encode([f" {OUTPUT_MARK}"])
        return [ids + mark for ids in self._ids([f"{INPUT_MARK} {x}" for x in texts], self.lengths.query)]

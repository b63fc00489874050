"""Which examples enter the context, and where each token goes. Nothing here touches a tensor.

A negative id stands for a soft token: -1 for the first row of a table of prompts, -2 for the second.
"""

import hashlib
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from prompttrans.fewshot.settings import Layout
from prompttrans.fewshot.spec import Example, Pattern, TaskSpec
from prompttrans.t5.config import EOS

HEAD = -1  # the owner of the positions that belong to no example
SETTLED_FROM = 32  # examples; fewer are quick to read again


@dataclass(frozen=True)
class Demonstration:
    input: list[int]
    output: list[int]

    @property
    def ids(self) -> list[int]:
        return self.input + self.output


@dataclass(frozen=True)
class Prefix:
    """The context before it is encoded. A row that follows it starts at position 0."""

    ids: list[int]
    owners: list[int]  # the example of each position
    positions: list[int]


def soft_ids(start: int, length: int) -> list[int]:
    return [-1 - row for row in range(start, start + length)]


def choose_blocks(examples: Iterable[Example], limit: int) -> list[Example]:
    """From each label in turn, by hash: file order is irrelevant, and an addition seldom matters.

    A text gets one block at most, so that hiding it hides all of its labels.
    """
    taken: Counter[str] = Counter()
    ranked = []
    for digest, example in sorted(
        (hashlib.sha1(repr(e).encode()).digest(), e) for e in dict(sorted(examples)).items()
    ):
        ranked.append((taken[example[1]], digest, example))
        taken[example[1]] += 1
    return [example for *_, example in sorted(ranked)[:limit]]


def blocks_of(spec: TaskSpec, limit: int) -> list[Example]:
    # A context that was settled for a model with less room is chosen again.
    full = len(spec.context) >= min(limit, len(dict(spec.examples)))
    settled = full and set(spec.context) <= set(spec.examples)
    return choose_blocks(spec.context if settled else spec.examples, limit)


def keep_context(spec: TaskSpec, previous: TaskSpec, limit: int) -> TaskSpec:
    """For a task that grows by corrections. A new block would mean reading all of its examples again."""
    if spec.mode == "generate" or len(previous.examples) < SETTLED_FROM or spec.labels != previous.labels:
        return spec
    blocks = blocks_of(previous, limit)
    return spec.model_copy(update={"context": tuple(blocks)}) if set(blocks) <= set(spec.examples) else spec


def fit_budget(demos: Sequence[Demonstration], budget: int, min_input: int) -> list[Demonstration]:
    """Cut the longest inputs, then drop the last examples, until their tokens fit. Outputs stay whole.

    >>> fit_budget([Demonstration([5, 6, 7], [8]), Demonstration([9], [8])], budget=5, min_input=1)
    [Demonstration(input=[5, 6], output=[8]), Demonstration(input=[9], output=[8])]
    """
    demos = list(demos)

    def size(limit: int) -> int:
        return sum(min(len(demo.input), limit) + len(demo.output) for demo in demos)

    while len(demos) > 1 and size(min_input) > budget:
        demos.pop()
    limit = next((limit for limit in range(budget, min_input, -1) if size(limit) <= budget), min_input)
    return [Demonstration(demo.input[:limit], demo.output) for demo in demos]


def lay_out(
    demos: Sequence[Demonstration],
    global_length: int,
    prompt_length: int,
    layout: Layout,
    pattern: Pattern | Literal["deep"],
    first: int = 0,
) -> Prefix:
    """Soft ids index p_g followed by each example's translated prompt. Other tasks have the `first` of those.

    >>> demos = [Demonstration([5], [6]), Demonstration([7, 8], [9])]
    >>> lay_out(demos, 1, 1, "augment", "joint").ids
    [-1, -2, -3, 5, 6, 7, 8, 9]
    >>> lay_out(demos, 1, 1, "replace-input", "joint").ids
    [-1, -2, 6, -3, 9]
    >>> prefix = lay_out(demos, 1, 1, "augment", "compiled")
    >>> prefix.ids, prefix.positions
    ([-1, -2, 5, 6, -3, 7, 8, 9], [-5, -3, -2, -1, -4, -3, -2, -1])
    >>> lay_out(demos, 1, 1, "augment", "deep", first=5).ids
    [-7, 5, 6, -8, 7, 8, 9, 1, -1]
    """
    numbers = range(first, first + len(demos))
    prompts = [soft_ids(global_length + number * prompt_length, prompt_length) for number in numbers]
    texts = [{"augment": demo.ids, "replace-input": demo.output, "replace-all": []}[layout] for demo in demos]
    if pattern == "joint" and layout == "augment":
        blocks = [*enumerate(prompts), *enumerate(texts)]
    else:
        blocks = [(i, prompts[i] + texts[i]) for i in range(len(demos))]
    head = soft_ids(0, global_length)
    parts = [*blocks, (HEAD, [EOS, *head])] if pattern == "deep" else [(HEAD, head), *blocks]
    ids = [token for _, part in parts for token in part]
    owners = [owner for owner, part in parts for _ in part]
    if pattern != "compiled":
        return Prefix(ids, owners, list(range(-len(ids), 0)))
    longest = max(len(block) for _, block in blocks)
    positions = [position for _, block in blocks for position in range(-len(block), 0)]
    return Prefix(ids, owners, [*range(-longest - global_length, -longest), *positions])

"""The seeded examples and test rows on which every method is scored."""

from collections import Counter
from random import Random

from prompttrans.data.corpus import CorpusTask, Item
from prompttrans.errors import InputError


def draw_examples(task: CorpusTask, shots: int, seed: int) -> list[tuple[str, str]]:
    """`shots` examples for each class (or all there are), or `shots` in all for any other kind of task."""
    pairs = [item.pair for item in task.read("train")]
    Random(f"{task.name} {seed}").shuffle(pairs)
    taken: Counter[str] = Counter()
    examples = []
    for text, output in pairs:
        group = output if task.is_classification else ""
        taken[group] += 1
        if taken[group] <= shots:
            examples.append((text, output))
    return examples


def draw_test_rows(task: CorpusTask, count: int, seed: int) -> list[Item]:
    if not (items := task.read("test")):
        raise InputError(f"{task.folder} has no rows to score. Add a test.tsv.")
    return Random(f"{task.name} test {seed}").sample(items, min(count, len(items)))

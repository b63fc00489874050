"""Scoring a few-shot method on a corpus task. Every method sees the same seeded examples and test rows."""

from collections.abc import Callable, Sequence
from statistics import fmean

from prompttrans.data.corpus import CorpusTask
from prompttrans.data.metrics import score
from prompttrans.data.sampling import draw_examples, draw_test_rows
from prompttrans.fewshot.model import PromptTrans
from prompttrans.fewshot.spec import Example, Pattern, TaskSpec

Method = Callable[[CorpusTask, list[Example], list[str]], Sequence[str]]  # examples and texts to predictions


def prompttrans_method(model: PromptTrans, pattern: Pattern | None = None) -> Method:
    def predict(task: CorpusTask, examples: list[Example], texts: list[str]) -> list[str]:
        spec = TaskSpec.build(
            examples, mode="classify" if task.is_classification else "generate", pattern=pattern
        )
        return [answer.prediction for answer in model.compile(spec).predict(texts)]

    return predict


def evaluate(method: Method, task: CorpusTask, shots: int, rows: int, seeds: int) -> float:
    """The task's own metric times 100, averaged over seeds."""
    scores = []
    for seed in range(seeds):
        items = draw_test_rows(task, rows, seed)
        predictions = method(task, draw_examples(task, shots, seed), [item.input for item in items])
        scores.append(score(task.metric, predictions, [item.outputs for item in items]))
    return 100 * fmean(scores)

"""CrossFit's seven metrics, as fractions, with its quirks kept so that scores compare, and wGMRG."""

import math
import re
import string
import sys
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from itertools import compress
from statistics import fmean, geometric_mean

from rouge import Rouge
from scipy.stats import pearsonr
from sklearn.metrics import f1_score, matthews_corrcoef

from prompttrans.errors import InputError

References = Sequence[Sequence[str]]  # for each row, all its right answers
Metric = Callable[[Sequence[str], References], float]


def _normalise(text: str) -> str:
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", bare).split())


def _word_f1(prediction: str, reference: str) -> float:
    predicted, wanted = (Counter(_normalise(text).split()) for text in (prediction, reference))
    shared = (predicted & wanted).total()
    return shared and 2 * shared / (predicted.total() + wanted.total())


def _rouge_l(prediction: str, reference: str) -> float:
    if not all(text.strip(string.punctuation + " ") for text in (prediction, reference)):
        return 0.0
    # The package recurses once for each word of a sentence, and text without full stops is one sentence.
    sys.setrecursionlimit(max(sys.getrecursionlimit(), len(f"{prediction} {reference}".split()) + 500))
    return Rouge(metrics=["rouge-l"]).get_scores(prediction, reference)[0]["rouge-l"]["f"]


def _best_reference(match: Callable[[str, str], float]) -> Metric:
    return lambda predictions, references: fmean(
        max(match(prediction, answer) for answer in answers)
        for prediction, answers in zip(predictions, references, strict=True)
    )


def _macro_f1(predictions: Sequence[str], references: References) -> float:
    """Each distinct stray output is one more class, which scores 0."""
    return f1_score([answers[0] for answers in references], predictions, average="macro")


def _matthews(predictions: Sequence[str], references: References) -> float:
    gold = [answers[0] == "acceptable" for answers in references]
    return matthews_corrcoef(gold, [prediction == "acceptable" for prediction in predictions])


def _pearson(predictions: Sequence[str], references: References) -> float:
    try:
        return pearsonr(
            [float(answers[0]) for answers in references], list(map(float, predictions))
        ).statistic
    except ValueError:  # One output that is no number ruins the task.
        return math.nan


METRICS: dict[str, Metric] = {
    "ACC": _best_reference(lambda prediction, answer: prediction.lower() == answer.lower()),
    "EM": _best_reference(lambda prediction, answer: _normalise(prediction) == _normalise(answer)),
    "QA-F1": _best_reference(_word_f1),
    "Rouge-L": _best_reference(_rouge_l),
    "Classification-F1": _macro_f1,
    "Matthew-Correlation": _matthews,
    "Pearson-Correlation": _pearson,
}


def find_metric(name: str) -> Metric:
    if name not in METRICS:
        raise InputError(f"There is no metric {name}. Use one of {', '.join(METRICS)}.")
    return METRICS[name]


def score(metric: str, predictions: Sequence[str], references: References) -> float:
    return float(find_metric(metric)([prediction.strip() for prediction in predictions], references))


def group_ratios(
    scores: Sequence[float], baseline: Sequence[float], groups: Sequence[str]
) -> dict[str, tuple[float, int]]:
    """Each group's mean score over the baseline's (NaN unless that is positive), and its number of tasks."""
    ratios = {}
    for group, size in Counter(groups).items():
        own, base = (sum(compress(side, map(group.__eq__, groups))) for side in (scores, baseline))
        ratios[group] = own / base if base > 0 else math.nan, size
    return ratios


def wgmrg(ratios: Mapping[str, tuple[float, int]]) -> float:
    """The weighted geometric mean of `group_ratios`, less one.

    A group whose ratio is not positive is left out, since one zero would decide the whole. If that leaves
    none, the result is -1 where a ratio is zero, and otherwise NaN.

    >>> round(wgmrg({"QA-F1": (1.2, 2), "Rouge-L": (0.9, 1)}), 4)
    0.0903
    """
    if usable := [ratio for ratio, size in ratios.values() if ratio > 0 for _ in range(size)]:
        return geometric_mean(usable) - 1
    return -1.0 if any(ratio == 0 for ratio, _ in ratios.values()) else math.nan

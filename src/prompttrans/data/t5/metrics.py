"""T5's metrics, in percent. An output that is no label is wrong, whichever the right one is."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.stats import pearsonr, spearmanr
from sklearn.metrics import f1_score, matthews_corrcoef

from prompttrans.data.metrics import score

_DETERMINERS = {
    "a", "an", "few", "her", "his", "each", "every", "many", "much", "my", "our", "some", "that", "the",
    "their", "these", "this", "those", "which", "whose", "your",
}  # fmt: skip


@dataclass(frozen=True)
class Pair:
    input: str
    targets: tuple[str, ...]  # all are right, and the first is trained on
    question: str = ""  # MultiRC's answers to one question are scored together.
    part: str = ""  # MNLI's two test sets are scored apart.
    holds: bool = True  # WSC's target may be a wrong referent.


Scores = dict[str, float]
Metric = Callable[[Sequence[str], Sequence[Pair]], Scores]


def crossfit(name: str) -> Metric:
    def metric(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
        return {name: 100 * score(name, outputs, [pair.targets for pair in pairs])}

    return metric


def squad(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    return crossfit("EM")(outputs, pairs) | {"F1": crossfit("QA-F1")(outputs, pairs)["QA-F1"]}


def exact(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    """To the letter, for targets whose punctuation may matter, and SQuAD's F1 for partial credit."""
    right = [output in pair.targets for output, pair in zip(outputs, pairs, strict=True)]
    return {"exact": 100 * fmean(right), "F1": squad(outputs, pairs)["F1"]}


def accuracy(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    parts = defaultdict(list)
    for output, pair in zip(outputs, pairs, strict=True):
        parts[f"{pair.part} accuracy".strip()].append(output == pair.targets[0])
    return {name: 100 * fmean(right) for name, right in sorted(parts.items())}


def binary_f1(positive: str, negative: str) -> Metric:
    def metric(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
        gold = [pair.targets[0] == positive for pair in pairs]
        said = [
            output != negative if not right else output == positive
            for output, right in zip(outputs, gold, strict=True)
        ]
        return {"F1": 100 * float(f1_score(gold, said, zero_division=0))}

    return metric


def macro_f1(*labels: str) -> Metric:
    def metric(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
        gold = [pair.targets[0] for pair in pairs]
        return {"F1": 100 * float(f1_score(gold, outputs, labels=labels, average="macro", zero_division=0))}

    return metric


def matthews(*labels: str) -> Metric:
    def metric(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
        said = [output if output in labels else "" for output in outputs]
        return {"Matthews": 100 * float(matthews_corrcoef([pair.targets[0] for pair in pairs], said))}

    return metric


def whole_questions(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    right: dict[str, bool] = {}
    for output, pair in zip(outputs, pairs, strict=True):
        right[pair.question] = right.get(pair.question, True) and output == pair.targets[0]
    return {"EM": 100 * fmean(right.values())}


def correlations(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    """An output that is no number is -1, and a constant one scores 0."""
    gold, said = [float(pair.targets[0]) for pair in pairs], list(map(_number, outputs))
    varied = len(set(gold)) > 1 and len(set(said)) > 1
    return {
        name: 100 * float(test(gold, said).statistic) if varied else 0.0
        for name, test in (("Pearson", pearsonr), ("Spearman", spearmanr))
    }


def _number(output: str) -> float:
    try:
        return number if math.isfinite(number := float(output)) else -1.0
    except ValueError:
        return -1.0


def referents(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    def same(*phrases: str) -> bool:
        first, second = (set(phrase.lower().split()) - _DETERMINERS for phrase in phrases)
        return ("'" in phrases[0]) == ("'" in phrases[1]) and (first <= second or second <= first)

    said = (
        bool(output) and same(output, pair.targets[0]) for output, pair in zip(outputs, pairs, strict=True)
    )
    return {"accuracy": 100 * fmean(holds == pair.holds for holds, pair in zip(said, pairs, strict=True))}


def rouge(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    """The mean over rows, which T5's bootstrap midpoint estimates."""
    from rouge_score.rouge_scorer import RougeScorer  # It loads NLTK.

    kinds = {"rouge1": "ROUGE-1", "rouge2": "ROUGE-2", "rougeLsum": "ROUGE-Lsum"}
    scorer = RougeScorer(list(kinds))
    rows = [
        scorer.score(*(text.replace(" . ", " .\n") for text in (pair.targets[0], output)))
        for output, pair in zip(outputs, pairs, strict=True)
    ]
    return {name: 100 * fmean(row[kind].fmeasure for row in rows) for kind, name in kinds.items()}


def bleu(outputs: Sequence[str], pairs: Sequence[Pair]) -> Scores:
    from sacrebleu.metrics.bleu import BLEU

    scorer = BLEU(tokenize="intl", smooth_method="exp", force=True)
    return {"BLEU": scorer.corpus_score(outputs, [[pair.targets[0] for pair in pairs]]).score}

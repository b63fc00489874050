"""How far to trust a task, judged on its own examples.

The readout's leave-one-out error cannot serve: it chose the readout's settings, and the other examples saw
the left-out one's block. So the figures come from an outer split.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from prompttrans.errors import InputError
from prompttrans.fewshot.engine import Progress
from prompttrans.fewshot.holdout import Trial, hold_out, text_key
from prompttrans.fewshot.mode import Mode
from prompttrans.fewshot.model import CompiledTask
from prompttrans.fewshot.spec import TaskSpec

THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
SUSPECT_CONFIDENCE = 0.7
WEAK_RECALL, WEAK_LAG = 0.6, 0.2  # A class is weak below this recall, or this far behind the whole task.
_Z = 1.96  # for 95% intervals


@dataclass(frozen=True)
class ClassScore:
    label: str
    examples: int
    tested: int
    recall: float | None  # None is unmeasured.
    interval: tuple[float, float] | None  # of the recall
    precision: float | None  # None if the class is unmeasured, or was never the answer.
    weak: bool


@dataclass(frozen=True)
class Threshold:
    """What `min_confidence` would do."""

    confidence: float
    coverage: float  # the share of rows that keep their prediction
    accuracy: float | None  # of those rows
    tested: int  # how many examples that accuracy rests on


@dataclass(frozen=True)
class Suspect:
    text: str
    label: str
    prediction: str
    confidence: float
    conflicting: bool  # The same text is also an example of another label.


@dataclass(frozen=True)
class CheckReport:
    """Plain data, which `dataclasses.asdict` makes fit for JSON. Shares run from 0 to 1."""

    mode: Mode
    metric: str  # what `accuracy` is, in words
    accuracy: float | None  # None if no example could be held out.
    interval: tuple[float, float] | None  # 95%
    examples: int
    tested: int  # the distinct examples that were held out
    classes: list[ClassScore]  # none for generation
    confusion: dict[str, dict[str, int]]  # label, then prediction, commonest first; only for `classify`
    thresholds: list[Threshold]
    suspects: list[Suspect]  # the likeliest mistakes first

    @property
    def weak(self) -> list[str]:
        return [score.label for score in self.classes if score.weak]

    @property
    def unmeasured(self) -> list[str]:
        return [score.label for score in self.classes if not score.tested]


def check(
    task: CompiledTask, *, quick: bool = False, folds: int = 10, on_progress: Progress | None = None
) -> CheckReport:
    """Cross-validate the task. `on_progress` is told how many examples each fold held out.

    `quick` runs no model pass. It refits only the readout, so held-out examples stay in the context, and
    it leaves a generation task unmeasured.
    """
    if folds < 2:
        raise InputError(f"Cross-validation needs at least 2 folds, not {folds}. Ask for more.")
    return summarise(task.spec, hold_out(task, folds, quick, on_progress))


def summarise(spec: TaskSpec, trials: Sequence[Trial]) -> CheckReport:
    """Score answers whose labels are known."""
    outcomes = _outcomes(spec, trials)
    accuracy = _share_right(outcomes)
    confusion: dict[str, dict[str, int]] = {}
    if spec.mode == "classify":
        for (label, answer), count in Counter((t.label, t.answer.prediction) for t in trials).most_common():
            confusion.setdefault(label, {})[answer] = count
    metric = "accuracy at the given class shares" if spec.class_shares else "balanced accuracy"
    return CheckReport(
        mode=spec.mode,
        metric=metric if spec.mode == "classify" else "exact match",
        accuracy=accuracy,
        interval=None if accuracy is None else wilson_interval(accuracy, _effective_size(outcomes)),
        examples=len(spec.examples),
        tested=len(trials),
        classes=_class_scores(spec, outcomes, accuracy or 0.0),
        confusion=dict(sorted(confusion.items())),
        thresholds=[_threshold(outcomes, confidence) for confidence in THRESHOLDS if outcomes],
        suspects=_suspects(trials, outcomes),
    )


def wilson_interval(share: float, size: float) -> tuple[float, float]:
    """Unlike a bootstrap's, it stays wide when a few examples are all right.

    >>> [round(end, 2) for end in wilson_interval(1.0, 8)]
    [0.68, 1.0]
    """
    pull = _Z**2 / size
    centre = (share + pull / 2) / (1 + pull)
    reach = math.sqrt(pull * share * (1 - share) + pull**2 / 4) / (1 + pull)
    return max(0.0, min(share, centre - reach)), min(1.0, max(share, centre + reach))


@dataclass(frozen=True)
class _Outcome:
    truth: set[str]
    answer: set[str]
    confidence: float
    weight: float  # how much of the user's rows this example stands for

    @property
    def right(self) -> bool:
        return self.truth == self.answer


def _outcomes(spec: TaskSpec, trials: Sequence[Trial]) -> list[_Outcome]:
    """Users choose how many examples a class gets, so those counts say nothing about the rows."""
    sizes, shares = Counter(trial.label for trial in trials), spec.class_shares or {}
    return [
        _Outcome(
            set(spec.labels_in(trial.label)),
            set(spec.labels_in(trial.answer.prediction)),
            trial.answer.confidence,
            shares.get(trial.label, 1.0) / sizes[trial.label] if spec.mode == "classify" else 1.0,
        )
        for trial in trials
    ]


def _share(part: Sequence[_Outcome], whole: Sequence[_Outcome]) -> float | None:
    return sum(o.weight for o in part) / sum(o.weight for o in whole) if whole else None


def _share_right(outcomes: Sequence[_Outcome]) -> float | None:
    return _share([outcome for outcome in outcomes if outcome.right], outcomes)


def _effective_size(outcomes: Sequence[_Outcome]) -> float:
    """How many evenly weighted examples would tell as much (Kish)."""
    return sum(o.weight for o in outcomes) ** 2 / sum(o.weight**2 for o in outcomes)


def _class_scores(spec: TaskSpec, outcomes: Sequence[_Outcome], accuracy: float) -> list[ClassScore]:
    sizes = Counter(label for _, cell in spec.examples for label in spec.labels_in(cell))
    scores = []
    for label in spec.labels:
        own = [outcome for outcome in outcomes if label in outcome.truth]
        if not own:
            scores.append(ClassScore(label, sizes[label], 0, None, None, None, weak=False))
            continue
        found = [outcome for outcome in own if label in outcome.answer]
        recall = len(found) / len(own)
        precision = _share(found, [outcome for outcome in outcomes if label in outcome.answer])
        interval, weak = wilson_interval(recall, len(own)), recall < max(WEAK_RECALL, accuracy - WEAK_LAG)
        scores.append(ClassScore(label, sizes[label], len(own), recall, interval, precision, weak))
    return scores


def _threshold(outcomes: Sequence[_Outcome], confidence: float) -> Threshold:
    kept = [outcome for outcome in outcomes if outcome.confidence >= confidence]
    return Threshold(confidence, _share(kept, outcomes) or 0.0, _share_right(kept), len(kept))


def _suspects(trials: Sequence[Trial], outcomes: Sequence[_Outcome]) -> list[Suspect]:
    labellings = Counter(text_key(trial.text) for trial in trials)
    missed = [
        Suspect(t.text, t.label, t.answer.prediction, t.answer.confidence, labellings[text_key(t.text)] > 1)
        for t, outcome in zip(trials, outcomes, strict=True)
        if not outcome.right
    ]
    suspects = [miss for miss in missed if miss.conflicting or miss.confidence >= SUSPECT_CONFIDENCE]
    return sorted(suspects, key=lambda suspect: (not suspect.conflicting, -suspect.confidence))

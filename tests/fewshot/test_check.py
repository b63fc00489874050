"""Cross-validation must be honest, and its figures must be the usual ones."""

import json
from collections import Counter
from dataclasses import asdict

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import balanced_accuracy_score, precision_score

from prompttrans import InputError, Prediction, TaskSpec
from prompttrans.fewshot.check import check, summarise, wilson_interval
from prompttrans.fewshot.engine import Engine
from prompttrans.fewshot.holdout import Trial, hold_out, split_folds, text_key

TOPICS = {"refund": "refund my money", "login": "login password", "shipping": "parcel shipping"}


def examples(count, **sizes):
    return [
        (f"{words} {i}", label) for label, words in TOPICS.items() for i in range(sizes.get(label, count))
    ]


def summary(rows, **options):
    """The report on (label, prediction, confidence) rows."""
    trials = [Trial(f"text {i}", label, Prediction(*answer)) for i, (label, *answer) in enumerate(rows)]
    return summarise(TaskSpec.build([(t.text, t.label) for t in trials], **options), trials)


@given(
    st.lists(
        st.tuples(st.sampled_from([*"abcdefgh", "A", " b "]), st.sampled_from([*"xyz", "x|y", "z|w"])),
        min_size=1,
    ),
    st.sampled_from(["classify", "multilabel", "generate"]),
    st.integers(2, 10),
)
def test_folds_keep_copies_together_and_leave_every_class_an_example(pairs, mode, count):
    spec = TaskSpec(examples=tuple(sorted(pairs)), mode=mode)
    folds = split_folds(spec, count)
    assert len(folds) <= count and all(folds)
    assert all(times == 1 for times in Counter(i for fold in folds for i in fold).values())
    for held in folds:
        kept = [example for i, example in enumerate(spec.examples) if i not in held]
        assert kept and TaskSpec(examples=kept, mode=mode).labels == spec.labels
        assert not {text_key(spec.examples[i][0]) for i in held} & {text_key(text) for text, _ in kept}


@given(st.integers(2, 25), st.integers(2, 10))
def test_equal_classes_are_all_tested_in_balanced_folds(size, count):
    spec = TaskSpec.build(examples(size))
    folds = split_folds(spec, count)
    assert sum(map(len, folds)) == 3 * size
    for held in folds:
        assert list(Counter(spec.examples[i][1] for i in held).values()) == [len(held) // 3] * 3


@pytest.mark.parametrize("size", [3, 14])  # Every fold changes the context; only some do.
def test_answers_are_those_of_a_task_that_never_saw_the_fold(tiny_model, size):
    task = tiny_model.compile(examples(size))
    trials = {trial.text: trial.answer for trial in hold_out(task, 3, quick=False, on_progress=None)}
    for held in split_folds(task.spec, 3, first=[text for text, _ in task.solver.prompt.blocks]):
        texts = [task.spec.examples[i][0] for i in held]
        fresh = tiny_model.compile([example for example in examples(size) if example[0] not in texts])
        for text, answer in zip(texts, fresh.predict(texts), strict=True):
            assert trials[text].probabilities == pytest.approx(answer.probabilities, abs=1e-4)


def test_quick_runs_no_model_pass(tiny_model, monkeypatch):
    task, generation = tiny_model.compile(examples(4)), tiny_model.compile(examples(2), mode="generate")
    for name in ("embed", "evidence", "generate"):
        monkeypatch.delattr(Engine, name)
    assert check(task, quick=True).tested == 12
    assert check(generation, quick=True).accuracy is None


def test_a_class_with_one_text_is_unmeasured_however_often_it_is_repeated(tiny_model):
    pairs = [*examples(4, shipping=1), ("Parcel  shipping 0", "shipping"), ("login password 0", "login")]
    report = check(tiny_model.compile(pairs))
    assert (report.unmeasured, report.examples, report.tested) == (["shipping"], 9, 8)
    assert report.interval[0] <= report.accuracy <= report.interval[1]
    assert json.loads(json.dumps(asdict(report), allow_nan=False))["classes"][2]["recall"] is None


def test_nothing_to_hold_out_gives_no_figure(tiny_model):
    report = check(tiny_model.compile(examples(1), mode="classify"))
    assert (report.accuracy, report.interval, report.thresholds) == (None, None, [])
    assert report.unmeasured == sorted(TOPICS)


@pytest.mark.parametrize("mode", ["multilabel", "generate"])
def test_other_modes_are_scored_by_exact_match(tiny_model, mode):
    pairs = [*examples(2, shipping=0), ("refund login", "refund|login"), ("money password", "refund|login")]
    report = check(tiny_model.compile(pairs, mode=mode), folds=2)
    assert (report.metric, report.tested, report.confusion) == ("exact match", 6, {})
    assert [score.tested for score in report.classes] == ([4, 4] if mode == "multilabel" else [])


def test_one_fold_is_refused(tiny_model):
    with pytest.raises(InputError, match="at least 2 folds"):
        check(tiny_model.compile(examples(2)), folds=1)


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("abc"), st.floats(0, 1))))
def test_figures_agree_with_scikit_learn(rows):
    rows = [*rows, *((label, label, 1.0) for label in "abc")]
    report, (labels, answers, _) = summary(rows, mode="classify"), zip(*rows, strict=True)
    weights = [1 / labels.count(label) for label in labels]
    assert report.accuracy == pytest.approx(balanced_accuracy_score(labels, answers))
    assert [score.precision for score in report.classes] == pytest.approx(
        precision_score(labels, answers, average=None, sample_weight=weights)
    )
    assert sum(sum(row.values()) for row in report.confusion.values()) == len(rows)
    coverages = [threshold.coverage for threshold in report.thresholds]
    assert coverages[0] == 1 and coverages == sorted(coverages, reverse=True)


def test_class_shares_weight_the_figures():
    rows = [("a", "a", 0.9)] * 4 + [("b", "a", 0.55)] * 4
    even, skewed = summary(rows), summary(rows, class_shares={"a": 9, "b": 1})
    assert (even.accuracy, skewed.accuracy) == pytest.approx((0.5, 0.9))
    assert skewed.classes[0].precision == pytest.approx(0.9)
    [sure] = [threshold for threshold in skewed.thresholds if threshold.confidence == 0.9]
    assert (sure.coverage, sure.accuracy, sure.tested) == pytest.approx((0.9, 1, 4))
    assert skewed.weak == ["b"]


def test_a_small_class_widens_the_interval():
    even, uneven = ([("a", "a", 1)] * n + [("b", "b", 1)] * (52 - n) for n in (26, 50))
    assert summary(uneven).interval[0] < 0.7 < 0.9 < summary(even).interval[0]


@given(st.floats(0, 1), st.floats(1, 5000))
def test_an_interval_holds_its_estimate(share, size):
    low, high = wilson_interval(share, size)
    assert 0 <= low <= share <= high <= 1 and low < high


def test_suspects_are_contradictions_and_confident_misses():
    trials = [
        Trial("unsure", "a", Prediction("b", 0.55)),
        Trial("sure", "a", Prediction("b", 0.95)),
        Trial("Twice", "a", Prediction("b", 0.5)),
        Trial("twice", "b", Prediction("b", 0.5)),
    ]
    report = summarise(TaskSpec.build([(t.text, t.label) for t in trials]), trials)
    assert [(s.text, s.conflicting) for s in report.suspects] == [("Twice", True), ("sure", False)]

"""Suggestions are new, varied and unsure, and cost a bounded amount."""

import tracemalloc

import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from prompttrans import InputError, Prediction
from prompttrans.fewshot.holdout import text_key
from prompttrans.fewshot.suggest import most_telling, sample_new, suggest

EXAMPLES = [("refund my money", "refund"), ("login password", "login")]


def answers(*confidences):
    return [Prediction("a", confidence) for confidence in confidences]


@given(st.lists(st.text("aAb ", max_size=3)), st.lists(st.text("ab", max_size=2)), st.integers(1, 6))
def test_the_sample_is_of_distinct_new_texts_whatever_their_order(texts, known, size):
    sample = sample_new(texts, known, size)
    new = set(map(text_key, texts)) - set(map(text_key, ["", *known]))
    keys = list(map(text_key, sample.values()))
    assert len(set(keys)) == len(keys) == min(size, len(new)) and set(keys) <= new
    assert all(texts[row].strip() == text for row, text in sample.items())
    assert list(map(text_key, sample_new(texts[::-1], known, size).values())) == keys


def test_sampling_holds_only_the_sample():
    def peak():
        tracemalloc.start()
        assert len(sample_new((f"row {i}" for i in range(20_000)), [], 10)) == 10
        size = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return size

    assert min(peak(), peak()) < 50_000  # A rebuilt table of Python's own can land in either run.


def test_choices_cover_the_clusters_that_the_examples_miss_before_any_outlier():
    torch.manual_seed(0)
    clusters = [0] * 10 + [1] * 10 + [2] * 10 + [3]
    rows = F.normalize(torch.eye(8)[clusters] + 0.05 * torch.randn(31, 8))
    chosen = most_telling(rows, torch.eye(8)[[0, 0]], answers(*[0.5] * 31), 2)
    assert {clusters[index] for index in chosen} == {1, 2}


def test_the_unsure_come_first_and_none_comes_twice():
    assert most_telling(torch.eye(4)[:3], torch.eye(4)[3:], answers(0.9, 1.0, 0.4), 5) == [2, 0, 1]


@pytest.mark.parametrize("mode", ["classify", "multilabel", "generate"])
def test_only_new_readable_rows_are_suggested(tiny_model, mode):
    task = tiny_model.compile(EXAMPLES, mode=mode)
    texts = ["Refund my  money", None, "my parcel", "日本語です", "my parcel", "the card", ""]
    chosen = suggest(task, iter(texts), 5)
    assert sorted((s.row, s.text) for s in chosen) == [(2, "my parcel"), (5, "the card")]
    expected = task.predict([s.text for s in chosen])
    assert [s.answer.prediction for s in chosen] == [answer.prediction for answer in expected]
    assert suggest(task, texts[:2]) == []


def test_the_model_reads_only_the_candidates(tiny_model):
    read = []
    texts = (f"order {i}" for i in range(500))
    chosen = suggest(tiny_model.compile(EXAMPLES), texts, 3, candidates=20, on_progress=read.append)
    assert (len(chosen), sum(read)) == (3, 20)


@pytest.mark.parametrize(
    ("texts", "n", "candidates"), [(["a"], 0, None), (["a"], 5, 4), (["a"], 5001, None), ("abc", 1, None)]
)
def test_bad_requests_are_refused(tiny_model, texts, n, candidates):
    with pytest.raises(InputError):
        suggest(tiny_model.compile(EXAMPLES), texts, n, candidates=candidates)

from collections import Counter

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from prompttrans import InputError
from prompttrans.data.t5.objectives import Objective
from prompttrans.t5.config import EOS

VOCABULARY = 2000
SENTINELS = list(range(1999, 1899, -1))
lengths, rates, seeds = st.integers(2, 300), st.floats(0.01, 0.99), st.integers(0, 1000)


def corrupt(objective, length, seed=0, rows=3, sentinels=SENTINELS):
    """Each row's text is 10, 11, 12 and so on. The EOS of each side is checked and removed."""
    tokens = np.tile(np.arange(10, 10 + length), (rows, 1))
    examples = objective.corrupt(tokens, tokens > 0, sentinels, VOCABULARY, np.random.default_rng(seed))
    assert len(examples) == rows
    assert all(inputs[-1] == targets[-1] == EOS for inputs, targets in examples)
    return [(inputs[:-1].tolist(), targets[:-1].tolist()) for inputs, targets in examples]


def rebuild(inputs, targets):
    spans = [[]]
    for token in targets:
        spans.append([]) if token in SENTINELS else spans[-1].append(token)
    spans = [span for span in spans if span]
    return [
        part
        for token in inputs
        for part in (spans[SENTINELS.index(token)] if token in SENTINELS else [token])
    ]


@pytest.mark.parametrize(
    ("inputs", "rate", "span", "raw", "targets"),
    [
        (512, 0.15, 3, 568, 114),
        (512, 0.15, 2, 552, 126),
        (512, 0.15, 5, 581, 105),
        (512, 0.15, 10, 591, 99),
        (128, 0.15, 3, 141, 29),
        (64, 0.2, 2, 70, 22),
        (64, 0.2, 1, 63, 27),
    ],
)
def test_random_spans_have_the_original_lengths(inputs, rate, span, raw, targets):
    objective = Objective(rate=rate, span=span)
    assert objective.raw_length(inputs) == raw
    assert {(len(x) + 1, len(y) + 1) for x, y in corrupt(objective, raw)} == {(inputs, targets)}


@given(
    st.sampled_from(["random-spans", "replace-spans"]),
    st.integers(1, 30) | lengths,
    rates,
    st.floats(1, 12),
    seeds,
)
@example("random-spans", 1, 0.15, 3, 0)
@example("random-spans", 20, 0.55, 1, 0)
@example("random-spans", 20, 0.55, 3, 0)
@example("random-spans", 900, 0.5, 3, 0)
def test_spans_rebuild_the_text_or_are_refused(name, length, rate, span, seed):
    objective = Objective(name=name, rate=rate, span=span)
    try:
        objective.check(length, len(SENTINELS))
    except InputError:
        noise, spans = objective.noise(length)
        assert length == 1 or spans > min(100, length - noise)
        return
    for inputs, targets in corrupt(objective, length, seed):
        assert rebuild(inputs, targets) == list(range(10, 10 + length))
        for side in (inputs, targets):
            used = [token for token in side if token in SENTINELS]
            assert used == SENTINELS[: len(used)]
        if name == "random-spans":
            assert inputs[0] == 10
            assert (sum(token < 1000 for token in targets), len(used)) == objective.noise(length)


def test_a_row_ends_where_the_sentinels_do():
    with pytest.raises(InputError, match="needs 128 sentinels"):
        Objective(name="replace-spans", rate=0.5).check(511, 100)
    for inputs, targets in corrupt(Objective(name="replace-spans", rate=0.5), 100, sentinels=SENTINELS[:5]):
        text = rebuild(inputs, targets)
        assert 10 <= len(text) < 100
        assert text == list(range(10, 10 + len(text)))


def test_every_split_into_spans_is_as_likely():
    counts = Counter(tuple(x) for x, _ in corrupt(Objective(rate=0.5, span=2), 8, rows=4500))
    assert len(counts) == 9
    assert all(430 < count < 570 for count in counts.values())


@given(lengths, rates, seeds)
def test_the_other_objectives_lose_no_text(length, rate, seed):
    text = list(range(10, 10 + length))
    for inputs, targets in corrupt(Objective(name="prefix-lm"), length, seed):
        assert inputs and targets and inputs + targets == text
    for inputs, targets in corrupt(Objective(name="deshuffle"), length, seed):
        assert sorted(inputs) == targets == text
        assert length < 10 or inputs != text
    for inputs, targets in corrupt(Objective(name="drop-tokens", rate=rate), length, seed):
        assert (sorted(inputs), sorted(targets), sorted(inputs + targets)) == (inputs, targets, text)
    for inputs, targets in corrupt(Objective(name="mass", rate=rate), length, seed):
        assert targets == text
        assert all(token in (own, SENTINELS[0]) for token, own in zip(inputs, text, strict=True))


def test_bert_masks_nine_in_ten_of_its_share_and_swaps_the_rest():
    inputs, targets = np.array(corrupt(Objective(name="bert"), 500, rows=200)).swapaxes(0, 1)
    assert (inputs != targets).mean() == pytest.approx(0.15, abs=0.005)
    assert (inputs == SENTINELS[0]).mean() == pytest.approx(0.135, abs=0.005)
    assert inputs.min() >= 3


@pytest.mark.parametrize("name", ["prefix-lm", "deshuffle"])
def test_a_short_document_leaves_its_padding_out(name):
    tokens = np.array([[10, 11, 12, 0, 0], [10, 0, 0, 0, 0]])
    for example_ in Objective(name=name).corrupt(tokens, tokens > 0, [], 99, np.random.default_rng(0)):
        assert all(0 not in side for side in example_)

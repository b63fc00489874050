"""Choosing blocks, fitting budgets, batching and the label trie."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from prompttrans.fewshot.batching import length_batches
from prompttrans.fewshot.layout import Demonstration, choose_blocks, fit_budget
from prompttrans.fewshot.passage import even_windows
from prompttrans.fewshot.trie import MAX_NODES, LabelTrie, decode_tries
from prompttrans.t5.config import EOS, PAD

TOKENS = st.lists(st.integers(3, 6), min_size=1, max_size=4)


@given(st.lists(st.tuples(st.text(max_size=3), st.sampled_from("abcd"))), st.integers(1, 9), st.randoms())
def test_blocks_ignore_order_and_cover_the_labels(examples, limit, rng):
    blocks = choose_blocks(examples, limit)
    assert blocks == choose_blocks(rng.sample(examples, len(examples)), limit)
    assert len(blocks) == min(limit, len(dict(examples)))
    assert len({label for _, label in blocks}) == min(limit, len(set(dict(sorted(examples)).values())))


@given(st.lists(st.builds(Demonstration, TOKENS, TOKENS), min_size=1), st.integers(1, 30), st.integers(0, 3))
def test_a_budget_is_kept_without_cutting_outputs(demos, budget, min_input):
    fitted = fit_budget(demos, budget, min_input)
    assert len(fitted) == 1 or sum(len(demo.ids) for demo in fitted) <= budget
    assert fitted == demos or sum(len(demo.ids) for demo in demos) > budget
    for kept, whole in zip(fitted, demos, strict=False):
        assert kept.output == whole.output
        assert kept.input == whole.input[: max(min_input, len(kept.input))]


@given(st.lists(st.integers(1, 700)), st.integers(1, 2048), st.integers(1, 4))
def test_batches_hold_each_row_once_within_the_budget(lengths, budget, workers):
    batches = length_batches(lengths, budget, workers)
    assert sorted(index for batch in batches for index in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or sum(lengths[i] for i in batch) <= budget for batch in batches)


@given(st.lists(st.integers(), min_size=1), st.integers(1, 9))
def test_windows_cover_the_text_evenly(ids, width):
    windows = even_windows(ids, width)
    assert [token for window in windows for token in window] == ids
    assert max(map(len, windows)) <= min(width, min(map(len, windows)) + 1)


@given(st.lists(TOKENS, min_size=2, max_size=6, unique_by=tuple))
def test_a_whole_trie_equals_decoding_each_label_alone(tiny_model, labels):
    t5 = tiny_model.engine.t5
    states = torch.randn(1, 5, 64, generator=torch.Generator().manual_seed(0))
    memory = t5.remember(states, torch.ones(1, 5, dtype=torch.bool))
    trie = LabelTrie.build(labels, t5.device, max_nodes=99)
    scores = trie.scores(t5, decode_tries(t5, [trie], memory))[0]

    words = [[*label, EOS] for label in labels]
    for word, score in zip(words, scores, strict=True):
        logits, expected = t5.logits(t5.decode(torch.tensor([[PAD, *word[:-1]]]), memory))[0], 0.0
        for depth, token in enumerate(word):
            turns = list({other[depth] for other in words if other[:depth] == word[:depth]})
            expected += logits[depth, token] - logits[depth, turns].logsumexp(0)
        assert float(score) == pytest.approx(float(expected), abs=1e-4)
    assert float(scores.exp().sum()) == pytest.approx(1, abs=1e-4)
    assert len(LabelTrie.build(labels, t5.device).inputs) <= MAX_NODES

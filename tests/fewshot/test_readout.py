import pytest
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from prompttrans.fewshot.readout import Evidence, Readout, ReadoutDefaults, solve_ridge

DEFAULTS = ReadoutDefaults(groups=2).requires_grad_(False)


def world(sizes, separation, word_sign, seed=0):
    """A readout fitted to Gaussian classes, with its probabilities on 300 new rows and their classes."""
    torch.manual_seed(seed)
    classes = len(sizes)
    centres = torch.randn(classes, 2, 40) * separation

    def draw(labels):
        words = 3 * word_sign * F.one_hot(labels, classes) + torch.randn(len(labels), classes)
        return Evidence(centres[labels] + torch.randn(len(labels), 2, 40), words)

    labels, gold = torch.arange(classes).repeat_interleave(torch.tensor(sizes)), torch.arange(300) % classes
    names = Evidence(torch.randn(classes, 2, 40), torch.zeros(classes, classes))
    readout = Readout.fit(DEFAULTS, Evidence.concatenate([draw(labels), names]), F.one_hot(labels).float())
    return readout.logits(draw(gold)).softmax(1), gold


def accuracy(probabilities, gold):
    return float((probabilities.argmax(1) == gold).float().mean())


@given(st.integers(2, 9), st.integers(0, 99))
def test_closed_form_leave_one_out_equals_refitting(count, seed):
    torch.manual_seed(seed)
    features, goals, noise = (
        torch.randn(count, 4).double(),
        torch.randn(count, 3).double(),
        torch.rand(count) + 0.1,
    )
    kernel = features @ features.T + 1
    residuals = solve_ridge(kernel, noise, goals)[1]
    for left_out in range(count):
        rest = torch.arange(count) != left_out
        solution = torch.linalg.solve(kernel[rest][:, rest] + noise[rest].diag(), goals[rest])
        assert_close(residuals[left_out], goals[left_out] - kernel[left_out, rest] @ solution)


def test_helpful_label_words_carry_useless_features():
    assert accuracy(*world([8, 8, 8], separation=0, word_sign=1)) > 0.85


def test_examples_win_over_misleading_label_words():
    assert accuracy(*world([4, 4, 4], separation=0.7, word_sign=-1)) > 0.9


def test_confidence_follows_what_the_examples_support():
    noise, clear = (world([16, 16], separation, word_sign=0)[0].amax(1).mean() for separation in (0, 1))
    assert noise < 0.7
    assert clear > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_rare_classes_are_predicted(seed):
    probabilities, gold = world([50, 5, 1], separation=1, word_sign=0, seed=seed)
    assert min(accuracy(probabilities[gold == label], gold[gold == label]) for label in range(3)) > 0.7

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prompttrans.data.metrics import group_ratios, score, wgmrg


@pytest.mark.parametrize(
    ("metric", "predictions", "references", "expected"),
    [
        ("ACC", [" Yes", "no."], [["yes"], ["no"]], 0.5),
        ("EM", ["The cat!", "abd"], [["dog", "cat"], ["abc abd", "$$$$"]], 0.5),
        ("QA-F1", ["abd"], [["abc abd", "$$$$"]], 2 / 3),
        ("QA-F1", [""], [["the"]], 0),
        ("Classification-F1", list("aabx"), [["a"], ["a"], ["b"], ["b"]], 5 / 9),
        ("Rouge-L", ["the cat sat on the mat"], [["the cat lay on the mat"]], 0.8),
        ("Rouge-L", ["..."], [["the cat"]], 0),
        ("Rouge-L", ["0 1"], [[" ".join(map(str, range(3998)))]], 0.001),  # one very long sentence
        ("Matthew-Correlation", ["acceptable", "stray"], [["acceptable"], ["unacceptable"]], 1),
        ("Pearson-Correlation", ["3", "2", "1"], [["1"], ["2"], ["3"]], -1),
        ("Pearson-Correlation", ["3", "two", "1"], [["1"], ["2"], ["3"]], math.nan),
    ],
)
def test_known_answers(metric, predictions, references, expected):
    assert score(metric, predictions, references) == pytest.approx(expected, abs=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("scores", "baseline", "expected"),
    [
        ([40, 20, 9], [10, 40, 10], 0.0903),  # A group's ratio is that of its means.
        ([40, 20, -5], [10, 40, 10], 0.2),
        ([40, 20, 0], [10, 40, 10], 0.2),
        ([40, 20, 9], [10, 40, 0], 0.2),
        ([0, 0, 0], [10, 40, 10], -1),
        ([1, 1, 1], [0, 0, 0], math.nan),
    ],
)
def test_wgmrg_known_answers(scores, baseline, expected):
    ratios = group_ratios(scores, baseline, ["QA-F1", "QA-F1", "Rouge-L"])
    assert wgmrg(ratios) == pytest.approx(expected, abs=1e-4, nan_ok=True)


@given(st.lists(st.tuples(st.floats(1, 100), st.floats(1, 100), st.sampled_from("abc")), min_size=1))
def test_swapping_two_methods_inverts_their_ratio(tasks):
    first, second, groups = zip(*tasks, strict=True)
    gains = wgmrg(group_ratios(first, second, groups)), wgmrg(group_ratios(second, first, groups))
    assert (1 + gains[0]) * (1 + gains[1]) == pytest.approx(1)

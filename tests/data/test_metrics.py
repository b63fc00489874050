import math

import pytest

from prompttrans.data.metrics import score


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
        ("Matthew-Correlation", ["acceptable", "stray"], [["acceptable"], ["unacceptable"]], 1),
        ("Pearson-Correlation", ["3", "2", "1"], [["1"], ["2"], ["3"]], -1),
        ("Pearson-Correlation", ["3", "two", "1"], [["1"], ["2"], ["3"]], math.nan),
    ],
)
def test_known_answers(metric, predictions, references, expected):
    assert score(metric, predictions, references) == pytest.approx(expected, abs=1e-6, nan_ok=True)

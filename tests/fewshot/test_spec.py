import logging

import pytest

from prompttrans import InputError, TaskSpec
from prompttrans.fewshot.spec import MAX_EXAMPLES

TWO = [("Loved it.", "good"), ("Awful.", "bad")]


@pytest.mark.parametrize(
    ("examples", "mode"),
    [
        (TWO, "classify"),
        ([(f"text {i}", "ab"[i % 2]) for i in range(9)] + [("odd one", "c")], "classify"),
        ([(f"text {i}", ["a|b", "b", "a", "c|a"][i % 4]) for i in range(8)], "multilabel"),
        ([("hot", "cold"), ("up", "down"), ("wet", "dry")], "generate"),
        ([(f"add one to {i}", str(i + 1)) for i in range(10)], "generate"),
        ([(f"about order A{i}", f"A{i}" if i < 8 else "none") for i in range(20)], "generate"),
        ([("3 March 2021", "2021-03-03"), ("9 May 2020", "2020-05-09")], "generate"),
        ([("good morning", "guten Morgen"), ("thank you", "danke sehr")], "generate"),
        ([(f"person {i} paid in euros", f"P{i} | EUR | paid") for i in range(10)], "generate"),
        ([("I want a refund", "refund"), ("Shipping is slow", "shipping")], "classify"),
        ([(f"ticket number {i}", label) for i, label in enumerate("AAABBCDEFG")], "classify"),
        ([("a is 1", '{"a": 1}'), ("b is 2", '{"b": 2}')], "generate"),
    ],
)
def test_the_mode_is_decided_and_announced(caplog, examples, mode):
    with caplog.at_level(logging.INFO, "prompttrans"):
        assert TaskSpec.build(examples).mode == mode
    assert mode in caplog.text


def test_a_doubtful_mode_is_a_warning(caplog):
    TaskSpec.build([(f"text {i}", "ab"[i % 2]) for i in range(8)])
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]
    TaskSpec.build(TWO)
    assert caplog.records[-1].levelno == logging.WARNING


def test_a_repeated_example_counts_once():
    assert len(TaskSpec.build([*TWO, ("loved  it.", "Good"), *TWO]).examples) == 2


def test_spellings_of_a_label_are_one_class(caplog):
    examples = [("a", "Refund"), ("b", "refund "), ("c", "refund"), ("d", "login")]
    with caplog.at_level(logging.INFO, "prompttrans"):
        assert TaskSpec.build(examples, mode="classify").labels == ["login", "refund"]
    assert "one class" in caplog.text
    assert TaskSpec.build(examples, mode="generate").examples == tuple(examples)


@pytest.mark.parametrize("unit", [1, 4e307, 1e-300])
def test_class_shares_are_relative(unit):
    shares = TaskSpec.build(TWO, class_shares={"good": 4 * unit, "bad": unit}).class_shares
    assert shares == pytest.approx({"good": 0.8, "bad": 0.2})


@pytest.mark.parametrize(
    ("examples", "options", "message"),
    [
        ([], {}, "no examples"),
        ([("a b", "x"), ("c d", "x")], {}, "two classes"),
        ([("a b", "x")], {}, "two classes"),
        ([("word", "x")], {}, "two classes"),
        ([*TWO, ("text", " ")], {}, "Example 3 has an empty"),
        ([*TWO, ("text", "|")], {"mode": "multilabel"}, "no label"),
        (["ab", "cd"], {}, "pair of strings"),
        (iter(lambda: ("endless", "x"), None), {}, f"more than {MAX_EXAMPLES:,}"),
        ([("text", str(number)) for number in range(1001)], {"mode": "classify"}, "1,001 classes"),
        (TWO, {"mode": "guess"}, "no mode"),
        (TWO, {"pattern": "other"}, "pattern"),
        (TWO, {"class_shares": {"good": 1}}, "one for each"),
        (TWO, {"class_shares": {"good": 1, "bad": 0}}, "above zero"),
    ],
)
def test_bad_tasks_are_refused(examples, options, message):
    with pytest.raises(InputError, match=message):
        TaskSpec.build(examples, **options)

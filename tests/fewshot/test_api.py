"""The Python API on the tiny model."""

import itertools
import logging
import subprocess
import sys

import pytest

from prompttrans import InputError, PromptTrans
from prompttrans.fewshot import task_file
from prompttrans.fewshot.engine import Engine

EXAMPLES = [
    *[(text, "refund") for text in ("refund my money", "money", "the money")],
    *[(text, "login") for text in ("login password", "my password", "password")],
]
TEXTS = ["my money", "the password is not my password", "parcel " * 300, "card"]
KINDS = [
    {"mode": mode, "pattern": pattern}
    for mode in ("classify", "generate")
    for pattern in ("compiled", "joint")
]


def assert_same(actual, expected):
    assert [p.prediction for p in actual] == [p.prediction for p in expected]
    assert [p.confidence for p in actual] == pytest.approx([p.confidence for p in expected], rel=2e-3, abs=0)


@pytest.fixture(scope="module")
def task(tiny_model):
    return tiny_model.compile(EXAMPLES)


@pytest.fixture
def rows_read(monkeypatch):
    counts, evidence = [], Engine.evidence
    monkeypatch.setattr(
        Engine, "evidence", lambda self, rows, *more: counts.append(len(rows)) or evidence(self, rows, *more)
    )
    return counts


def test_a_prediction_is_its_likeliest_class(task):
    refund, login = task.predict(TEXTS[:2], explain=True)
    assert (refund.prediction, login.prediction) == ("refund", "login")
    assert (
        refund.confidence
        == refund.probabilities["refund"]
        == pytest.approx(1 - refund.probabilities["login"])
    )
    assert set(login.evidence) == set(EXAMPLES[3:])


def test_rows_of_different_tasks_get_the_answers_they_would_alone(tiny_model):
    others = [(text, f"card {label} {i % 3}") for i, (text, label) in enumerate(EXAMPLES[1:])]
    tasks = [tiny_model.compile(examples, **kind) for examples in (EXAMPLES, others) for kind in KINDS]
    requests = [(task, text) for text in TEXTS[:2] for task in tasks]
    assert_same(tiny_model.predict_many(requests), [task.predict([text])[0] for task, text in requests])


@pytest.mark.parametrize("kind", KINDS)
def test_example_order_and_saving_change_nothing(tiny_model, tmp_path, kind):
    tiny_model.compile(EXAMPLES[::-1], **kind).save(tmp_path / "a.task")
    assert tiny_model.load_task(tmp_path / "a.task").predict(TEXTS) == tiny_model.compile(
        EXAMPLES, **kind
    ).predict(TEXTS)


def test_awkward_rows_keep_their_place_with_a_note(task):
    done = []
    predictions = task.predict(
        ["", None, "荷物がまだ届きません", "money " * 200_000, "null", "null"], on_progress=done.append
    )
    assert [p.note.partition(":")[0] for p in predictions] == ["empty", "empty", "unreadable", "cut", "", ""]
    assert [bool(p.prediction) for p in predictions] == [False, False, False, True, True, True]
    assert sum(done) == 6


def test_the_end_of_a_long_text_counts(task):
    money, password = task.predict(["card " * 300 + word * 700 for word in ("money ", "password ")])
    assert (money.prediction, password.prediction, money.note) == ("refund", "login", "")


def test_unsure_rows_are_withheld(task):
    sure, unsure = task.predict(["refund my money", "card"])
    kept, withheld = task.predict(
        ["refund my money", "card"], min_confidence=(sure.confidence + unsure.confidence) / 2
    )
    assert (kept, withheld.prediction, withheld.note[:6]) == (sure, "", "unsure")


def test_class_shares_multiply_the_odds(tiny_model, task):
    skewed = tiny_model.compile(EXAMPLES, class_shares={"refund": 9, "login": 1})
    even, shifted = (t.predict(["card"])[0].probabilities for t in (task, skewed))
    assert shifted["refund"] / shifted["login"] == pytest.approx(9 * even["refund"] / even["login"], rel=1e-4)


def test_multilabel_gives_every_label_that_applies(tiny_model):
    words = ["money", "password", "parcel"]
    sets = [chosen for size in (1, 2) for chosen in itertools.combinations(words, size)]
    examples = [
        (f"{filler} {' '.join(chosen * 2)}", "|".join(chosen))
        for chosen in sets
        for filler in ("my", "the", "a")
    ]
    one, two = tiny_model.compile(examples).predict(["to parcel parcel", "to money password money password"])
    assert (one.prediction, two.prediction) == ("parcel", "money|password")
    assert two.confidence == min(max(p, 1 - p) for p in two.probabilities.values())


def test_streaming_is_lazy_and_repeats_are_computed_once(task, rows_read):
    assert next(task.stream(itertools.cycle(TEXTS[:2]))).prediction == "refund"
    assert rows_read == [2]


def test_adding_an_example_reads_only_that_one(tiny_model, rows_read):
    examples = [(f"order {number}", "ab"[number % 2]) for number in range(100)]
    before, more = tiny_model.compile(examples), [*examples, ("my card", "a")]
    after = tiny_model.compile(more, previous=before)
    assert rows_read[1:] == [1]
    both = tiny_model.predict_many([(after, "order"), (before, "order")])
    assert_same(both, tiny_model.compile(more).predict(["order"]) + before.predict(["order"]))


@pytest.mark.parametrize("kind", KINDS)
def test_scores_that_are_not_finite_are_refused(tiny_model_dir, kind):
    broken = PromptTrans.load(tiny_model_dir, "fp32")
    broken.engine.translator.unit.fill_(float("nan"))
    with pytest.raises(InputError, match="not finite"):
        broken.compile(EXAMPLES, **kind).predict(TEXTS)


def test_one_string_is_not_taken_for_a_list(task):
    with pytest.raises(InputError, match="not one string"):
        task.predict("my money")


def test_a_task_from_an_older_translator_is_compiled_again(
    task, tmp_path, tiny_backbone_dir, make_translator, caplog
):
    task.save(tmp_path / "a.task")
    newer = PromptTrans.load(make_translator(tmp_path, tiny_backbone_dir, seed=1), "fp32")
    with caplog.at_level(logging.INFO, "prompttrans"):
        assert newer.load_task(tmp_path / "a.task").predict(TEXTS) == newer.compile(EXAMPLES).predict(TEXTS)
    assert "another translator" in caplog.text


def test_another_backbone_is_refused(task, tmp_path, make_backbone, make_translator):
    task.save(tmp_path / "a.task")
    make_translator(tmp_path / "model", make_backbone(tmp_path / "backbone", seed=1))
    with pytest.raises(InputError, match="has another"):
        PromptTrans.load(tmp_path / "model").load_task(tmp_path / "a.task")
    make_backbone(tmp_path / "backbone", seed=2)
    with pytest.raises(InputError, match="other weights"):
        PromptTrans.load(tmp_path / "model")


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-9], lambda b: b[:-2000] + b"\xff" + b[-1999:], lambda b: b"", lambda b: b"a,b\n"]
)
def test_a_damaged_task_file_is_refused(task, tmp_path, damage):
    task.save(path := tmp_path / "a.task")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(InputError, match=r"damaged.*prompttrans compile"):
        task.model.load_task(path)


def test_a_newer_task_file_is_refused(task, tmp_path, monkeypatch):
    with monkeypatch.context() as future:
        future.setattr(task_file, "FORMAT", task_file.FORMAT + 1)
        task.save(tmp_path / "a.task")
    with pytest.raises(InputError, match="Upgrade"):
        task.model.load_task(tmp_path / "a.task")


def test_a_saved_model_and_task_work_in_a_new_process_without_transformers(task, tmp_path):
    task.model.save(tmp_path / "model")
    task.save(tmp_path / "a.task")
    script = (
        "import sys; from prompttrans import PromptTrans;"
        "print(PromptTrans.load('model', 'fp32').load_task('a.task').predict(['card'])[0].confidence);"
        "assert 'transformers' not in sys.modules"
    )
    confidence = float(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path))
    assert confidence == pytest.approx(task.predict(["card"])[0].confidence, abs=1e-4)

"""The estimator keeps scikit-learn's contracts, and tasks take the columns that data frames hand out."""

import pickle
from itertools import count, islice

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from prompttrans import InputError, PromptTransClassifier

TOPICS = ["refund my money", "login password", "parcel shipping"]
TEXTS = [f"{words} {i}" for words in TOPICS for i in range(4)]
LABELS = np.repeat(["refund", "login", "shipping"], 4)


@pytest.fixture
def estimator(tiny_model_dir):
    return PromptTransClassifier(str(tiny_model_dir), precision="fp32")


def test_scikit_learns_own_checks(estimator, make_translator, tiny_backbone_dir, tmp_path):
    """They feed tables of numbers, which the estimator reads as texts. A short context keeps them quick."""
    estimator.set_params(model=str(make_translator(tmp_path, tiny_backbone_dir, max_blocks=2, cue_tokens=0)))
    departures = {
        "check_fit1d": "A 1-D X is a column of texts.",
        "check_fit2d_predict1d": "So it is refused for its width, not for its shape.",
        "check_methods_subset_invariance": "Its 1e-7 is below float32 rounding. Tested below at 1e-5.",
    }
    results = check_estimator(estimator, expected_failed_checks=departures, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) >= 45
    check_dataframe_column_names_consistency("PromptTransClassifier", estimator)


def test_it_learns_in_cross_validation_and_in_a_pipeline(estimator):
    assert cross_val_score(estimator, TEXTS, LABELS, cv=2, error_score="raise").mean() > 0.9
    table = pd.DataFrame({"id": range(12), "body": TEXTS})
    pipeline = make_pipeline(make_column_transformer(("passthrough", ["body"])), estimator)
    assert pipeline.fit(table, LABELS).score(table, LABELS) == 1


@pytest.mark.parametrize(
    "labels", [[10, 2, 1], [10.0, 2.0, 1.0], ["10", "2", "1"], [True, False, True], ["None", "nan", " a"]]
)
def test_labels_keep_their_type(estimator, labels):
    y = np.repeat(labels, 4)
    predicted = estimator.fit(TEXTS, y.tolist()).predict(TEXTS)
    assert predicted.dtype == y.dtype and predicted.tolist() == y.tolist()
    assert estimator.classes_.tolist() == sorted(set(labels))
    assert (estimator.classes_[estimator.predict_proba(TEXTS).argmax(1)] == predicted).all()


def test_spellings_of_a_label_are_one_class(estimator):
    estimator.fit(TEXTS, ["Refund", "refund ", *LABELS[2:]])
    assert estimator.predict(TEXTS).tolist() == LABELS.tolist()
    assert estimator.predict_proba(TEXTS).sum(1) == pytest.approx(1)


@pytest.mark.parametrize("column", [list, np.array, pd.Series, pl.Series])
def test_any_column_in_any_order_gives_the_tasks_own_answers(estimator, tiny_model, column):
    answers = tiny_model.compile(zip(TEXTS, LABELS.tolist(), strict=True)).predict(TOPICS)
    estimator.fit(column(TEXTS[::-1]), column(LABELS[::-1].tolist()))
    expected = np.array([list(answer.probabilities.values()) for answer in answers])
    assert estimator.predict_proba(column(TOPICS)) == pytest.approx(expected, abs=1e-5)
    assert estimator.predict_proba(iter(TOPICS[1:2])) == pytest.approx(expected[1:2], abs=1e-5)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_several_columns_are_joined_as_in_files(estimator, frame):
    estimator.fit(frame({"Subject": [None, *["help"] * 11], "body": TEXTS}), LABELS)
    texts = {text for text, _ in estimator.spec_.examples}
    assert {"body: refund my money 0", "subject: help body: login password 0"} <= texts


def test_a_missing_text_gets_the_class_shares(estimator, caplog):
    estimator.set_params(class_shares={10: 1, 2: 1, 1: 2}).fit(TEXTS, np.repeat([10, 2, 1], 4))
    assert estimator.predict_proba([None, np.nan, pd.NA, " "]).tolist() == [[0.5, 0.25, 0.25]] * 4
    assert "4 rows are empty" in caplog.text


def test_a_pickle_holds_no_model_and_copies_share_one(estimator, tmp_path):
    expected = estimator.fit(TEXTS, LABELS).predict_proba(TOPICS)
    assert len(pickle.dumps(estimator)) < 3000 and b"torch" not in pickle.dumps(estimator)
    joblib.dump(estimator, tmp_path / "estimator")
    loaded = joblib.load(tmp_path / "estimator")
    assert loaded.predict_proba(TOPICS) == pytest.approx(expected)
    assert loaded.task_.model is estimator.task_.model is clone(estimator).fit(TEXTS, LABELS).task_.model


def test_bad_input_is_refused(estimator, tiny_model):
    with pytest.raises(InputError, match="Example 1 has an empty text"):
        estimator.fit([None, *TEXTS[1:]], LABELS)
    with pytest.raises(NotFittedError):
        estimator.predict(TEXTS)
    with pytest.raises(InputError, match="not one string"):
        estimator.fit(TEXTS, LABELS).predict("one text")
    with pytest.raises(ValueError, match="expecting 1 features"):
        estimator.predict([["two", "columns"]])
    with pytest.raises(InputError, match="not a loaded model"):
        PromptTransClassifier(tiny_model).fit(TEXTS, LABELS)


@pytest.mark.parametrize(
    "column",
    [pd.Series, pl.Series, iter, lambda cells: pd.Series(cells, dtype="string", index=[7, 0, 3])],
)
def test_a_task_predicts_columns_with_missing_values(tiny_model, column):
    task = tiny_model.compile(zip(TEXTS, LABELS.tolist(), strict=True))
    answers = task.predict(column([TOPICS[0], None, TOPICS[1]]))
    assert [(a.prediction, a.note) for a in answers] == [("refund", ""), ("", "empty"), ("login", "")]


def test_a_task_streams_an_endless_iterable(tiny_model):
    task = tiny_model.compile(zip(TEXTS, LABELS.tolist(), strict=True))
    answers = islice(task.stream(TOPICS[i % 2] for i in count()), 3)
    assert [answer.prediction for answer in answers] == ["refund", "login", "refund"]

"""The scikit-learn estimator."""

import logging
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from prompttrans.errors import InputError
from prompttrans.fewshot.cells import cell_text
from prompttrans.fewshot.model import CompiledTask, PromptTrans
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.tables import text_of

logger = logging.getLogger(__name__)

# Cross-validation makes an estimator for each fold, and they must not each load a backbone.
_shared_model = lru_cache(maxsize=2)(PromptTrans.load)


class PromptTransClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Classify texts from a few examples. `X` is a column of texts, or a table of text columns.

    `class_shares` maps each label to how common it is in the rows. By default all are taken to be as common.
    """

    def __init__(
        self,
        model: str | Path = "base",
        *,
        describe: str = "",
        class_shares: Mapping[Any, float] | None = None,
        precision: str = "auto",
        device: str = "auto",
    ):
        self.model = model
        self.describe = describe
        self.class_shares = class_shares
        self.precision = precision
        self.device = device

    def fit(self, X: Any, y: Any) -> Self:
        if not isinstance(self.model, str | Path):
            raise InputError("`model` is a name, a folder or a Hub id. Give that, not a loaded model.")
        y = validate_data(self, y=y)
        texts = self._texts(X, reset=True)
        check_consistent_length(texts, y)
        check_classification_targets(y)
        classes, indices = np.unique(y, return_inverse=True)
        if len(classes) < 2:
            raise InputError("At least two classes are needed, and y has one class. Add another.")
        spec = TaskSpec.build(
            [(text, str(classes[index])) for text, index in zip(texts, indices, strict=True)],
            mode="classify",
            describe=self.describe,
            class_shares=self.class_shares,
        )
        self.task_ = self._compile(spec)
        self.classes_, self.spec_ = classes, spec
        return self

    def predict_proba(self, X: Any) -> NDArray[np.float64]:
        """[rows, classes], in the order of `classes_`. An empty or unreadable row gets the class shares."""
        check_is_fitted(self)
        labels, names = self.spec_.labels, list(map(str, self.classes_))
        prior = self.spec_.class_shares or dict.fromkeys(labels, 1 / len(labels))
        # Spellings of one label are one class, whose probability goes to the spelling that the task kept.
        column_of = {name.strip(): i for i, name in enumerate(names)} | {n: i for i, n in enumerate(names)}
        columns = [column_of[label] for label in labels]

        texts, unread = self._texts(X, reset=False), 0
        probabilities = np.zeros((len(texts), len(names)))
        for row, answer in zip(probabilities, self.task_.stream(texts), strict=True):
            row[columns] = [(answer.probabilities or prior)[label] for label in labels]
            unread += not answer.probabilities
        if unread:
            logger.warning("%d rows are empty or unreadable, so their labels are mere guesses.", unread)
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]

    @cached_property
    def task_(self) -> CompiledTask:
        """The compiled task. `fit` sets it; a pickle leaves it out, so it is compiled again on first use."""
        check_is_fitted(self)
        return self._compile(self.spec_)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in super().__getstate__().items() if name != "task_"}

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "spec_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        tags.classifier_tags.poor_score = True  # on tables of numbers, which is what this tag means
        return tags

    def _compile(self, spec: TaskSpec) -> CompiledTask:
        return _shared_model(str(self.model), self.precision, self.device).compile(spec)

    def _texts(self, X: Any, reset: bool) -> list[str]:
        if isinstance(X, str | bytes):
            raise InputError("Give a list or a column of texts, not one string.")
        if len(getattr(X, "shape", ())) < 2:
            # As objects, because NumPy would pad every string to the length of the longest.
            X = np.asarray(list(X) if isinstance(X, Iterator) else X, dtype=object)
            X = X[:, None] if X.ndim == 1 else X
        cells = validate_data(self, X, reset=reset, dtype=None, ensure_all_finite=False)
        names = list(getattr(self, "feature_names_in_", [f"text {i + 1}" for i in range(cells.shape[1])]))
        return [text_of(dict(zip(names, map(cell_text, row), strict=True)), names) for row in cells]

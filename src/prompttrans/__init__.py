"""Label rows from a few examples, on a CPU, with no training per task."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prompttrans.errors import InputError
    from prompttrans.fewshot.estimator import PromptTransClassifier as PromptTransClassifier
    from prompttrans.fewshot.model import CompiledTask, PromptTrans
    from prompttrans.fewshot.prediction import Prediction
    from prompttrans.fewshot.spec import TaskSpec

__all__ = ["CompiledTask", "InputError", "Prediction", "PromptTrans", "TaskSpec"]

# Imported on first use, so that `prompttrans --help` does not wait for torch.
_HOMES = {
    "CompiledTask": "fewshot.model",
    "InputError": "errors",
    "Prediction": "fewshot.prediction",
    "PromptTrans": "fewshot.model",
    "PromptTransClassifier": "fewshot.estimator",  # Not in `__all__`: it needs scikit-learn.
    "TaskSpec": "fewshot.spec",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'prompttrans' has no attribute {name!r}")
    return getattr(import_module(f"prompttrans.{_HOMES[name]}"), name)

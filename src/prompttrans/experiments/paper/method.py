"""The interface behind every row of the tables, and finding a method by its name or file."""

import hashlib
import importlib
import importlib.util
import inspect
import pkgutil
import sys
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import ClassVar

from pydantic import BaseModel

from prompttrans.data.episodes import Pair
from prompttrans.errors import InputError
from prompttrans.experiments.paper import methods
from prompttrans.experiments.paper.workbench import Workbench


@dataclass(frozen=True)
class Question:
    """All that a method learns of a test task."""

    support: list[Pair]
    queries: list[str]
    is_classification: bool


@dataclass(frozen=True)
class Solver:
    answer: Callable[[Question], list[str]]  # an output for each query. Torch is seeded before each call.
    backbone_parameters: int = 0
    tuned_parameters: int = 0


class Method(BaseModel, frozen=True, extra="forbid"):
    """Its fields are the options that a recipe may give it."""

    meta_trained: ClassVar[bool] = False  # If so, it gets the training tasks, Table 4 and Figure 5.

    backbone: str  # the recipe's, unless the row names another
    partitions: list[str] = []  # to run in; none means all

    @property
    def needs_all_devices(self) -> bool:
        return False

    @abstractmethod
    def prepare(self, bench: Workbench) -> Solver:
        """Load the model and, if the method is meta-trained, train it or resume."""


def find_method(name: str) -> tuple[type[Method], str]:
    """A packaged method or the one that a Python file defines, and that file's digest."""
    packaged = [module.name.replace("_", "-") for module in pkgutil.iter_modules(methods.__path__)]
    if name in packaged:
        module, digest = importlib.import_module(f"{methods.__name__}.{name.replace('-', '_')}"), ""
    elif name.endswith(".py") and Path(name).is_file():
        digest = hashlib.sha256(Path(name).read_bytes()).hexdigest()[:16]
        module = _import_file(Path(name), f"prompttrans_method_{digest}")
    else:
        raise InputError(f"There is no method {name}. Give a Python file or one of: {', '.join(packaged)}.")
    own = [
        kind
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, Method) and kind.__module__ == module.__name__ and not inspect.isabstract(kind)
    ]
    if len(own) != 1:
        raise InputError(f"{name} must define one subclass of Method with a `prepare`, and has {len(own)}.")
    return own[0], digest


def _import_file(path: Path, name: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec and spec.loader  # Every .py file has both.
    sys.modules[name] = module = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except SyntaxError as error:
        raise InputError(f"{error.filename or path}, line {error.lineno}: {error.msg}.") from error
    except ImportError as error:
        raise InputError(f"Cannot load {path}: {error}.") from error
    return module

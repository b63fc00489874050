"""A task not yet loaded: enough to check a job's files before the model is, and to send to a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Self

from prompttrans.fewshot.spec import TaskSpec
from prompttrans.fewshot.task_file import read_header

if TYPE_CHECKING:
    from prompttrans.fewshot.model import CompiledTask


@dataclass(frozen=True)
class TaskSource:
    spec: TaskSpec
    model: str = "base"
    precision: str = "auto"
    device: str = "auto"
    file: Path | None = None  # The task as compiled earlier, if it was.

    @classmethod
    def of_file(cls, file: Path, model: str | None, precision: str, device: str) -> Self:
        header = read_header(file)
        return cls(header.spec, model or header.model, precision, device, file)

    def load(self, on_progress: Callable[[int], object] | None = None) -> "CompiledTask":
        from prompttrans import PromptTrans

        model = PromptTrans.load(self.model, precision=self.precision, device=self.device)
        return model.load_task(self.file) if self.file else model.compile(self.spec, on_progress=on_progress)

"""What a run was trained on, its validation scores, and the best checkpoint for each task."""

import shutil
from pathlib import Path
from typing import Self

from pydantic import BaseModel, ValidationError

from prompttrans.data.t5.tasks import TaskSettings
from prompttrans.errors import InputError
from prompttrans.storage import atomic_path
from prompttrans.t5.text_model import DECODING_FILE

FORMAT = 1
FILE_NAME = "run.json"
_BEST = "best"
_MODEL_FILES = ("model.safetensors", "config.json", "tokenizer.json", "tokenizer_config.json", DECODING_FILE)


class History(BaseModel):
    format: int = FORMAT
    tasks: list[TaskSettings] = []
    validation: dict[int, dict[str, float]] = {}  # by step and task

    @classmethod
    def read(cls, run: Path) -> Self:
        """Empty for a model that was not trained here."""
        if not (path := run / FILE_NAME).is_file():
            return cls()
        try:
            history = cls.model_validate_json(path.read_bytes())
        except ValidationError as error:
            raise InputError(
                f"{path} is damaged, or from a newer prompttrans. Delete it, or upgrade."
            ) from error
        if history.format > FORMAT:
            raise InputError(f"{path} was written by a newer prompttrans. Upgrade to read it.")
        return history

    def write(self, run: Path) -> None:
        with atomic_path(run / FILE_NAME) as path:
            path.write_text(self.model_dump_json(indent=1), "utf-8")

    def best_steps(self, before: float = float("inf")) -> dict[str, int]:
        """Of equal scores, the later wins."""
        best: dict[str, tuple[float, int]] = {}
        for step, scores in self.validation.items():
            for task, score in scores.items():
                if step < before:
                    best[task] = max(best.get(task, (score, step)), (score, step))
        return {task: step for task, (_, step) in best.items()}

    def best_model(self, run: Path, task: str) -> Path:
        """The last checkpoint, if the task had no validation."""
        step = self.best_steps().get(task)
        return run if step is None else run / _BEST / f"step-{step}"

    def add(self, run: Path, step: int, scores: dict[str, float]) -> None:
        """Record the scores of the model in `run`, and copy it if it is the best for any task."""
        self.validation = {own: found for own, found in self.validation.items() if own < step} | {
            step: scores
        }
        if step in self.best_steps().values():
            (folder := run / _BEST / f"step-{step}").mkdir(parents=True, exist_ok=True)
            for name in _MODEL_FILES:
                with atomic_path(folder / name) as path:
                    shutil.copyfile(run / name, path)
            History(tasks=self.tasks).write(folder)  # Used by itself, it must still know its tasks' prefixes.
        self.write(run)
        # A run killed now does this step again, and on a GPU may then need the earlier best.
        self.prune(run, *self.best_steps(before=step).values())

    def prune(self, run: Path, *spared: int) -> None:
        kept = {f"step-{step}" for step in (*self.best_steps().values(), *spared)}
        for folder in (run / _BEST).glob("step-*"):
            if folder.name not in kept:
                shutil.rmtree(folder)

"""What the frozen backbone makes of the classification tasks' texts, computed once and kept on disk."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from importlib.metadata import version
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor

from prompttrans.errors import InputError
from prompttrans.fewshot.batching import BATCH_TOKENS, length_batches
from prompttrans.fewshot.engine import Engine, Known, Prompt, Row
from prompttrans.fewshot.labels import spoken
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.storage import atomic_path
from prompttrans.t5.workers import pass_budget


class StateCache:
    """A file for each task and depth, mapped into memory.

    Each task is read whole, behind a cue of all its labels, and with the translator as it is when the cache
    is made. So states do not depend on when they are first asked for, and a run resumes exactly.
    """

    def __init__(
        self, engine: Engine, tasks: Mapping[str, Mapping[str, list[str]]], folder: Path, identity: str
    ):
        """`tasks` has the texts of each class. `identity` stands for the backbone and how it is run."""
        self.tasks, self.folder = tasks, folder
        self._frozen = Engine(engine.t5, engine.tokenizer, deepcopy(engine.translator).requires_grad_(False))
        self._identity = [identity, version("prompttrans"), self._frozen.translator.cue_prompt.tolist()]
        self._prompts: dict[str, Prompt] = {}
        self._states: dict[tuple[str, str], dict[str, Tensor]] = {}

    def prompt(self, task: str) -> Prompt:
        if task not in self._prompts:
            examples = tuple((texts[0], label) for label, texts in self.tasks[task].items())
            self._prompts[task] = build_prompt(
                self._frozen, TaskSpec(examples=examples, mode="classify"), most=0
            )
        return self._prompts[task]

    def lower(self, task: str) -> Known:
        """Each text as it leaves the layers in which the cue does not read it."""
        texts = [text for own in self.tasks[task].values() for text in own]
        return self._cached(
            task, "lower", texts, lambda: self._in_passes(self._frozen.lower_states, self._rows(task, texts))
        )

    def final(self, task: str) -> Mapping[str, Tensor]:
        """For each text and label name, the decoder's states at the trie's nodes, and then the encoder's."""
        texts = [*self.lower(task), *map(spoken, self.tasks[task])]
        return self._cached(
            task,
            "final",
            texts,
            lambda: self._in_passes(self._look, self._rows(task, texts, self.lower(task))),
        )

    def text_states(self, rows: Sequence[Row]) -> list[Tensor]:
        """The final states of each row's own tokens. They are not kept."""

        def read(batch: Sequence[Row]) -> list[Tensor]:
            found = zip(batch, self._frozen.read(batch, fold=True)[0], strict=True)
            return [states[len(row.prompt.cue.before) :][: len(row.ids)] for row, states in found]

        return self._in_passes(read, rows)

    def _in_passes(self, read: Callable[[Sequence[Row]], list[Tensor]], rows: Sequence[Row]) -> list[Tensor]:
        found: dict[int, Tensor] = {}
        for batch in length_batches(list(map(len, rows)), pass_budget(BATCH_TOKENS, self._frozen.t5.device)):
            found.update(zip(batch, read([rows[index] for index in batch]), strict=True))
        return [found[index] for index in range(len(rows))]

    def _rows(self, task: str, texts: list[str], known: Known | None = None) -> list[Row]:
        return self._frozen.rows(self.prompt(task), texts, known)

    def _look(self, rows: Sequence[Row]) -> list[Tensor]:
        found = zip(rows, *self._frozen.look(rows), strict=True)
        return [torch.cat([decoded, states[: len(row)]]) for row, states, decoded in found]

    def _cached(
        self, task: str, depth: str, texts: list[str], read: Callable[[], list[Tensor]]
    ) -> dict[str, Tensor]:
        if (task, depth) not in self._states:
            cue = self.prompt(task).cue.before
            inputs = json.dumps([self._identity, cue, list(self.tasks[task]), depth, texts])
            path = self.folder / f"{hashlib.sha256(inputs.encode()).hexdigest()[:24]}.safetensors"
            try:
                if not path.exists():
                    self._write(path, read())
                stored = load_file(path)
            except (OSError, SafetensorError) as error:
                raise InputError(
                    f"Cannot keep states in {self.folder} ({error}). Delete it or make room, and resume."
                ) from error
            parts = stored["states"].to(self._frozen.t5.device).split(stored["lengths"].tolist())
            self._states[task, depth] = dict(zip(texts, parts, strict=True))
        return self._states[task, depth]

    def _write(self, path: Path, states: list[Tensor]) -> None:
        lengths = torch.tensor([len(state) for state in states])
        self.folder.mkdir(parents=True, exist_ok=True)
        with atomic_path(path) as temporary:
            save_file({"states": torch.cat(states).to(self._frozen.t5.dtype), "lengths": lengths}, temporary)

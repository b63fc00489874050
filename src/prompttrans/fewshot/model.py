"""The Python API: load a model, compile a task, predict."""

import hashlib
import logging
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any, Self

import torch

from prompttrans.errors import InputError
from prompttrans.fewshot.cells import cell_text, column_texts
from prompttrans.fewshot.classifier import CHUNK_ROWS, Classifier, classify
from prompttrans.fewshot.engine import Engine, Progress
from prompttrans.fewshot.generator import Generator, write_answers
from prompttrans.fewshot.passage import read_passages
from prompttrans.fewshot.prediction import Prediction, join_notes
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.readout import Evidence
from prompttrans.fewshot.spec import Example, TaskSpec
from prompttrans.fewshot.task_file import TaskFile, TaskHeader, read_task_file
from prompttrans.fewshot.translator_file import TranslatorFile
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.projection import Precision
from prompttrans.t5.tokenizer import Tokenizer

logger = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False, repr=False)
class PromptTrans:
    """A frozen T5 and a translator. One model serves any number of tasks."""

    name: str
    engine: Engine
    precision: Precision
    translator_file: TranslatorFile

    @classmethod
    def load(cls, model: str | Path = "base", precision: str = "auto", device: str = "auto") -> Self:
        """`model` is a shipped translator, or a folder or Hub id that holds one."""
        chosen, file = Precision.choose(precision, device), TranslatorFile.find(model)
        backbone = Checkpoint(file.header.settings.backbone)
        if backbone.fingerprint() != file.header.backbone_fingerprint:
            raise InputError(
                f"{model} was trained for other weights than those in {backbone.folder}. "
                f"Restore the original {file.header.settings.backbone}."
            )
        translator = file.build(backbone.config).to(chosen.device)
        engine = Engine(backbone.load(chosen), Tokenizer(backbone.folder), translator)
        return cls(file.name, engine, chosen, file)

    def save(self, folder: str | Path) -> None:
        """Write the translator where `load` can read it. The backbone is named, not copied."""
        self.translator_file.copy_to(Path(folder))

    def push_to_hub(self, repo_id: str, private: bool = True) -> None:
        self.translator_file.upload(repo_id, private)

    @torch.inference_mode()
    def compile(
        self,
        examples: TaskSpec | Iterable[Example],
        *,
        previous: "CompiledTask | None" = None,
        on_progress: Progress | None = None,
        **options: Any,
    ) -> "CompiledTask":
        """Turn (text, label) pairs into a task. `options` are those of `TaskSpec.build`.

        Pass an earlier version of the task as `previous`, and only what changed is computed again.
        `on_progress` is told how many more of the examples and label names have been read.
        """
        if isinstance(examples, TaskSpec) and options:
            raise TypeError("A TaskSpec already holds its options.")
        spec = examples if isinstance(examples, TaskSpec) else TaskSpec.build(examples, **options)
        self._check_examples(spec)
        if spec.mode == "generate":
            return CompiledTask(self, spec, Generator.compile(self.engine, spec))
        earlier = previous.solver if previous and previous.model is self else None
        earlier = earlier if isinstance(earlier, Classifier) else None
        return CompiledTask(self, spec, Classifier.compile(self.engine, spec, earlier, on_progress))

    def _check_examples(self, spec: TaskSpec) -> None:
        passages = read_passages(self.engine, [text for text, _ in spec.examples], spec.mode == "generate")
        if not any(passage.readable for passage in passages):
            raise InputError("The model cannot read the script of these examples. Translate them to English.")
        for note, count in Counter(passage.note for passage in passages if passage.note).items():
            logger.warning("%d of the examples: %s.", count, note)

    @torch.inference_mode()
    def load_task(self, path: str | Path) -> "CompiledTask":
        file = read_task_file(Path(path))
        stored, own = file.header, self.task_header(file.header.spec)
        if stored.backbone_fingerprint != own.backbone_fingerprint:
            raise InputError(
                f"{path} was compiled for the backbone {stored.backbone}, and {self.name} has another. "
                f"Use the model {stored.model}, or compile the examples again."
            )
        if stored.translator_fingerprint != own.translator_fingerprint:
            logger.info("%s was made with another translator or release. Compiling its examples again.", path)
        elif stored.precision != own.precision:
            logger.info("%s was made in %s. Compiling it again in %s.", path, stored.precision, own.precision)
        elif stored.spec.mode != "generate":
            arrays = {name: torch.tensor(x, device=self.precision.device) for name, x in file.arrays.items()}
            anchors = Evidence(arrays["features"], arrays["words"])
            prompt = build_prompt(self.engine, stored.spec)
            # Names that the model found can differ by machine, and the evidence holds only for its own.
            if "cue" in arrays and arrays["cue"].tolist() == prompt.cue.before:
                return CompiledTask(
                    self, stored.spec, Classifier.restore(self.engine, stored.spec, prompt, anchors)
                )
        return self.compile(stored.spec)

    def task_header(self, spec: TaskSpec) -> TaskHeader:
        return TaskHeader(
            spec=spec,
            model=self.name,
            backbone=self.translator_file.header.settings.backbone,
            backbone_fingerprint=self.translator_file.header.backbone_fingerprint,
            # Stored evidence also depends on the code that ran the translator.
            translator_fingerprint=f"{self.translator_file.fingerprint} {version('prompttrans')}",
            precision=self.precision.name,
        )

    @torch.inference_mode()
    def predict_many(
        self,
        requests: Sequence[tuple["CompiledTask", str]],
        *,
        min_confidence: float = 0.0,
        explain: bool = False,
        beams: int = 1,
        on_progress: Progress | None = None,
    ) -> list[Prediction]:
        """Predict (task, text) pairs. Different tasks share forward passes, and a repeat is computed once."""
        if not 0 <= min_confidence <= 1 or beams < 1:
            raise InputError("The minimum confidence must be from 0 to 1, and the beams at least 1.")
        if any(task.model is not self for task, _ in requests):
            raise InputError("A task belongs to another model. Compile its `spec` with this one.")
        keys = [(task.solver, cell_text(text)) for task, text in requests]
        answers: dict[tuple[Classifier | Generator, str], Prediction] = {}
        for kind in (Classifier, Generator):
            own = [key for key in dict.fromkeys(keys) if isinstance(key[0], kind)]
            passages = dict(
                zip(
                    own, read_passages(self.engine, [text for _, text in own], kind is Generator), strict=True
                )
            )
            answers |= {key: Prediction("", 0.0, p.note) for key, p in passages.items() if not p.readable}
            readable = [key for key in own if key not in answers]
            work: list[Any] = [(key[0], passages[key]) for key in readable]
            if kind is Generator:
                solved = write_answers(self.engine, work, beams, on_progress)
            else:
                solved = classify(self.engine, work, explain, on_progress)
            answers.update(zip(readable, solved, strict=True))
            if on_progress:
                on_progress(sum(isinstance(solver, kind) for solver, _ in keys) - len(readable))
        return [_withhold_if_unsure(answers[key], min_confidence) for key in keys]


@dataclass(frozen=True, eq=False, repr=False)
class CompiledTask:
    model: PromptTrans
    spec: TaskSpec
    solver: Classifier | Generator

    @property
    def fingerprint(self) -> str:
        """Changes with anything that can change a prediction."""
        header = self.model.task_header(self.spec).model_dump_json(exclude={"model", "backbone"})
        return hashlib.sha256(f"{header} {self.model.precision}".encode()).hexdigest()[:16]

    def predict(self, texts: Iterable[str], **options: Any) -> list[Prediction]:
        """One prediction for each text, in order. `options` are those of `PromptTrans.predict_many`."""
        return list(self.stream(texts, **options))

    def stream(self, texts: Iterable[str], **options: Any) -> Iterator[Prediction]:
        """As `predict`, but lazily, so that memory stays flat."""
        remaining = column_texts(texts)
        while chunk := list(islice(remaining, CHUNK_ROWS)):
            yield from self.model.predict_many([(self, text) for text in chunk], **options)

    def save(self, path: str | Path) -> None:
        tensors = {}
        if isinstance(self.solver, Classifier):
            tensors = vars(self.solver.anchors) | {"cue": torch.tensor(self.solver.prompt.cue.before)}
        arrays = {name: tensor.cpu().numpy() for name, tensor in tensors.items()}
        TaskFile(self.model.task_header(self.spec), arrays).write(Path(path))


def _withhold_if_unsure(answer: Prediction, min_confidence: float) -> Prediction:
    if not answer.prediction or answer.confidence >= min_confidence:
        return answer
    return replace(answer, prediction="", note=join_notes(answer.note, f"unsure: below {min_confidence:g}"))

"""Cross-validation: answer each example with a task that was compiled without it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import torch

from prompttrans.fewshot.classifier import Classifier
from prompttrans.fewshot.engine import Progress
from prompttrans.fewshot.generator import Generator, framed_prompt
from prompttrans.fewshot.model import CompiledTask
from prompttrans.fewshot.passage import read_passages
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.prompting import prompt_inputs
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.tables.table import plain_name


@dataclass(frozen=True)
class Trial:
    text: str
    label: str
    answer: Prediction


def text_key(text: str) -> bytes:
    """The same for texts that differ only in case or spacing. Sorting by it is a repeatable shuffle."""
    return hashlib.sha1(plain_name(text).encode(errors="replace")).digest()


def split_folds(spec: TaskSpec, folds: int, first: Collection[str] = ()) -> list[list[int]]:
    """The examples that each fold holds out: an even part of each class, with a text's copies together.

    No fold takes the whole of a class, so a class's only text is in none. The texts `first` fill the
    earliest folds.
    """
    keys = [text_key(text) for text, _ in spec.examples]
    classes: dict[bytes, set[str]] = defaultdict(set)
    for key, (_, cell) in zip(keys, spec.examples, strict=True):
        classes[key].update([""] if spec.mode == "generate" else spec.labels_in(cell))
    sizes = Counter(label for labels in classes.values() for label in labels)

    early = set(map(text_key, first))
    strata: dict[str, list[bytes]] = defaultdict(list)
    for key in sorted(classes, key=lambda key: (key not in early, key)):
        strata[min(classes[key], key=lambda label: (sizes[label], label))].append(key)
    fold_of = {key: i * folds // len(own) for own in strata.values() for i, key in enumerate(own)}

    for label in sorted(sizes, key=lambda label: (sizes[label], label)):
        own = sorted(key for key in classes if label in classes[key])
        if len({fold_of.get(key) for key in own}) == 1:
            fold_of.pop(own[0], None)
    members = (
        [i for i, key in enumerate(keys) if fold_of.get(key) == n] for n in sorted({*fold_of.values()})
    )
    return list(members)


@torch.inference_mode()
def hold_out(task: CompiledTask, folds: int, quick: bool, on_progress: Progress | None) -> list[Trial]:
    """One trial for each distinct example that can be held out. Copies would only feign certainty."""
    examples, generating = task.spec.examples, task.spec.mode == "generate"
    if quick and generating:
        return []
    passages = read_passages(task.model.engine, [text for text, _ in examples], generating)
    trials = {}
    # Only a fold that takes a block out of the context needs the model, so the blocks share few folds.
    for held in split_folds(task.spec, folds, first=[text for text, _ in task.solver.prompt.blocks]):
        for index, answer in zip(held, _answers_without(task, held, quick), strict=True):
            text, label = examples[index]
            if passages[index].readable:
                trials[text_key(text), label] = Trial(text, label, answer)
        if on_progress:
            on_progress(len(held))
    return list(trials.values())


def _answers_without(task: CompiledTask, held: Sequence[int], quick: bool) -> list[Prediction]:
    engine, solver, examples = task.model.engine, task.solver, task.spec.examples
    kept = sorted(set(range(len(examples))) - set(held))
    spec = task.spec.model_copy(update={"examples": tuple(examples[index] for index in kept)})
    if isinstance(solver, Generator):
        solver = Generator(*framed_prompt(engine, spec), solver.max_length)
    elif quick or prompt_inputs(engine, spec) == prompt_inputs(engine, task.spec):
        names = range(len(examples), len(solver.anchors.words))
        refitted = Classifier.restore(engine, spec, solver.prompt, solver.anchors[[*kept, *names]])
        return refitted.decide(solver.anchors[list(held)], [""] * len(held), explain=False)
    else:
        solver = Classifier.compile(engine, spec)
    return CompiledTask(task.model, spec, solver).predict(examples[index][0] for index in held)

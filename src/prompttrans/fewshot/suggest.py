"""What to label next: rows that the task is unsure of, and that are like many others but not each other."""

import heapq
import re
import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from prompttrans.errors import InputError
from prompttrans.fewshot.cells import column_texts
from prompttrans.fewshot.classifier import Classifier, weigh_passages
from prompttrans.fewshot.context import NO_BLOCK
from prompttrans.fewshot.engine import Progress
from prompttrans.fewshot.holdout import text_key
from prompttrans.fewshot.model import CompiledTask
from prompttrans.fewshot.passage import read_passages
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import TaskSpec

CANDIDATES, GENERATION_CANDIDATES = 2000, 200  # Writing an answer costs far more than choosing one.
MAX_CANDIDATES = 5000  # Memory is quadratic in their number.
MAX_CHARACTERS = 2**15  # kept of each candidate: as far as the model reads
_NOISE = 0.3  # of a label, beside features of length 1
_WORD_BUCKETS = 2048


@dataclass(frozen=True)
class Suggestion:
    row: int  # its place among the texts, from 0
    text: str  # cut at `MAX_CHARACTERS`
    answer: Prediction  # what the task says now


@torch.inference_mode()
def suggest(
    task: CompiledTask,
    texts: Iterable[str],
    n: int = 20,
    *,
    candidates: int | None = None,
    on_progress: Progress | None = None,
) -> list[Suggestion]:
    """Up to `n` of `texts`, the most useful first. None is an example already, a repeat, or unreadable.

    The texts are streamed, and the model reads only a repeatable sample of `candidates` of them.
    """
    engine, solver = task.model.engine, task.solver
    known = [text for text, _ in task.spec.examples]
    sample = sample_new(texts, known, count_candidates(task.spec, n, candidates))
    read = read_passages(engine, list(sample.values()), generating=task.spec.mode == "generate")
    passages = {row: passage for row, passage in zip(sample, read, strict=True) if passage.readable}
    if not passages:
        return []

    rows = list(passages)
    if isinstance(solver, Classifier):
        requests = [(solver.prompt, passage, NO_BLOCK) for passage in passages.values()]
        evidence = weigh_passages(engine, requests, on_progress)[solver.prompt]
        answers = solver.decide(evidence, [passage.note for passage in passages.values()], explain=False)
        features, examples = solver.readout.scaler(evidence)[0], solver.readout.anchors[: len(known)]
    else:
        # Generation has no readout, so rows are alike if their words are.
        answers = task.predict([sample[row] for row in rows], on_progress=on_progress)
        features, examples = _bags_of_words([sample[row] for row in rows]), _bags_of_words(known)
    chosen = most_telling(features, examples, answers, n)
    return [Suggestion(rows[index], sample[rows[index]], answers[index]) for index in chosen]


def count_candidates(spec: TaskSpec, n: int, asked: int | None) -> int:
    usual = GENERATION_CANDIDATES if spec.mode == "generate" else CANDIDATES
    count = min(max(usual, 5 * n), MAX_CANDIDATES) if asked is None else asked
    if not 1 <= n <= count <= MAX_CANDIDATES:
        raise InputError(
            f"Cannot suggest {n:,} rows from {count:,} candidates. Ask for at least one row, at least as "
            f"many candidates as rows, and at most {MAX_CANDIDATES:,} of either."
        )
    return count


def sample_new(texts: Iterable[object], known: Iterable[str], size: int) -> dict[int, str]:
    """Row numbers and texts: the `size` distinct new texts of highest hash, whatever their order."""
    taken = {text_key(text) for text in (*known, "")}
    heap: list[tuple[bytes, int, str]] = []
    for row, text in enumerate(column_texts(texts)):
        if (key := text_key(text)) not in taken:
            taken.add(key)
            heapq.heappush(heap, (key, row, text.strip()[:MAX_CHARACTERS]))
            if len(heap) > size:
                taken.remove(heapq.heappop(heap)[0])
    return {row: text for _, row, text in sorted(heap)}


def most_telling(rows: Tensor, examples: Tensor, answers: Sequence[Prediction], n: int) -> list[int]:
    """Greedily, the rows whose labels would take most variance out of the unsure rows' scores.

    A Gaussian process's variance does not depend on the labels, so each choice can allow for the earlier
    ones. That keeps the choices varied, and an outlier, which says little about other rows, loses.
    """
    cross = examples @ rows.T + 1  # The 1 is the readout's intercept.
    kernel = examples @ examples.T + 1 + _NOISE * torch.eye(len(examples), device=rows.device)
    covariance = rows @ rows.T + 1 - cross.T @ torch.linalg.solve(kernel, cross)
    doubt = rows.new_tensor([_doubt(answer) for answer in answers])
    chosen: list[int] = []
    for _ in range(min(n, len(rows))):
        gain = doubt * (doubt @ covariance.square()) / (covariance.diagonal() + _NOISE)
        gain[chosen] = -torch.inf
        chosen.append(best := int(gain.argmax()))
        column = covariance[best].clone()
        covariance.addr_(column, column / -(column[best] + _NOISE))
    return chosen


def _doubt(answer: Prediction) -> float:
    return max(1 - answer.confidence, 1e-3)  # Variety still decides among rows that are all sure.


def _bags_of_words(texts: Sequence[str]) -> Tensor:
    bags = torch.zeros(len(texts), _WORD_BUCKETS)
    for bag, text in zip(bags, texts, strict=True):
        bag[[zlib.crc32(word.encode()) % _WORD_BUCKETS for word in re.findall(r"\w+", text.casefold())]] = 1
    return F.normalize(bags)

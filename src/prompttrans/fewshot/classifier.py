"""Classification and multi-label tasks: evidence from the model, then the closed-form readout."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress, islice
from typing import Self

import torch
from torch import Tensor

from prompttrans.errors import NotFiniteError
from prompttrans.fewshot.context import NO_BLOCK
from prompttrans.fewshot.engine import Engine, Progress, Prompt, Row
from prompttrans.fewshot.passage import Passage, read_passages
from prompttrans.fewshot.prediction import Prediction, join_notes
from prompttrans.fewshot.prompting import build_prompt, prompt_inputs
from prompttrans.fewshot.readout import Evidence, Readout
from prompttrans.fewshot.resemblance import Resemblance
from prompttrans.fewshot.spec import Example, TaskSpec

EXPLAINING_EXAMPLES = 3
CHUNK_ROWS = 1024  # read at a time: enough to find rows of like length, and a bound on memory


@dataclass(frozen=True, eq=False)
class Classifier:
    spec: TaskSpec
    prompt: Prompt
    anchors: Evidence  # of the examples, then of the labels' names
    readout: Readout
    resemblance: Resemblance

    @classmethod
    def restore(cls, engine: Engine, spec: TaskSpec, prompt: Prompt, anchors: Evidence) -> Self:
        readout = Readout.fit(
            engine.translator.readout, anchors, engine.targets(spec), spec.mode == "multilabel"
        )
        return cls(spec, prompt, anchors, readout, Resemblance.fit(anchors[: len(spec.examples)]))

    @classmethod
    def compile(
        cls,
        engine: Engine,
        spec: TaskSpec,
        previous: "Classifier | None" = None,
        on_progress: Progress | None = None,
    ) -> Self:
        """Evidence depends only on text and prompt, so `previous` lends its own if the prompt stays."""
        known: dict[str, Evidence] = {}
        if previous and prompt_inputs(engine, previous.spec) == prompt_inputs(engine, spec):
            prompt = previous.prompt
            known = {
                text: previous.anchors[i : i + 1] for i, text in enumerate(prompt.anchor_texts(previous.spec))
            }
        else:
            prompt = build_prompt(engine, spec)
        texts = prompt.anchor_texts(spec)
        if new := [text for text in dict.fromkeys(texts) if text not in known]:
            passages = read_passages(engine, new, generating=False)
            requests = [
                (prompt, passage, prompt.block_of(text)) for text, passage in zip(new, passages, strict=True)
            ]
            evidence = weigh_passages(engine, requests, on_progress)[prompt]
            known |= {text: evidence[i : i + 1] for i, text in enumerate(new)}
        return cls.restore(engine, spec, prompt, Evidence.concatenate([known[text] for text in texts]))

    def decide(self, evidence: Evidence, notes: Sequence[str], explain: bool) -> list[Prediction]:
        labels, logits = self.spec.labels, self.readout.logits(evidence).cpu()
        if not logits.isfinite().all():
            raise NotFiniteError
        if shares := self.spec.class_shares:
            logits = logits + logits.new_tensor([shares[label] for label in labels]).log()
        best = logits.argmax(1)
        if self.spec.mode == "multilabel":
            probabilities = logits.double().sigmoid()
            # Every example has a label, so every row does.
            chosen = (logits > 0).scatter(1, best[:, None], True)
            confidences = torch.where(chosen, probabilities, 1 - probabilities).amin(1)
            answers = [self.spec.label_separator.join(compress(labels, row)) for row in chosen.tolist()]
        else:
            probabilities = logits.double().softmax(1)
            confidences, answers = probabilities.amax(1), [labels[index] for index in best.tolist()]
        reasons = self._reasons(evidence, best.to(evidence.words.device)) if explain else [()] * len(answers)
        notes = list(map(join_notes, notes, self.resemblance.notes(evidence)))
        columns = zip(answers, confidences.tolist(), notes, probabilities.tolist(), reasons, strict=True)
        return [
            Prediction(answer, confidence, note, dict(zip(labels, row, strict=True)), reason)
            for answer, confidence, note, row, reason in columns
        ]

    def _reasons(self, evidence: Evidence, classes: Tensor) -> list[tuple[Example, ...]]:
        """The examples of each row's class that added most to its score."""
        examples, labels = self.spec.examples, self.spec.labels
        ranks = (
            self.readout.influence(evidence, classes)[:, : len(examples)].argsort(descending=True).tolist()
        )
        reasons = []
        for column, ranked in zip(classes.tolist(), ranks, strict=True):
            own = (examples[i] for i in ranked if labels[column] in self.spec.labels_in(examples[i][1]))
            reasons.append(tuple(islice(own, EXPLAINING_EXAMPLES)))
        return reasons


def weigh_passages(
    engine: Engine, requests: Sequence[tuple[Prompt, Passage, int]], on_progress: Progress | None = None
) -> dict[Prompt, Evidence]:
    """For each prompt, the evidence of its passages in order: the mean over each one's windows."""
    parts: dict[Prompt, list[Evidence]] = {}
    for start in range(0, len(requests), CHUNK_ROWS):
        chunk = requests[start : start + CHUNK_ROWS]
        rows = [
            Row(prompt, window, hidden, completes=place == 0)
            for prompt, passage, hidden in chunk
            for place, window in enumerate(passage.windows)
        ]
        for prompt, evidence in engine.evidence(rows, on_progress).items():
            counts = [len(passage.windows) for own, passage, _ in chunk if own is prompt]
            lengths = torch.tensor(counts, device=engine.t5.device)
            means = (
                torch.segment_reduce(x, "mean", lengths=lengths) for x in (evidence.features, evidence.words)
            )
            parts.setdefault(prompt, []).append(Evidence(*means))
    return {prompt: Evidence.concatenate(own) for prompt, own in parts.items()}


def classify(
    engine: Engine,
    requests: Sequence[tuple[Classifier, Passage]],
    explain: bool,
    on_progress: Progress | None,
) -> list[Prediction]:
    """Rows of any classifiers, in shared passes."""
    evidence = weigh_passages(engine, [(c.prompt, passage, NO_BLOCK) for c, passage in requests], on_progress)
    predictions: dict[int, Prediction] = {}
    for classifier in dict.fromkeys(classifier for classifier, _ in requests):
        # Two classifiers share a prompt when one was compiled from the other.
        sharing = [index for index, (other, _) in enumerate(requests) if other.prompt is classifier.prompt]
        own = {place: index for place, index in enumerate(sharing) if requests[index][0] is classifier}
        notes = [requests[index][1].note for index in own.values()]
        decided = classifier.decide(evidence[classifier.prompt][list(own)], notes, explain)
        predictions.update(zip(own.values(), decided, strict=True))
    return [predictions[index] for index in range(len(requests))]

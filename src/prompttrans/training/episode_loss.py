"""What meta-training minimises. The backbone is never a submodule, so no optimiser can reach it."""

from collections.abc import Sequence
from itertools import cycle, islice
from random import Random
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import BaseModel, PositiveInt
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from prompttrans.data.episodes import Episode, EpisodeSampler
from prompttrans.errors import InputError
from prompttrans.fewshot.engine import EXAMPLE_TOKENS, Engine
from prompttrans.fewshot.generator import unframed
from prompttrans.fewshot.labels import spoken
from prompttrans.fewshot.prompting import build_prompt, generation_context
from prompttrans.fewshot.readout import Evidence, Readout
from prompttrans.fewshot.spec import Pattern, TaskSpec
from prompttrans.fewshot.trie import MAX_NODES
from prompttrans.training.state_cache import StateCache


class EpisodeKind(BaseModel, frozen=True, extra="forbid"):
    mode: Literal["classify", "generate"]
    pattern: Pattern
    queries: PositiveInt  # for each support set
    tasks: PositiveInt = 1  # support sets that share a pass, which a GPU needs to be busy
    steps: PositiveInt = 1  # in each turn


class EpisodeLoss(nn.Module):
    """End to end: gradients pass through the backbone."""

    def __init__(
        self,
        engine: Engine,
        sampler: EpisodeSampler,
        mix: Sequence[EpisodeKind],
        word_loss: float,
        cache: StateCache | None,
    ):
        super().__init__()
        self.engine, self.sampler, self.word_loss = engine, sampler, word_loss
        self.turns = [kind for kind in mix for _ in range(kind.steps)]
        self.translator, self.cache = engine.translator, cache

    def forward(self, step: int, rng: Random) -> Tensor:
        kind = self.turns[step % len(self.turns)]
        loss = (self._classification if kind.mode == "classify" else self._generation)(kind, rng)
        if self.translator.training and torch.is_grad_enabled() and not loss.requires_grad:
            raise InputError(
                f"The {kind.mode} episodes in the {kind.pattern} pattern use no part in `retrain`."
            )
        return loss

    def _classification(self, kind: EpisodeKind, rng: Random) -> Tensor:
        engine, drawn, rows = self.engine, [], []
        for _ in range(kind.tasks):
            episode = self.sampler.classification(rng, kind.queries)
            spec = TaskSpec(examples=tuple(episode.support), mode="classify", pattern=kind.pattern)
            known = self.cache.lower(episode.task) if self.cache else None
            most = self.translator.settings.max_blocks  # A context's gates learn how many blocks there are.
            prompt = build_prompt(engine, spec, None if known else rng.randint(1 + most // 4, most), known)
            rows += engine.rows(
                prompt, prompt.anchor_texts(spec) + [text for text, _ in episode.queries], known
            )
            drawn.append((spec, episode, prompt))
        evidence = engine.evidence(rows)
        losses = [
            _readout_loss(engine, spec, own, evidence[prompt], self.word_loss) for spec, own, prompt in drawn
        ]
        return torch.stack(losses).mean()

    def _generation(self, kind: EpisodeKind, rng: Random) -> Tensor:
        engine, specs, texts, outputs = self.engine, [], [], []
        for _ in range(kind.tasks):
            episode = self.sampler.generation(rng, kind.queries)
            spec = TaskSpec(examples=tuple(episode.support), mode="generate", pattern=kind.pattern)
            spec, frame = unframed(engine, spec)
            specs.append(spec)
            for text, output in islice(cycle(episode.queries), kind.queries):
                texts.append(text)
                outputs.append(frame.strip(output))
        context, cues = generation_context(engine, specs)
        inputs = engine.tokenize(texts, EXAMPLE_TOKENS, exact=True)
        rows = [cues[index // kind.queries].around(ids) for index, ids in enumerate(inputs)]
        return engine.loss(context, rows, engine.tokenize_outputs(outputs, EXAMPLE_TOKENS))


class CheapLoss(nn.Module):
    """The pooler and the readout alone, on final states, which no class prompt has touched."""

    def __init__(self, engine: Engine, sampler: EpisodeSampler, queries: int, cache: StateCache):
        super().__init__()
        self.engine, self.sampler, self.queries, self.cache = engine, sampler, queries, cache
        self.pooler, self.readout = engine.translator.pooler, engine.translator.readout

    def forward(self, step: int, rng: Random) -> Tensor:
        episode = self.sampler.classification(rng, self.queries)
        spec = TaskSpec(examples=tuple(episode.support), mode="classify")
        texts = [*dict(episode.support), *map(spoken, spec.labels), *dict(episode.queries)]
        prompt, found = self.cache.prompt(episode.task), self.cache.final(episode.task)
        padded = pad_sequence([found[text] for text in texts], batch_first=True).float()
        decoded, states = padded[:, :MAX_NODES], padded[:, MAX_NODES:]
        assert prompt.trie
        labels = sorted(self.sampler.classes[episode.task])
        words = prompt.trie.scores(self.engine.t5, decoded)[:, [labels.index(label) for label in spec.labels]]
        features = self.engine.features(self.engine.rows(prompt, texts), states, decoded)
        return _readout_loss(self.engine, spec, episode, Evidence(features, words), word_loss=0.0)


def _readout_loss(
    engine: Engine, spec: TaskSpec, episode: Episode, evidence: Evidence, word_loss: float
) -> Tensor:
    """`evidence` has the spec's anchors and then the episode's queries."""
    anchors, queries = evidence[: -len(episode.queries)], evidence[-len(episode.queries) :]
    readout = Readout.fit(engine.translator.readout, anchors, engine.targets(spec))
    gold = engine.targets(spec, episode.queries)
    return F.cross_entropy(readout.logits(queries), gold) + word_loss * F.cross_entropy(queries.words, gold)

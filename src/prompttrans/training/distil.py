"""Teaching the embedder to agree with a sentence encoder. It needs no labels, so any text will do."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from random import Random

import torch
import torch.nn.functional as F
from pydantic import BaseModel, PositiveFloat, PositiveInt
from torch import Tensor, nn

from prompttrans.data.episodes import EpisodeSampler
from prompttrans.data.sentences import varied_texts
from prompttrans.errors import InputError
from prompttrans.fewshot.engine import Engine
from prompttrans.t5.workers import pass_budget
from prompttrans.training.loop import LoopSettings
from prompttrans.training.state_cache import StateCache

_TEXTS_A_CUE = 2048


class DistilStage(BaseModel, frozen=True, extra="forbid"):
    loop: LoopSettings
    teacher: str = "sentence-transformers/all-mpnet-base-v2"
    texts: PositiveInt = 20_000  # Their states stay in the device's memory.
    batch_texts: PositiveInt = 256
    rate: PositiveFloat = 1e-3
    weight_decay: float = 0.1


@dataclass(frozen=True)
class _Lessons:
    ids: Tensor  # [tokens] of all texts, end to end
    states: Tensor  # [tokens, d_model]
    starts: Tensor  # [texts]
    lengths: Tensor
    targets: Tensor  # [texts, d_model]


class DistilLoss(nn.Module):
    def __init__(self, engine: Engine, sampler: EpisodeSampler, stage: DistilStage, cache: StateCache):
        super().__init__()
        assert engine.translator.embedder
        self.engine, self.sampler, self.stage, self.cache = engine, sampler, stage, cache
        self.embedder = engine.translator.embedder

    def forward(self, step: int, rng: Random) -> Tensor:
        lessons, t5 = self.lessons, self.engine.t5
        chosen = torch.randint(len(lessons.lengths), (self.stage.batch_texts,)).to(t5.device)
        lengths = lessons.lengths[chosen]
        shifts = (lessons.starts[chosen] + lengths - lengths.cumsum(0)).repeat_interleave(lengths)
        tokens = shifts + torch.arange(len(shifts), device=t5.device)
        found = self.embedder(t5, lessons.ids[tokens], lessons.states[tokens], lengths)
        return 1 - (found * lessons.targets[chosen]).sum(1).mean()

    @cached_property
    def lessons(self) -> _Lessons:
        """Made at the first step, so that a finished stage costs nothing."""
        engine, rng = self.engine, Random(self.stage.loop.seed)
        words = [engine.tokenizer.decode([word]) for word in engine.tokenizer.words]
        # The readout learns from the episodes' texts how far to trust the embedder on new ones.
        labelled = {text for task in self.sampler.classes.values() for own in task.values() for text in own}
        texts = varied_texts(rng, self.sampler.sentences, words, self.stage.texts, avoid=labelled)
        rng.shuffle(texts)
        with torch.no_grad(), torch.autocast(engine.t5.device.type, enabled=False):
            targets = fit_width(self._teach(texts), engine.t5.config.d_model, rng)
            ids, states, lengths = self._read(texts, rng)
        return _Lessons(ids, states, lengths.cumsum(0) - lengths, lengths, targets)

    def _teach(self, texts: list[str]) -> Tensor:
        from sentence_transformers import SentenceTransformer

        t5 = self.engine.t5
        try:
            teacher = SentenceTransformer(self.stage.teacher, device=str(t5.device)).to(t5.dtype)
        except (OSError, ValueError) as error:
            raise InputError(f"Cannot load the teacher {self.stage.teacher} ({error}).") from error
        batch = pass_budget(64, t5.device)
        return teacher.encode(texts, batch_size=batch, convert_to_tensor=True, show_progress_bar=False)

    def _read(self, texts: Sequence[str], rng: Random) -> tuple[Tensor, Tensor, Tensor]:
        """Behind the cues of many tasks, so that the embedder comes to ignore the cue."""
        t5, tasks = self.engine.t5, list(self.sampler.classes)
        chunks = [
            self.engine.rows(self.cache.prompt(rng.choice(tasks)), texts[start : start + _TEXTS_A_CUE])
            for start in range(0, len(texts), _TEXTS_A_CUE)
        ]
        ids = torch.tensor([token for rows in chunks for row in rows for token in row.ids], device=t5.device)
        states = torch.empty(len(ids), t5.config.d_model, dtype=t5.dtype, device=t5.device)
        sizes = [sum(len(row.ids) for row in rows) for rows in chunks]
        for rows, room in zip(chunks, states.split(sizes), strict=True):
            room.copy_(torch.cat(self.cache.text_states(rows)))
        return ids, states, ids.new_tensor([len(row.ids) for rows in chunks for row in rows])


def fit_width(embeddings: Tensor, width: int, rng: Random) -> Tensor:
    """Centred unit vectors with the same cosines, as nearly as `width` allows.

    The main axes are turned at random, or the readout's scaling of each feature would whiten them.
    """
    centred = F.normalize(embeddings.float(), dim=-1)
    centred -= centred.mean(0)
    axes = torch.linalg.eigh((centred.T @ centred).cpu()).eigenvectors[:, -width:]
    generator = torch.Generator().manual_seed(rng.getrandbits(63))
    turn = nn.init.orthogonal_(torch.empty(axes.shape[1], width), generator=generator)
    return F.normalize(centred @ (axes @ turn).to(centred.device), dim=-1)

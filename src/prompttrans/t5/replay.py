"""Decoder steps as a CUDA graph. Launching a step's thousand small kernels takes longer than running them."""

from collections.abc import Callable
from dataclasses import dataclass
from threading import Lock

import torch
import torch.nn.functional as F
from torch import Tensor

from prompttrans.t5.attention import KeysValues, mask_bias
from prompttrans.t5.model import T5, Memory

_FIRST_ROOM = 64  # tokens; it doubles when they are written
_capturing = Lock()  # PyTorch records all graphs on one stream.


@dataclass(frozen=True)
class _Slots(KeysValues):
    position: Tensor

    def extend(self, later: KeysValues) -> KeysValues:
        self.keys.index_copy_(2, self.position, later.keys)
        self.values.index_copy_(2, self.position, later.values)
        return self


class ReplayWriter:
    """A graph has fixed shapes and addresses. So the cache is written in place, and finished rows idle on."""

    def __init__(self, model: T5, memory: Memory, beams: int, cache: list[KeysValues], logits: Tensor):
        """It takes over after a first step, which left `cache` and `logits`."""
        self.model, self.memory, self.beams, self.logits = model, memory, beams, logits
        # [layers, 2, heads, rows * beams, room, d_kv]
        self._store = torch.stack([torch.stack([layer.keys, layer.values]) for layer in cache])
        self._live = torch.arange(len(logits), device=model.device)
        self._tokens, self._position = torch.zeros_like(self._live), self._live.new_zeros(1)
        self._written = 1
        self._replay: Callable[[], Tensor] | None = None

    def advance(self, tokens: Tensor, parents: Tensor | None, rows: Tensor | None) -> None:
        if parents is not None:
            sources, past = self._live[parents], self._store[..., : self._written, :]
            if rows is not None:
                self._live = self._live.view(-1, self.beams)[rows].flatten()
            if self.beams > 1:
                past[:, :, :, self._live] = past[:, :, :, sources]
        self._tokens[self._live] = tokens
        self._position.fill_(self._written)
        if self._written == self._store.shape[-2]:
            self._store = F.pad(self._store, (0, 0, 0, max(self._written, _FIRST_ROOM - self._written)))
            self._replay = _recorded(self._step) if tokens.is_cuda else None
        self.logits = (self._replay or self._step)()[self._live]
        self._written += 1

    def _step(self) -> Tensor:
        model, query = self.model, self._position[None]
        keys = model.positions(self._store.shape[-2])
        bias = model.decoder.position_bias(query, keys) + mask_bias(keys <= query)
        cache: list[KeysValues] = [_Slots(layer[0], layer[1], self._position) for layer in self._store]
        states = model.decoder(model.embed(self._tokens[:, None]), bias, memory=self.memory, cache=cache)
        return model.logits(states[:, 0])


def _recorded(step: Callable[[], Tensor]) -> Callable[[], Tensor]:
    step()  # Libraries may not set a kernel up while they are recorded. A repeated step changes nothing.
    graph = torch.cuda.CUDAGraph()
    with _capturing, torch.cuda.graph(graph, capture_error_mode="thread_local"):
        result = step()

    def replay() -> Tensor:
        graph.replay()
        return result

    return replay

"""Scoring every label's words in one decoder pass."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prompttrans.t5.attention import mask_bias
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.model import T5, Memory

MAX_NODES = 4  # Each costs about 4% of a row.


@dataclass(frozen=True)
class LabelTrie:
    """A label scores the log probability of its turns, each among the turns that some label takes there.

    So a stretch without a fork costs nothing and needs no node, and length favours no label. Labels that
    part only beyond the last node score alike, and the readout tells them apart.
    """

    inputs: Tensor  # [nodes] the token that the decoder reads at each node; node 0 is the root
    sees: Tensor  # [nodes, nodes] each node's ancestors and itself
    tokens: Tensor  # [tokens] all that leave any node
    paths: Tensor  # [nodes, tokens, labels] 1 where a label takes that turn

    @classmethod
    def build(cls, labels: Sequence[Sequence[int]], device: torch.device, max_nodes: int = MAX_NODES) -> Self:
        words = [(*label, EOS) for label in labels]
        below: dict[tuple[int, ...], list[tuple[int, ...]]] = {}
        for word in sorted(set(words)):
            for depth in range(len(word)):
                below.setdefault(word[:depth], []).append(word)
        nodes: list[tuple[int, ...]] = [()]
        for fork in sorted(below, key=lambda node: (-len(below[node]), node)):
            if len({word[len(fork)] for word in below[fork]}) > 1:
                missing = [fork[:depth] for depth in range(len(fork) + 1) if fork[:depth] not in nodes]
                if len(nodes) + len(missing) <= max_nodes:
                    nodes += missing

        turns = [
            (index, word[len(node)], label)
            for index, node in enumerate(nodes)
            for label, word in enumerate(words)
            if word[: len(node)] == node
        ]
        node_index, token, label_index = torch.tensor(turns).T
        tokens, token_index = token.unique(return_inverse=True)
        paths = torch.zeros(len(nodes), len(tokens), len(words))
        paths[node_index, token_index, label_index] = 1
        inputs = torch.tensor([node[-1] if node else PAD for node in nodes])
        sees = torch.tensor([[node[: len(other)] == other for other in nodes] for node in nodes])
        return cls(inputs.to(device), sees.to(device), tokens.to(device), paths.to(device))

    def scores(self, t5: T5, states: Tensor) -> Tensor:
        """Decoder states [rows, nodes or more, d_model] to log probabilities [rows, labels]."""
        logits = t5.logits(states[:, : len(self.inputs)], self.tokens) + mask_bias(self.paths.any(-1))
        return logits.log_softmax(-1).flatten(1) @ self.paths.flatten(0, 1)


def decode_tries(t5: T5, tries: Sequence[LabelTrie], memory: Memory) -> Tensor:
    """The decoder's state at each node of each row's trie, [rows, nodes, d_model]."""
    inputs = pad_sequence([trie.inputs for trie in tries], batch_first=True)
    sees = torch.eye(inputs.shape[1], dtype=torch.bool, device=t5.device).repeat(len(tries), 1, 1)
    for row, trie in enumerate(tries):
        sees[row, : len(trie.inputs), : len(trie.inputs)] = trie.sees
    depths = sees.sum(-1)
    bias = t5.decoder.position_bias(depths, depths) + mask_bias(sees)
    real = t5.positions(inputs.shape[1]) < inputs.new_tensor([[len(trie.inputs)] for trie in tries])
    return t5.decoder(t5.embed(inputs), bias, memory=memory, mask=None if real.all() else real)

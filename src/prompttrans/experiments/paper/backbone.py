"""A T5 that reads a context of embeddings and then a query, all in one `joint` pass, and writes freely."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from prompttrans.data.episodes import Pair
from prompttrans.experiments.paper.recipe import Lengths
from prompttrans.experiments.paper.text_format import TextFormat
from prompttrans.fewshot.batching import length_batches
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.decoding import generate
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.sizes import count_parameters
from prompttrans.t5.tokenizer import Tokenizer, pad, unescape

_DECODED_TOGETHER = 16384  # Each decoder step streams all its weights, so more rows share one.


class Backbone:
    def __init__(self, checkpoint: Checkpoint, t5: T5, lengths: Lengths):
        self.t5, self.tokenizer = t5, Tokenizer(checkpoint.folder)
        self.format = TextFormat(self.tokenizer.encode, lengths, self.tokenizer.escape)
        self.parameters = count_parameters(t5.config)

    def embed(self, ids: Sequence[int]) -> Tensor:
        return self.t5.embed(torch.tensor(ids, dtype=torch.long, device=self.t5.device))

    def text_context(self, support: Sequence[Pair], budget: int) -> Tensor:
        return self.embed(self.format.context(support, budget))

    def loss(self, context: Tensor, pairs: Sequence[Pair]) -> Tensor:
        """The mean over `pairs` of the cross-entropy for each token. `context` is [length, d_model]."""
        memory = self._read(context, self.format.queries([text for text, _ in pairs]))
        outputs = self.format.outputs([output for _, output in pairs])
        targets = pad([[*ids, EOS] for ids in outputs], self.t5.device)
        return (self.t5.token_losses(memory, targets).sum(1) / (targets != PAD).sum(1)).mean()

    @torch.no_grad()
    def answer(self, context: Tensor, texts: Sequence[str]) -> list[str]:
        """Greedy decoding, over the whole vocabulary."""
        queries, answers = self.format.queries(texts), [""] * len(texts)
        together = max(1, _DECODED_TOGETHER // (len(context) + max(map(len, queries))))
        order = sorted(range(len(queries)), key=lambda index: len(queries[index]))
        for start in range(0, len(order), together):
            batch = order[start : start + together]
            memory = self._read(context, [queries[index] for index in batch])
            outputs = generate(self.t5, memory, self.format.lengths.output)
            for index, output in zip(batch, outputs, strict=True):
                answers[index] = unescape(self.tokenizer.decode(output.ids))
        return answers

    def _read(self, context: Tensor, queries: Sequence[list[int]]) -> Memory:
        t5, lengths = self.t5, [len(context) + len(ids) + 1 for ids in queries]
        mask = t5.positions(max(lengths)) < torch.tensor(lengths, device=t5.device)[:, None]
        rows: dict[int, Tensor] = {}
        # `encode` pads every row to the longest, and makes one pass in training or on a GPU.
        for batch in length_batches(lengths):
            words = t5.embed(pad([[*queries[index], EOS] for index in batch], t5.device))
            inputs = torch.cat([context.expand(len(batch), -1, -1), words], 1)
            rows.update(zip(batch, t5.encode(inputs, mask[batch, : inputs.shape[1]]), strict=True))
        states = pad_sequence([rows[index] for index in range(len(rows))], batch_first=True)
        return t5.remember(states, mask, fold=True)  # Outputs are far shorter than the context.

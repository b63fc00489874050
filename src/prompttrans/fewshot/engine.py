"""The backbone and a translator at work, on token ids. Prediction and meta-training both run this code."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from prompttrans.fewshot.batching import BATCH_TOKENS, length_batches
from prompttrans.fewshot.context import NO_BLOCK, CompiledContext, JointContext
from prompttrans.fewshot.cue import Cue
from prompttrans.fewshot.late import LateContext, read_lower, read_upper
from prompttrans.fewshot.readout import Evidence
from prompttrans.fewshot.spec import Example, TaskSpec
from prompttrans.fewshot.translator import FEATURE_GROUPS, Translator
from prompttrans.fewshot.trie import MAX_NODES, LabelTrie, decode_tries
from prompttrans.t5.config import EOS, PAD, UNKNOWN
from prompttrans.t5.decoding import Generation, generate
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.tokenizer import CHARACTERS_A_TOKEN, Tokenizer, pad
from prompttrans.t5.workers import pass_budget, side_by_side, worker_count

EXAMPLE_TOKENS, OUTPUT_TOKENS = 128, 256  # of an example's input and output, in the context
_GENERATION_TOKENS = 8192  # Each decoder step streams all its weights, so more rows share one.
_FEW_ROWS = 2  # of a compiled context, which do not repay a pass of their own

Progress = Callable[[int], object]
Known = Mapping[str, Tensor]  # texts' lower states, which meta-training has cached


@dataclass(frozen=True, eq=False)
class Prompt:
    """A task as the backbone sees it."""

    context: CompiledContext | JointContext | LateContext
    cue: Cue
    blocks: list[Example]  # the examples in the context
    names: list[str]  # what it calls each class
    trie: LabelTrie | None  # None for generation

    def anchor_texts(self, spec: TaskSpec) -> list[str]:
        """The texts whose evidence fits the readout: each example's, then each class's name."""
        return [text for text, _ in spec.examples] + self.names

    def block_of(self, text: str) -> int:
        return next((index for index, block in enumerate(self.blocks) if block[0] == text), NO_BLOCK)


@dataclass(frozen=True)
class Row:
    prompt: Prompt
    ids: list[int]
    hidden: int = NO_BLOCK  # An example runs as a row with its own block hidden.
    completes: bool = True  # Of a long text's windows, only one counts as progress.
    lower: Tensor | None = None  # from `Known`

    @property
    def late(self) -> LateContext:
        assert isinstance(self.prompt.context, LateContext)
        return self.prompt.context

    def __len__(self) -> int:
        """The positions that its pass encodes."""
        context = self.prompt.context
        again = context.owners.shape[1] if isinstance(context, JointContext) else 0
        return again + len(self.prompt.cue) + len(self.ids)


class Engine:
    def __init__(self, t5: T5, tokenizer: Tokenizer, translator: Translator):
        self.t5, self.tokenizer, self.translator = t5, tokenizer, translator
        unwritable = {*tokenizer.control, UNKNOWN, *range(tokenizer.size, t5.config.vocab_size)} - {EOS}
        self._banned = torch.tensor(sorted(unwritable), device=t5.device)

    def tokenize(self, texts: Sequence[str], limit: int, exact: bool = False) -> list[list[int]]:
        """At most `limit` ids for each text. `exact` text may be copied to an output, so it is escaped."""
        rewrite = self.tokenizer.escape if exact else self.tokenizer.describe_symbols
        clipped = [rewrite(" ".join(text.split())[: limit * CHARACTERS_A_TOKEN]) for text in texts]
        return [ids[:limit] for ids in self.tokenizer.encode(clipped)]

    def tokenize_outputs(self, outputs: Sequence[str], limit: int) -> list[list[int]]:
        """Unlike inputs, outputs keep their line breaks."""
        clipped = [self.tokenizer.escape(output[: limit * CHARACTERS_A_TOKEN]) for output in outputs]
        return [ids[:limit] for ids in self.tokenizer.encode(clipped)]

    def rows(self, prompt: Prompt, texts: Sequence[str], known: Known | None = None) -> list[Row]:
        """Texts cut as examples are, each blind to its own block."""
        return [
            Row(prompt, ids, prompt.block_of(text), lower=(known or {}).get(text))
            for text, ids in zip(texts, self.tokenize(texts, EXAMPLE_TOKENS), strict=True)
        ]

    def targets(self, spec: TaskSpec, examples: Sequence[Example] | None = None) -> Tensor:
        """[examples, classes], 1 where an example has that label. By default, for all of the spec's."""
        examples = spec.examples if examples is None else examples
        columns = {label: column for column, label in enumerate(spec.labels)}
        targets = torch.zeros(len(examples), len(columns))
        for row, (_, cell) in enumerate(examples):
            targets[row, [columns[label] for label in spec.labels_in(cell)]] = 1
        return targets.to(self.t5.device)

    def _passes(self, rows: Sequence[Row], budget: int, extra: int = 0) -> Iterator[list[int]]:
        workers, budget = worker_count(self.t5.device), pass_budget(budget, self.t5.device)
        counts = Counter(row.prompt for row in rows)
        groups: dict[object, dict[int, int]] = {}
        for index, row in enumerate(rows):
            context, length = row.prompt.context, len(row) + extra
            group: object = type(context)
            # Among other tasks, each row needs a copy of a compiled context: the encoder's and the decoder's.
            if isinstance(context, CompiledContext) and len(counts) > 1:
                if counts[row.prompt] > _FEW_ROWS:
                    group = row.prompt
                else:
                    length += 2 * context.owners.shape[1]
            groups.setdefault(group, {})[index] = length
        for group_lengths in groups.values():
            members, lengths = list(group_lengths), list(group_lengths.values())
            for batch in length_batches(lengths, budget, workers):
                yield [members[index] for index in batch]

    def embed(self, texts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        ids = pad(texts, self.t5.device)
        return self.translator.embed(self.t5, ids, self.translator.cue_prompt), ids != PAD

    def read(self, rows: Sequence[Row], fold: bool) -> tuple[Tensor, Memory]:
        """One encoder pass over rows of any tasks with one pattern: their states, and memory."""
        context = rows[0].prompt.context
        if isinstance(context, LateContext):
            contexts = [row.late for row in rows]
            return read_upper(self.t5, contexts, [row.hidden for row in rows], self.lower_states(rows))
        if any(row.prompt.context is not context for row in rows):
            context = context.merge([row.prompt.context for row in rows])  # type: ignore[misc]
        embeddings, mask = self.embed([row.prompt.cue.around(row.ids) for row in rows])
        hidden = torch.tensor([row.hidden for row in rows], device=self.t5.device)
        return context.read(self.t5, embeddings, mask, hidden, fold)

    @torch.no_grad()
    def lower_states(self, rows: Sequence[Row]) -> list[Tensor]:
        """One pass: each text and its end mark, as they leave the layers where the cue is blind to them."""
        states = {index: row.lower.float() for index, row in enumerate(rows) if row.lower is not None}
        texts = {i: row.ids + row.prompt.cue.after for i, row in enumerate(rows) if i not in states}
        if texts:
            read = read_lower(self.t5, [rows[i].late.cue for i in texts], *self.embed(list(texts.values())))
            states |= {i: own[: len(text)] for (i, text), own in zip(texts.items(), read, strict=True)}
        return [states[index] for index in range(len(rows))]

    def look(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """One pass over rows to classify: the encoder's states, and the decoder's at each trie node."""
        states, memory = self.read(rows, fold=True)
        decoded = decode_tries(self.t5, [row.prompt.trie for row in rows if row.prompt.trie], memory)
        return states, F.pad(decoded, (0, 0, 0, MAX_NODES - decoded.shape[1]))

    def features(self, rows: Sequence[Row], states: Tensor, decoded: Tensor) -> Tensor:
        """What `look` found, as [rows, groups, d_model]."""
        bounds = [(len(row.prompt.cue.before), len(row.ids), len(row.prompt.cue.after)) for row in rows]
        start, stop, end = torch.tensor(bounds, device=self.t5.device).cumsum(1).split(1, 1)
        positions = self.t5.positions(states.shape[1])
        mask, is_text = positions < end, (start <= positions) & (positions < stop)
        means = F.normalize(torch.stack([is_text, mask & ~is_text], 1).float(), p=1, dim=-1) @ states
        groups = [means, self.translator.pooler(states, mask)[:, None], decoded[:, :1]]
        if embedder := self.translator.embedder:
            ids = start.new_tensor([token for row in rows for token in row.ids])
            with torch.no_grad():  # Episodes are too few to train it: it would learn their tasks.
                groups.append(embedder(self.t5, ids, states[is_text], is_text.sum(1))[:, None])
        return torch.cat(groups, 1)

    def evidence(self, rows: Sequence[Row], on_progress: Progress | None = None) -> dict[Prompt, Evidence]:
        """For each classification task among `rows`, the evidence of its rows, in their order."""

        def weigh(batch: list[Row]) -> tuple[Tensor, Tensor]:
            states, decoded = self.look(batch)
            return self.features(batch, states, decoded), decoded

        passes = list(self._passes(rows, BATCH_TOKENS))
        batches = [[rows[index] for index in indices] for indices in passes]
        d_model, groups = self.t5.config.d_model, FEATURE_GROUPS + bool(self.translator.embedder)
        features, states = (
            torch.empty(len(rows), size, d_model, device=self.t5.device) for size in (groups, MAX_NODES)
        )
        for indices, own in zip(passes, side_by_side(weigh, batches, self.t5.device), strict=True):
            features[indices], states[indices] = own
            if on_progress:
                on_progress(sum(rows[index].completes for index in indices))

        places: dict[Prompt, list[int]] = {}
        for index, row in enumerate(rows):
            places.setdefault(row.prompt, []).append(index)
        return {
            prompt: Evidence(features[own], prompt.trie.scores(self.t5, states[own]))
            for prompt, own in places.items()
            if prompt.trie
        }

    def generate(
        self,
        rows: Sequence[Row],
        max_lengths: Sequence[int],
        beams: int = 1,
        on_progress: Progress | None = None,
    ) -> list[Generation]:
        def write(indices: list[int]) -> list[Generation]:
            memory = self.read([rows[index] for index in indices], fold=True)[1]
            return generate(self.t5, memory, [max_lengths[index] for index in indices], beams, self._banned)

        outputs: dict[int, Generation] = {}
        # An answer's tokens take cache too.
        passes = list(self._passes(rows, _GENERATION_TOKENS, beams * max(max_lengths, default=0)))
        for indices, written in zip(passes, side_by_side(write, passes, self.t5.device), strict=True):
            outputs.update(zip(indices, written, strict=True))
            if on_progress:
                on_progress(len(indices))
        return [outputs[index] for index in range(len(rows))]

    def loss(
        self, context: CompiledContext | JointContext, rows: Sequence[list[int]], targets: Sequence[list[int]]
    ) -> Tensor:
        """Cross-entropy of generating `targets`, averaged within each row and then over rows.

        `rows` have their cues, and each of the context's tasks has an equal run of them.
        """
        embeddings, mask = self.embed(rows)
        hidden = torch.full((len(rows),), NO_BLOCK, device=self.t5.device)
        memory = context.read(self.t5, embeddings, mask, hidden, fold=False)[1]
        ids = pad([[*target, EOS] for target in targets], self.t5.device)
        return (self.t5.token_losses(memory, ids).sum(1) / (ids != PAD).sum(1)).mean()

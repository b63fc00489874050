"""The backbone and a translator at work, on token ids. Prediction and meta-training both run this code."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from prompttrans.fewshot.batching import BATCH_TOKENS, length_batches
from prompttrans.fewshot.context import NO_BLOCK, CompiledContext, JointContext
from prompttrans.fewshot.cue import INPUT_MARK, OUTPUT_MARK, Cue, classification_cue, generation_cue
from prompttrans.fewshot.layout import Demonstration, blocks_of, fit_budget, lay_out
from prompttrans.fewshot.readout import Evidence
from prompttrans.fewshot.spec import Example, Pattern, TaskSpec
from prompttrans.fewshot.translator import Translator
from prompttrans.fewshot.trie import MAX_NODES, LabelTrie, decode_tries
from prompttrans.t5.config import EOS, PAD, UNKNOWN
from prompttrans.t5.decoding import Generation, generate
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.tokenizer import Tokenizer, pad

EXAMPLE_TOKENS, OUTPUT_TOKENS = 128, 256  # of an example's input and output, in the context
DESCRIPTION_TOKENS = 128
_NAME_TOKENS = 16
_CHARACTERS_A_TOKEN = 16  # No piece is longer, so text past this many for each token is never tokenised.
_GENERATION_TOKENS = 4 * BATCH_TOKENS  # Each decoder step streams all its weights, so more rows share one.

Progress = Callable[[int], object]


@dataclass(frozen=True, eq=False)
class Prompt:
    """A task as the backbone sees it."""

    context: CompiledContext | JointContext
    cue: Cue
    blocks: list[Example]  # the examples in the context
    trie: LabelTrie | None  # None for generation

    def block_of(self, text: str) -> int:
        return next((index for index, block in enumerate(self.blocks) if block[0] == text), NO_BLOCK)


@dataclass(frozen=True)
class Row:
    prompt: Prompt
    ids: list[int]
    hidden: int = NO_BLOCK  # An example runs as a row with its own block hidden.
    completes: bool = True  # Of a long text's windows, only one counts as progress.

    def __len__(self) -> int:
        """The positions that its pass encodes."""
        context = self.prompt.context
        return (
            len(self.prompt.cue) + len(self.ids) + context.owners.shape[1] * isinstance(context, JointContext)
        )


class Engine:
    def __init__(self, t5: T5, tokenizer: Tokenizer, translator: Translator):
        self.t5, self.tokenizer, self.translator = t5, tokenizer, translator
        self._banned = torch.tensor(
            [*(tokenizer.control - {EOS}), UNKNOWN, *range(tokenizer.size, t5.config.vocab_size)],
            device=t5.device,
        )

    def tokenize(self, texts: Sequence[str], limit: int, exact: bool = False) -> list[list[int]]:
        """At most `limit` ids for each text. `exact` text may be copied to an output, so it is escaped."""
        rewrite = self.tokenizer.escape if exact else self.tokenizer.describe_symbols
        clipped = [rewrite(" ".join(text.split())[: limit * _CHARACTERS_A_TOKEN]) for text in texts]
        return [ids[:limit] for ids in self.tokenizer.encode(clipped)]

    def tokenize_outputs(self, outputs: Sequence[str], limit: int) -> list[list[int]]:
        """Unlike inputs, outputs keep their line breaks."""
        clipped = [self.tokenizer.escape(output[: limit * _CHARACTERS_A_TOKEN]) for output in outputs]
        return [ids[:limit] for ids in self.tokenizer.encode(clipped)]

    def pattern(self, spec: TaskSpec) -> Pattern:
        return spec.pattern or (
            self.translator.settings.generate_pattern if spec.mode == "generate" else "compiled"
        )

    def prompt_inputs(self, spec: TaskSpec) -> object:
        """Specs that agree on this have the same prompt."""
        blocks = blocks_of(spec, self.translator.settings.max_blocks)
        return blocks, spec.mode, spec.labels, spec.describe, self.pattern(spec)

    def prompt(self, spec: TaskSpec, max_blocks: int | None = None) -> Prompt:
        """Translate some of the examples, lay out the context and, if it is compiled, encode it."""
        translator, settings = self.translator, self.translator.settings
        generating, pattern = spec.mode == "generate", self.pattern(spec)
        layout = settings.generate_layout if generating else settings.classify_layout
        blocks = blocks_of(spec, max_blocks or settings.max_blocks)
        whole = shown = self._demonstrations(blocks, generating)
        if layout == "augment":
            shown = fit_budget(whole, settings.text_tokens, settings.min_input_tokens)
        prefix = lay_out(shown, settings.global_prompt, settings.translated_prompt, layout, pattern)

        steering = translator.generate if generating else translator.classify
        global_prompt = translator.joint_prompt if pattern == "joint" else steering.prompt
        translated = translator(self.t5, [demo.ids for demo in whole[: len(shown)]])
        prompts = torch.cat([global_prompt, translated.flatten(0, 1)])
        embeddings = translator.embed(self.t5, torch.tensor([prefix.ids], device=self.t5.device), prompts)
        context = (
            JointContext(embeddings, torch.tensor([prefix.owners], device=self.t5.device))
            if pattern == "joint"
            else CompiledContext.encode(
                self.t5, prefix, embeddings, steering.encoder_gate, steering.decoder_gate
            )
        )

        description, trie = self.tokenize([spec.describe], DESCRIPTION_TOKENS)[0], None
        if not generating:
            names = [self.tokenizer.describe_symbols(spoken(label)) for label in spec.labels]
            cue = classification_cue(self.tokenizer, names, description, settings.cue_tokens)
            trie = LabelTrie.build(self.tokenize(names, _NAME_TOKENS), self.t5.device)
        elif pattern == "compiled":
            cue = generation_cue(whole, description, settings.cue_tokens)
        else:
            input_mark, output_mark = self.tokenizer.encode([INPUT_MARK, OUTPUT_MARK])
            cue = Cue(description + input_mark, [*output_mark, EOS])
        return Prompt(context, cue, blocks[: len(shown)], trie)

    def anchor_texts(self, spec: TaskSpec) -> list[str]:
        """The texts whose evidence fits the readout: each example's, then each label's name."""
        return [text for text, _ in spec.examples] + [spoken(label) for label in spec.labels]

    def targets(self, spec: TaskSpec) -> Tensor:
        """[examples, classes], 1 where an example has that label."""
        columns = {label: column for column, label in enumerate(spec.labels)}
        targets = torch.zeros(len(spec.examples), len(columns))
        for row, (_, cell) in enumerate(spec.examples):
            targets[row, [columns[label] for label in spec.labels_in(cell)]] = 1
        return targets.to(self.t5.device)

    def _demonstrations(self, examples: Sequence[Example], generating: bool) -> list[Demonstration]:
        input_mark, output_mark = self.tokenizer.encode([INPUT_MARK, OUTPUT_MARK])
        inputs = self.tokenize([text for text, _ in examples], EXAMPLE_TOKENS, exact=generating)
        if generating:
            outputs = self.tokenize_outputs([output for _, output in examples], OUTPUT_TOKENS)
            return [
                Demonstration(input_mark + x, output_mark + y) for x, y in zip(inputs, outputs, strict=True)
            ]
        # Every row attends to the labels' tokens, so here the mark stays with the input.
        names = self.tokenize([spoken(label) for _, label in examples], _NAME_TOKENS)
        return [Demonstration(input_mark + x + output_mark, y) for x, y in zip(inputs, names, strict=True)]

    def _passes(self, rows: Sequence[Row], budget: int, extra: int = 0) -> Iterator[list[int]]:
        for kind in (CompiledContext, JointContext):
            members = [index for index, row in enumerate(rows) if isinstance(row.prompt.context, kind)]
            for batch in length_batches([len(rows[index]) + extra for index in members], budget):
                yield [members[index] for index in batch]

    def _read(self, rows: Sequence[Row], fold: bool) -> tuple[Tensor, Tensor, Memory]:
        """One encoder pass over rows of any tasks with one pattern: states, their mask, and memory."""
        ids = pad([row.prompt.cue.before + row.ids + row.prompt.cue.after for row in rows], self.t5.device)
        context = rows[0].prompt.context
        if any(row.prompt.context is not context for row in rows):
            context = context.merge([row.prompt.context for row in rows])  # type: ignore[misc]
        embeddings = self.translator.embed(self.t5, ids, self.translator.cue_prompt)
        hidden = torch.tensor([row.hidden for row in rows], device=self.t5.device)
        states, memory = context.read(self.t5, embeddings, ids != PAD, hidden, fold)
        return states, ids != PAD, memory

    def evidence(self, rows: Sequence[Row], on_progress: Progress | None = None) -> dict[Prompt, Evidence]:
        """For each classification task among `rows`, the evidence of its rows, in their order."""
        features, node_states, order = [], [], []
        for indices in self._passes(rows, BATCH_TOKENS):
            batch = [rows[index] for index in indices]
            states, mask, memory = self._read(batch, fold=True)
            decoded = decode_tries(self.t5, [row.prompt.trie for row in batch if row.prompt.trie], memory)
            is_text = pad(
                [
                    [0] * len(row.prompt.cue.before) + [1] * len(row.ids) + [0] * len(row.prompt.cue.after)
                    for row in batch
                ],
                self.t5.device,
            )
            means = (
                F.normalize(torch.stack([is_text, mask.long() - is_text], 1).float(), p=1, dim=-1) @ states
            )
            features.append(
                torch.cat([means, self.translator.pooler(states, mask)[:, None], decoded[:, :1]], 1)
            )
            node_states.append(F.pad(decoded, (0, 0, 0, MAX_NODES - decoded.shape[1])))
            order += indices
            if on_progress:
                on_progress(sum(row.completes for row in batch))

        places: dict[Prompt, list[int]] = {}
        for place in sorted(range(len(order)), key=order.__getitem__):
            places.setdefault(rows[order[place]].prompt, []).append(place)
        if not places:
            return {}
        all_features, all_states = torch.cat(features), torch.cat(node_states)
        return {
            prompt: Evidence(all_features[own], prompt.trie.scores(self.t5, all_states[own]))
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
        outputs: dict[int, Generation] = {}
        # An answer's tokens take as much cache as the row's own.
        for indices in self._passes(rows, _GENERATION_TOKENS, beams * max(max_lengths, default=0)):
            memory = self._read([rows[index] for index in indices], fold=False)[2]
            limits = [max_lengths[index] for index in indices]
            outputs.update(
                zip(indices, generate(self.t5, memory, limits, beams, banned=self._banned), strict=True)
            )
            if on_progress:
                on_progress(len(indices))
        return [outputs[index] for index in range(len(rows))]

    def loss(self, rows: Sequence[Row], targets: Sequence[list[int]]) -> Tensor:
        """Cross-entropy of generating `targets`, averaged within each row and then over rows."""
        losses = []
        for indices in self._passes(rows, _GENERATION_TOKENS):
            ids = pad([[*targets[index], EOS] for index in indices], self.t5.device)
            memory = self._read([rows[index] for index in indices], fold=False)[2]
            losses.append(self.t5.token_losses(memory, ids).sum(1) / (ids != PAD).sum(1))
        return torch.cat(losses).mean()


def spoken(label: str) -> str:
    """
    >>> spoken("not_spam")
    'not spam'
    """
    return label.replace("_", " ")

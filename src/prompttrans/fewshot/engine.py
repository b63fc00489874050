"""The backbone and a translator at work, on token ids. Prediction and meta-training both run this code."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import torch
import torch.nn.functional as F
from torch import Tensor

from prompttrans.fewshot.batching import BATCH_TOKENS, length_batches
from prompttrans.fewshot.context import NO_BLOCK, CompiledContext, JointContext
from prompttrans.fewshot.cue import INPUT_MARK, OUTPUT_MARK, Cue, classification_cue, generation_cue
from prompttrans.fewshot.late import LateContext, LowerCue, read_lower, read_upper
from prompttrans.fewshot.layout import Demonstration, blocks_of, fit_budget, lay_out
from prompttrans.fewshot.naming import are_nameless, choose_words
from prompttrans.fewshot.readout import Evidence
from prompttrans.fewshot.spec import Example, Pattern, TaskSpec
from prompttrans.fewshot.translator import Translator
from prompttrans.fewshot.trie import MAX_NODES, LabelTrie, decode_tries
from prompttrans.t5.config import EOS, PAD, UNKNOWN
from prompttrans.t5.decoding import Generation, generate
from prompttrans.t5.model import T5, Memory
from prompttrans.t5.tokenizer import CHARACTERS_A_TOKEN, Tokenizer, pad

EXAMPLE_TOKENS, OUTPUT_TOKENS = 128, 256  # of an example's input and output, in the context
DESCRIPTION_TOKENS = 128
_NAME_TOKENS = 16
_GENERATION_TOKENS = 4 * BATCH_TOKENS  # Each decoder step streams all its weights, so more rows share one.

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
        late = translator.settings.late
        self._top_layers = late.layers if late else 0
        self._banned = torch.tensor(
            [*(tokenizer.control - {EOS}), UNKNOWN, *range(tokenizer.size, t5.config.vocab_size)],
            device=t5.device,
        )

    def tokenize(self, texts: Sequence[str], limit: int, exact: bool = False) -> list[list[int]]:
        """At most `limit` ids for each text. `exact` text may be copied to an output, so it is escaped."""
        rewrite = self.tokenizer.escape if exact else self.tokenizer.describe_symbols
        clipped = [rewrite(" ".join(text.split())[: limit * CHARACTERS_A_TOKEN]) for text in texts]
        return [ids[:limit] for ids in self.tokenizer.encode(clipped)]

    def tokenize_outputs(self, outputs: Sequence[str], limit: int) -> list[list[int]]:
        """Unlike inputs, outputs keep their line breaks."""
        clipped = [self.tokenizer.escape(output[: limit * CHARACTERS_A_TOKEN]) for output in outputs]
        return [ids[:limit] for ids in self.tokenizer.encode(clipped)]

    def pattern(self, spec: TaskSpec) -> Pattern:
        return spec.pattern or (
            self.translator.settings.generate_pattern if spec.mode == "generate" else "compiled"
        )

    def max_blocks(self, spec: TaskSpec) -> int:
        """How many of the examples the prompt can take."""
        settings = self.translator.settings
        if not (settings.late and self._is_late(spec)):
            return settings.max_blocks
        listed = self._needs_names(spec) or self._classification_cue(spec, self._own_names(spec)).names
        return settings.late.examples if settings.translated_prompt and listed else 0

    def _is_late(self, spec: TaskSpec) -> bool:
        return self._top_layers > 0 and spec.mode != "generate" and self.pattern(spec) == "compiled"

    def prompt_inputs(self, spec: TaskSpec) -> object:
        """Specs that agree on this have the same prompt."""
        return (
            blocks_of(spec, self.max_blocks(spec)),
            spec.mode,
            spec.labels,
            spec.describe,
            self.pattern(spec),
        )

    def prompt(self, spec: TaskSpec, max_blocks: int | None = None, known: Known | None = None) -> Prompt:
        """Translate some of the examples, and encode whatever does not depend on the row."""
        blocks = blocks_of(spec, self.max_blocks(spec))[:max_blocks]
        if not self._is_late(spec):
            return self._context_prompt(spec, blocks)
        names = (
            self._find_names(spec, blocks) if blocks and self._needs_names(spec) else self._own_names(spec)
        )
        return self._late_prompt(spec, names, blocks, known or {})

    def _late_prompt(self, spec: TaskSpec, names: list[str], blocks: list[Example], known: Known) -> Prompt:
        translator, cue = self.translator, self._classification_cue(spec, names)
        assert translator.classes
        embeddings = self._embed([cue.before + cue.after])[0]
        lower = LowerCue.encode(self.t5, embeddings, len(cue.before), self._top_layers)
        bare = Prompt(LateContext.without_examples(lower), cue, blocks, names, self._trie(names))
        if not (blocks and cue.names):
            return bare
        examples = self.lower_states(self.rows(bare, [text for text, _ in blocks], known))
        return replace(
            bare, context=translator.classes(lower, cue.names, examples, self.targets(spec, blocks))
        )

    def _needs_names(self, spec: TaskSpec) -> bool:
        # Meta-training keeps such labels, because they are what teaches the class prompts.
        room = min(self.translator.settings.cue_tokens // 2, len(self.tokenizer.words))
        names = self._own_names(spec)
        return not self.translator.training and len(names) <= room and are_nameless(names)

    def _find_names(self, spec: TaskSpec, blocks: list[Example]) -> list[str]:
        """Ask the model what each example is about, with no labels to choose from."""
        asking, words = self._late_prompt(spec, [""] * len(spec.labels), [], {}), self.tokenizer.words
        decoded = self.look(self.rows(asking, [text for text, _ in blocks]))[1][:, 0]
        scores = self.t5.logits(decoded, torch.tensor(words, device=self.t5.device)).log_softmax(-1)
        return [self.tokenizer.decode([words[i]]) for i in choose_words(scores, self.targets(spec, blocks))]

    def _context_prompt(self, spec: TaskSpec, blocks: list[Example]) -> Prompt:
        translator, settings = self.translator, self.translator.settings
        generating, pattern = spec.mode == "generate", self.pattern(spec)
        layout = settings.generate_layout if generating else settings.classify_layout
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

        blocks, names = blocks[: len(shown)], self._own_names(spec)
        if generating:
            return Prompt(context, self._generation_cue(spec, whole), blocks, names, None)
        return Prompt(context, self._classification_cue(spec, names), blocks, names, self._trie(names))

    def _own_names(self, spec: TaskSpec) -> list[str]:
        return [self.tokenizer.describe_symbols(spoken(label)) for label in spec.labels]

    def _classification_cue(self, spec: TaskSpec, names: list[str]) -> Cue:
        description = self.tokenize([spec.describe], DESCRIPTION_TOKENS)[0]
        return classification_cue(self.tokenizer, names, description, self.translator.settings.cue_tokens)

    def _generation_cue(self, spec: TaskSpec, demos: Sequence[Demonstration]) -> Cue:
        description = self.tokenize([spec.describe], DESCRIPTION_TOKENS)[0]
        if self.pattern(spec) == "compiled":
            return generation_cue(demos, description, self.translator.settings.cue_tokens)
        input_mark, output_mark = self.tokenizer.encode([INPUT_MARK, OUTPUT_MARK])
        return Cue(description + input_mark, [*output_mark, EOS])

    def _trie(self, names: list[str]) -> LabelTrie:
        return LabelTrie.build(self.tokenize(names, _NAME_TOKENS), self.t5.device)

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
        for kind in (LateContext, CompiledContext, JointContext):
            members = [index for index, row in enumerate(rows) if isinstance(row.prompt.context, kind)]
            for batch in length_batches([len(rows[index]) + extra for index in members], budget):
                yield [members[index] for index in batch]

    def _embed(self, texts: Sequence[list[int]]) -> tuple[Tensor, Tensor]:
        ids = pad(texts, self.t5.device)
        return self.translator.embed(self.t5, ids, self.translator.cue_prompt), ids != PAD

    def _read(self, rows: Sequence[Row], fold: bool) -> tuple[Tensor, Memory]:
        """One encoder pass over rows of any tasks with one pattern: their states, and memory."""
        context = rows[0].prompt.context
        if isinstance(context, LateContext):
            contexts = [row.late for row in rows]
            return read_upper(self.t5, contexts, [row.hidden for row in rows], self.lower_states(rows))
        if any(row.prompt.context is not context for row in rows):
            context = context.merge([row.prompt.context for row in rows])  # type: ignore[misc]
        embeddings, mask = self._embed(
            [row.prompt.cue.before + row.ids + row.prompt.cue.after for row in rows]
        )
        hidden = torch.tensor([row.hidden for row in rows], device=self.t5.device)
        return context.read(self.t5, embeddings, mask, hidden, fold)

    @torch.no_grad()
    def lower_states(self, rows: Sequence[Row]) -> list[Tensor]:
        """Each row's text and end mark, as they leave the layers in which the cue does not read them."""
        states = {index: row.lower.float() for index, row in enumerate(rows) if row.lower is not None}
        new = [index for index in range(len(rows)) if index not in states]
        texts = [rows[index].ids + rows[index].prompt.cue.after for index in new]
        for batch in length_batches(list(map(len, texts))):
            cues = [rows[new[place]].late.cue for place in batch]
            read = read_lower(self.t5, cues, *self._embed([texts[place] for place in batch]))
            states |= {new[place]: own[: len(texts[place])] for place, own in zip(batch, read, strict=True)}
        return [states[index] for index in range(len(rows))]

    def look(self, rows: Sequence[Row]) -> tuple[Tensor, Tensor]:
        """One pass over rows to classify: the encoder's states, and the decoder's at each trie node."""
        states, memory = self._read(rows, fold=True)
        decoded = decode_tries(self.t5, [row.prompt.trie for row in rows if row.prompt.trie], memory)
        return states, F.pad(decoded, (0, 0, 0, MAX_NODES - decoded.shape[1]))

    def features(self, rows: Sequence[Row], states: Tensor, decoded: Tensor) -> Tensor:
        """What `look` found, as [rows, groups, d_model]."""
        bounds = [(len(row.prompt.cue.before), len(row.ids), len(row.prompt.cue.after)) for row in rows]
        start, stop, end = torch.tensor(bounds, device=self.t5.device).cumsum(1).split(1, 1)
        positions = self.t5.positions(states.shape[1])
        mask, is_text = positions < end, (start <= positions) & (positions < stop)
        means = F.normalize(torch.stack([is_text, mask & ~is_text], 1).float(), p=1, dim=-1) @ states
        return torch.cat([means, self.translator.pooler(states, mask)[:, None], decoded[:, :1]], 1)

    def evidence(self, rows: Sequence[Row], on_progress: Progress | None = None) -> dict[Prompt, Evidence]:
        """For each classification task among `rows`, the evidence of its rows, in their order."""
        features, node_states, order = [], [], []
        for indices in self._passes(rows, BATCH_TOKENS):
            batch = [rows[index] for index in indices]
            states, decoded = self.look(batch)
            features.append(self.features(batch, states, decoded))
            node_states.append(decoded)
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
            memory = self._read([rows[index] for index in indices], fold=False)[1]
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
            memory = self._read([rows[index] for index in indices], fold=False)[1]
            losses.append(self.t5.token_losses(memory, ids).sum(1) / (ids != PAD).sum(1))
        return torch.cat(losses).mean()


def spoken(label: str) -> str:
    """
    >>> spoken("not_spam")
    'not spam'
    """
    return label.replace("_", " ")

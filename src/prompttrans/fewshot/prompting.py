"""From a task to its prompt: whatever the backbone can work out before it sees a row."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from prompttrans.fewshot.context import CompiledContext, JointContext, Prefixes
from prompttrans.fewshot.cue import INPUT_MARK, OUTPUT_MARK, Cue, classification_cue, generation_cue
from prompttrans.fewshot.engine import EXAMPLE_TOKENS, OUTPUT_TOKENS, Engine, Known, Prompt
from prompttrans.fewshot.labels import spoken
from prompttrans.fewshot.late import LateContext, LowerCue
from prompttrans.fewshot.layout import Demonstration, blocks_of, fit_budget, lay_out
from prompttrans.fewshot.naming import are_nameless, choose_words
from prompttrans.fewshot.spec import Example, Pattern, TaskSpec
from prompttrans.fewshot.trie import LabelTrie
from prompttrans.t5.config import EOS

DESCRIPTION_TOKENS = 128
_NAME_TOKENS = 16


def build_prompt(
    engine: Engine, spec: TaskSpec, most: int | None = None, known: Known | None = None
) -> Prompt:
    """Translate some of the examples, and encode whatever does not depend on the row."""
    blocks = blocks_of(spec, max_blocks(engine, spec))[:most]
    if not _is_late(engine, spec):
        return _context_prompt(engine, spec, blocks)
    names = (
        _find_names(engine, spec, blocks)
        if blocks and _needs_names(engine, spec)
        else _own_names(engine, spec)
    )
    return _late_prompt(engine, spec, names, blocks, known or {})


def max_blocks(engine: Engine, spec: TaskSpec) -> int:
    """How many of the examples the prompt can take."""
    settings = engine.translator.settings
    if not (settings.late and _is_late(engine, spec)):
        return settings.max_blocks
    listed = _needs_names(engine, spec) or _classification_cue(engine, spec, _own_names(engine, spec)).names
    return settings.late.examples if settings.translated_prompt and listed else 0


def prompt_inputs(engine: Engine, spec: TaskSpec) -> object:
    """Specs that agree on this have the same prompt."""
    return (
        blocks_of(spec, max_blocks(engine, spec)),
        spec.mode,
        spec.labels,
        spec.describe,
        _pattern(engine, spec),
    )


def _pattern(engine: Engine, spec: TaskSpec) -> Pattern:
    return spec.pattern or (
        engine.translator.settings.generate_pattern if spec.mode == "generate" else "compiled"
    )


def _is_late(engine: Engine, spec: TaskSpec) -> bool:
    return (
        bool(engine.translator.settings.late)
        and spec.mode != "generate"
        and _pattern(engine, spec) == "compiled"
    )


def _late_prompt(
    engine: Engine, spec: TaskSpec, names: list[str], blocks: list[Example], known: Known
) -> Prompt:
    translator, cue = engine.translator, _classification_cue(engine, spec, names)
    assert translator.classes and translator.settings.late
    embeddings = engine.embed([cue.before + cue.after])[0]
    lower = LowerCue.encode(engine.t5, embeddings, len(cue.before), translator.settings.late.layers)
    bare = Prompt(LateContext.without_examples(lower), cue, blocks, names, _trie(engine, names))
    if not (blocks and cue.names):
        return bare
    examples = engine.lower_states(engine.rows(bare, [text for text, _ in blocks], known))
    return replace(bare, context=translator.classes(lower, cue.names, examples, engine.targets(spec, blocks)))


def _needs_names(engine: Engine, spec: TaskSpec) -> bool:
    # Meta-training keeps such labels, because they are what teaches the class prompts.
    room = min(engine.translator.settings.cue_tokens // 2, len(engine.tokenizer.words))
    names = _own_names(engine, spec)
    return not engine.translator.training and len(names) <= room and are_nameless(names)


def _find_names(engine: Engine, spec: TaskSpec, blocks: list[Example]) -> list[str]:
    """Ask the model what each example is about, with no labels to choose from."""
    asking, words = _late_prompt(engine, spec, [""] * len(spec.labels), [], {}), engine.tokenizer.words
    decoded = engine.look(engine.rows(asking, [text for text, _ in blocks]))[1][:, 0]
    scores = engine.t5.logits(decoded, torch.tensor(words, device=engine.t5.device)).log_softmax(-1)
    return [engine.tokenizer.decode([words[i]]) for i in choose_words(scores, engine.targets(spec, blocks))]


def generation_context(
    engine: Engine, specs: Sequence[TaskSpec]
) -> tuple[CompiledContext | JointContext, list[Cue]]:
    """One context for several tasks of one pattern, which meta-training reads in one pass, and their cues."""
    demos = [_demonstrations(engine, blocks_of(spec, max_blocks(engine, spec)), True) for spec in specs]
    cues = [_generation_cue(engine, spec, own) for spec, own in zip(specs, demos, strict=True)]
    return _encode_context(engine, demos, _pattern(engine, specs[0]), generating=True)[0], cues


def _context_prompt(engine: Engine, spec: TaskSpec, blocks: list[Example]) -> Prompt:
    generating = spec.mode == "generate"
    demos = _demonstrations(engine, blocks, generating)
    context, [shown] = _encode_context(engine, [demos], _pattern(engine, spec), generating)
    blocks, names = blocks[:shown], _own_names(engine, spec)
    if generating:
        return Prompt(context, _generation_cue(engine, spec, demos), blocks, names, None)
    return Prompt(context, _classification_cue(engine, spec, names), blocks, names, _trie(engine, names))


def _encode_context(
    engine: Engine, tasks: Sequence[list[Demonstration]], pattern: Pattern, generating: bool
) -> tuple[CompiledContext | JointContext, list[int]]:
    """The context, and how many of each task's examples found room in it."""
    t5, translator, settings = engine.t5, engine.translator, engine.translator.settings
    layout = settings.generate_layout if generating else settings.classify_layout
    deep = translator.deep if generating and pattern == "compiled" else None
    laid_out, counts = [], []
    whole: list[Demonstration] = []
    for demos in tasks:
        shown = (
            fit_budget(demos, settings.text_tokens, settings.min_input_tokens)
            if layout == "augment"
            else demos
        )
        lengths = settings.global_prompt, settings.translated_prompt
        laid_out.append(lay_out(shown, *lengths, layout, "deep" if deep else pattern, first=len(whole)))
        whole += demos[: len(shown)]
        counts.append(len(shown))

    steering = translator.generate if generating else translator.classify
    global_prompt = translator.joint_prompt if pattern == "joint" else steering.prompt
    prompts = torch.cat([global_prompt, translator(t5, [demo.ids for demo in whole]).flatten(0, 1)])
    prefixes = Prefixes.of(laid_out, t5.device)
    embeddings = translator.embed(t5, prefixes.ids, prompts)
    if pattern == "joint":
        return JointContext(embeddings, prefixes.owners), counts
    gates = steering.encoder_gate, steering.decoder_gate
    return CompiledContext.encode(t5, prefixes, embeddings, *gates, deep), counts


def _own_names(engine: Engine, spec: TaskSpec) -> list[str]:
    return [engine.tokenizer.describe_symbols(spoken(label)) for label in spec.labels]


def _classification_cue(engine: Engine, spec: TaskSpec, names: list[str]) -> Cue:
    description = engine.tokenize([spec.describe], DESCRIPTION_TOKENS)[0]
    return classification_cue(engine.tokenizer, names, description, engine.translator.settings.cue_tokens)


def _generation_cue(engine: Engine, spec: TaskSpec, demos: Sequence[Demonstration]) -> Cue:
    description = engine.tokenize([spec.describe], DESCRIPTION_TOKENS)[0]
    if _pattern(engine, spec) == "compiled":
        settings = engine.translator.settings
        return generation_cue(() if settings.deep else demos, description, settings.cue_tokens)
    input_mark, output_mark = engine.tokenizer.encode([INPUT_MARK, OUTPUT_MARK])
    return Cue(description + input_mark, [*output_mark, EOS])


def _trie(engine: Engine, names: list[str]) -> LabelTrie:
    return LabelTrie.build(engine.tokenize(names, _NAME_TOKENS), engine.t5.device)


def _demonstrations(engine: Engine, examples: Sequence[Example], generating: bool) -> list[Demonstration]:
    input_mark, output_mark = engine.tokenizer.encode([INPUT_MARK, OUTPUT_MARK])
    inputs = engine.tokenize([text for text, _ in examples], EXAMPLE_TOKENS, exact=generating)
    if generating:
        outputs = engine.tokenize_outputs([output for _, output in examples], OUTPUT_TOKENS)
        return [Demonstration(input_mark + x, output_mark + y) for x, y in zip(inputs, outputs, strict=True)]
    # Every row attends to the labels' tokens, so here the mark stays with the input.
    names = engine.tokenize([spoken(label) for _, label in examples], _NAME_TOKENS)
    return [Demonstration(input_mark + x + output_mark, y) for x, y in zip(inputs, names, strict=True)]

"""Generation tasks: the backbone writes each answer."""

import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from prompttrans.fewshot.engine import OUTPUT_TOKENS, Engine, Progress, Prompt, Row
from prompttrans.fewshot.frame import Frame
from prompttrans.fewshot.passage import Passage
from prompttrans.fewshot.prediction import Prediction, join_notes
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.t5.config import EOS
from prompttrans.t5.tokenizer import unescape

logger = logging.getLogger(__name__)

MIN_OUTPUT_TOKENS = 64


@dataclass(frozen=True, eq=False)
class Generator:
    prompt: Prompt
    frame: Frame
    max_length: int  # twice the longest example's output, or the minimum

    @classmethod
    def compile(cls, engine: Engine, spec: TaskSpec) -> Self:
        prompt, frame = framed_prompt(engine, spec)
        if len(prompt.blocks) < len(spec.examples):
            logger.info(
                "Generation has room for %d of the %d examples.", len(prompt.blocks), len(spec.examples)
            )
        outputs = engine.tokenize_outputs([output for _, output in spec.examples], OUTPUT_TOKENS + 1)
        if cut := sum(len(output) > OUTPUT_TOKENS for output in outputs):
            logger.warning("%d of the examples' outputs are shown only up to %d tokens.", cut, OUTPUT_TOKENS)
        return cls(prompt, frame, max(MIN_OUTPUT_TOKENS, 2 * min(OUTPUT_TOKENS, max(map(len, outputs)))))


def framed_prompt(engine: Engine, spec: TaskSpec) -> tuple[Prompt, Frame]:
    inner, frame = unframed(engine, spec)
    return build_prompt(engine, inner), frame


def unframed(engine: Engine, spec: TaskSpec) -> tuple[TaskSpec, Frame]:
    frame = Frame.find([output for _, output in spec.examples], engine.tokenizer.spells)
    inner = tuple((text, frame.strip(output)) for text, output in spec.examples)
    return spec.model_copy(update={"examples": inner}), frame


def write_answers(
    engine: Engine, requests: Sequence[tuple[Generator, Passage]], beams: int, on_progress: Progress | None
) -> list[Prediction]:
    """Rows of any generators, in shared passes. Confidence is the probability of the whole answer."""
    rows = [Row(generator.prompt, passage.windows[0]) for generator, passage in requests]
    outputs = engine.generate(rows, [generator.max_length for generator, _ in requests], beams, on_progress)
    predictions = []
    for (generator, passage), output in zip(requests, outputs, strict=True):
        answer = unescape(engine.tokenizer.decode(output.ids).strip())
        cut = f"cut: the answer stops at {len(output.ids)} tokens" * (output.ids[-1] != EOS)
        note = join_notes(passage.note, cut, "unsure: the model gave no answer" * (not answer))
        predictions.append(Prediction(generator.frame.wrap(answer), math.exp(output.log_probability), note))
    return predictions

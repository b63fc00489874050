"""Text in, text out: one checkpoint of any architecture, or an ensemble of them."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

import torch
from pydantic import BaseModel, Field, NonNegativeFloat, PositiveInt, ValidationError

from prompttrans.errors import InputError
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import EOS
from prompttrans.t5.decoding import Generation, search, start_writing
from prompttrans.t5.projection import Precision
from prompttrans.t5.tokenizer import CHARACTERS_A_TOKEN, Tokenizer, unescape
from prompttrans.t5.workers import pass_budget, side_by_side, worker_count

DECODING_FILE = "decoding.json"
_BATCH_TOKENS = 8192  # of cached keys: the padded inputs, and every beam's longest output
_LEAST_ROWS = 16  # that repay streaming the decoder's weights once more


class Decoding(BaseModel, frozen=True, extra="forbid"):
    input_tokens: int = Field(default=512, ge=2)
    output_tokens: PositiveInt = 128
    beams: PositiveInt = 1
    alpha: NonNegativeFloat = 0.6  # of the length penalty


def stored_decoding(model: str | Path, **changes: int | None) -> Decoding:
    """The settings that a model was trained with, if it was trained here, and then any `changes`."""
    path = Path(model) / DECODING_FILE
    try:
        stored = Decoding.model_validate_json(path.read_bytes()) if path.is_file() else Decoding()
    except ValidationError as error:
        raise InputError(f"{path} is damaged. Delete it to decode with the defaults.") from error
    return stored.model_copy(update={name: value for name, value in changes.items() if value is not None})


def encode_texts(tokenizer: Tokenizer, texts: Sequence[str], limit: int, escaped: bool) -> list[list[int]]:
    """At most `limit` ids for each text, the last of them EOS."""
    if escaped:
        texts = [tokenizer.escape(text[: limit * CHARACTERS_A_TOKEN]) for text in texts]
    return [[*ids[: limit - 1], EOS] for ids in tokenizer.encode(texts)]


class TextModel:
    def __init__(self, names: Sequence[str | Path], precision: str = "auto", device: str = "auto"):
        chosen = Precision.choose(precision, device)
        checkpoints = [Checkpoint(name, single_stack=True) for name in names]
        tokenizers = [Tokenizer(checkpoint.folder) for checkpoint in checkpoints]
        readings = {
            (tokenizer.fingerprint, checkpoint.config.vocab_size, checkpoint.config.escaped)
            for tokenizer, checkpoint in zip(tokenizers, checkpoints, strict=True)
        }
        if len(readings) > 1:
            raise InputError(
                f"{', '.join(map(str, names))} differ in vocabulary. An ensemble must share one."
            )
        self.tokenizer, self.escaped = tokenizers[0], checkpoints[0].config.escaped
        self.models = [checkpoint.load(chosen) for checkpoint in checkpoints]
        # The embedding is padded with rows that stand for nothing.
        self._banned = torch.arange(
            self.tokenizer.size, self.models[0].config.vocab_size, device=chosen.device
        )

    @torch.inference_mode()
    def generate(
        self,
        texts: Sequence[str],
        decoding: Decoding = Decoding(),  # noqa: B008
        on_progress: Callable[[int], object] | None = None,
    ) -> list[str]:
        texts = [" ".join(text.split()) for text in texts]  # As in training, where no line break is escaped.
        inputs = encode_texts(self.tokenizer, texts, decoding.input_tokens, self.escaped)

        def write(batch: list[int]) -> list[Generation]:
            writer = start_writing(self.models, [inputs[index] for index in batch], decoding.beams)
            return search(writer, decoding.output_tokens, decoding.beams, self._banned, decoding.alpha)

        outputs, device = [""] * len(texts), self.models[0].device
        batches = list(_batches([len(ids) for ids in inputs], decoding, device))
        for batch, found in zip(batches, side_by_side(write, batches, device), strict=True):
            for index, generation in zip(batch, found, strict=True):
                text = self.tokenizer.decode(generation.ids)
                outputs[index] = unescape(text) if self.escaped else text
            if on_progress:
                on_progress(len(batch))
        return outputs


def _batches(lengths: Sequence[int], decoding: Decoding, device: torch.device) -> Iterator[list[int]]:
    order, start = sorted(range(len(lengths)), key=lambda index: -lengths[index]), 0
    budget, workers = pass_budget(_BATCH_TOKENS, device), worker_count(device)
    while start < len(order):
        room = budget // (lengths[order[start]] + decoding.beams * decoding.output_tokens)
        rows = max(1, min(room, max(_LEAST_ROWS, -(-len(order) // workers))))
        yield order[start : start + rows]
        start += rows

"""Any model that `transformers` loads, prompted with the examples as text."""

from collections.abc import Sequence
from copy import deepcopy
from typing import Any

import torch
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    GenerationConfig,
)

from prompttrans.data.episodes import Pair
from prompttrans.errors import InputError
from prompttrans.experiments.paper.recipe import Lengths
from prompttrans.experiments.paper.text_format import TextFormat
from prompttrans.t5.projection import Precision


class HubModel:
    def __init__(self, name: str, lengths: Lengths, precision: Precision, spread: bool):
        # On a CPU, the plain bfloat16 products of `transformers` are no faster for a short query.
        dtype = precision.dtype if precision.device.type == "cuda" else torch.float32
        try:
            self.causal = not AutoConfig.from_pretrained(name).is_encoder_decoder
            loader = AutoModelForCausalLM if self.causal else AutoModelForSeq2SeqLM
            self.model: Any = loader.from_pretrained(
                name, dtype=dtype, device_map="auto" if spread else precision.device
            )
            self.tokenizer: Any = AutoTokenizer.from_pretrained(name, split_special_tokens=True)
        except (OSError, ValueError) as error:
            raise InputError(f"transformers cannot load {name}: {error}") from error
        self.format = TextFormat(self._encode, lengths)
        self.special = set(self.tokenizer.all_special_ids) - {self.tokenizer.unk_token_id}
        self.frame: list[int] = self.tokenizer("").input_ids  # OPT starts with a token, and T5 ends with one.
        pieces = self.tokenizer.batch_decode([[token] for token in range(len(self.tokenizer))])
        end, start = self.tokenizer.eos_token_id, self.model.generation_config.decoder_start_token_id
        # Replaced whole, so that none of the publisher's sampling or penalties remain.
        self.model.generation_config = GenerationConfig(
            max_new_tokens=lengths.output,
            eos_token_id=[end, *(token for token, piece in enumerate(pieces) if "\n" in piece)],
            pad_token_id=end,
            decoder_start_token_id=start,
        )

    def _encode(self, texts: Sequence[str]) -> list[list[int]]:
        """SentencePiece vocabularies match control tokens as ordinary pieces, so those are dropped."""
        texts = [text if self.causal else " ".join(text.split()) for text in texts]  # T5 has no line break.
        encoded = self.tokenizer(texts, add_special_tokens=False, verbose=False).input_ids
        return [[token for token in ids if token not in self.special] for ids in encoded]

    @torch.no_grad()
    def answer(self, support: Sequence[Pair], texts: Sequence[str], budget: int) -> list[str]:
        queries = self.format.queries(texts)
        if not self.causal:
            context = self.format.context(support, budget)
            return [self._write(context + query + self.frame, skip=1) for query in queries]
        if positions := getattr(self.model.config, "max_position_embeddings", None):
            room = positions - len(self.frame) - max(map(len, queries)) - self.format.lengths.output
            if room <= self.format.lengths.output:
                raise InputError(f"The model has only {positions} positions. Lower the recipe's lengths.")
            budget = min(budget, room)
        context = self.frame + self.format.context(support, budget)
        cache = self.model.base_model(self._tensor(context), use_cache=True).cache
        return [
            self._write(context + query, len(context + query), cache=deepcopy(cache)) for query in queries
        ]

    def _tensor(self, ids: list[int]) -> torch.Tensor:
        return torch.tensor([ids], device=self.model.device)

    def _write(self, ids: list[int], skip: int, **state: object) -> str:
        inputs = self._tensor(ids)
        output = self.model.generate(inputs, attention_mask=torch.ones_like(inputs), **state)[0, skip:]
        return self.tokenizer.decode(output, skip_special_tokens=True).partition("\n")[0].strip()

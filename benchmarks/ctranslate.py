"""CTranslate2 in int8, at the fastest of its settings."""

import tempfile
from functools import cache, partial
from itertools import product

import ctranslate2
import torch
from timing import rates
from transformers import AutoTokenizer

from prompttrans.t5.checkpoint import Checkpoint


@cache
def _translators(backbone):
    """All cores on one batch, and a batch for each core."""
    source, cores = str(Checkpoint(backbone).folder), torch.get_num_threads()
    with tempfile.TemporaryDirectory() as folder:
        ctranslate2.converters.TransformersConverter(source).convert(folder, quantization="int8", force=True)
        load = partial(ctranslate2.Translator, folder, compute_type="int8")
        loaded = {
            workers: load(inter_threads=workers, intra_threads=cores // workers) for workers in {1, cores}
        }
    return AutoTokenizer.from_pretrained(source, model_max_length=10**6), loaded


def fastest(backbone, trial_rows, batches, steps, examples=()):
    """A function from rows to at most `steps` greedy tokens each, with the examples before each row."""
    tokenizer, translators = _translators(backbone)
    context = "".join(f"{text} {output} " for text, output in examples)  # the shortest prompt there is

    def predict(rows, workers, batch):
        inputs = [[*tokenizer.tokenize(context + row), "</s>"] for row in rows]
        options = {"beam_size": 1, "max_decoding_length": steps, "max_input_length": 0}
        results = translators[workers].translate_batch(inputs, max_batch_size=batch, **options)
        return [tokenizer.convert_tokens_to_string(result.hypotheses[0]) for result in results]

    choices = [
        partial(predict, workers=workers, batch=batch) for workers, batch in product(translators, batches)
    ]
    found = rates({choice: (choice, trial_rows) for choice in choices}, rounds=1)
    return max(found, key=found.get)

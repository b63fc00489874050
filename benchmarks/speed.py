"""Rows a second beside CTranslate2 int8, which runs the same backbone with the examples before each row.

python benchmarks/speed.py --data TASKS
"""

import argparse
import statistics
import tempfile
import time
from itertools import product
from pathlib import Path

import ctranslate2
import torch
from transformers import AutoTokenizer

from prompttrans import PromptTrans
from prompttrans.data.corpus import read_corpus
from prompttrans.data.sampling import draw_examples
from prompttrans.t5.checkpoint import Checkpoint

EXAMPLES = 16
PEER_ROWS = 32


def rate(predict, rows):
    start = time.perf_counter()
    predict(rows)
    return len(rows) / (time.perf_counter() - start)


def peer(converted, tokenizer, examples, workers, batch):
    threads = torch.get_num_threads() // workers
    model = ctranslate2.Translator(
        converted, compute_type="int8", inter_threads=workers, intra_threads=threads
    )
    context = " ".join(
        f"{text} {label}" for text, label in examples
    )  # No marks: the shortest prompt there is.
    steps = max(len(tokenizer.tokenize(label)) for _, label in examples)

    def predict(rows):
        inputs = [[*tokenizer.tokenize(f"{context} {row}"), "</s>"] for row in rows]
        options = {"beam_size": 1, "max_decoding_length": steps, "max_input_length": 0}
        return model.translate_batch(inputs, max_batch_size=batch, **options)

    return predict


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--model", default="base")
    parser.add_argument("--tasks", nargs="+", default=["ag_news", "tweet_eval-emotion"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    corpus, model = read_corpus(args.data), PromptTrans.load(args.model, device="cpu")
    backbone = str(Checkpoint(model.translator_file.header.settings.backbone).folder)
    tokenizer = AutoTokenizer.from_pretrained(backbone, model_max_length=10**6)
    with tempfile.TemporaryDirectory() as converted:
        ctranslate2.converters.TransformersConverter(backbone).convert(
            converted, quantization="int8", force=True
        )
        for name in args.tasks:
            classes = len({item.outputs[0] for item in corpus[name].read("train")})
            examples = draw_examples(corpus[name], EXAMPLES // classes, seed=0)
            rows = [item.input for item in corpus[name].read("test")]

            trials = {}
            for setting in product(sorted({1, torch.get_num_threads()}), (1, 4)):
                predict = peer(converted, tokenizer, examples, *setting)
                predict(rows[:2])
                trials[setting] = rate(predict, rows[:8])
            best = max(trials, key=trials.get)
            theirs, task = peer(converted, tokenizer, examples, *best), model.compile(examples)
            theirs(rows[:2])
            # The two alternate, so that a busy moment on the machine hits both.
            rounds = [(rate(task.predict, rows), rate(theirs, rows[:PEER_ROWS])) for _ in range(args.rounds)]
            ours, peers = map(statistics.median, zip(*rounds, strict=True))
            print(
                f"{name}: CTranslate2 by (workers, batch):", {key: round(r, 1) for key, r in trials.items()}
            )
            print(f"{name}: ours {ours:.1f} rows/s, CTranslate2 {peers:.2f} rows/s, {ours / peers:.1f} times")


if __name__ == "__main__":
    main()

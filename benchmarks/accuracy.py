"""Few-shot accuracy beside the peers, on the same examples and test rows.

python benchmarks/accuracy.py --data TASKS --suites suites.json --split score --kind classification
python benchmarks/accuracy.py --data TASKS --suites suites.json --split score --kind generation

Develop on `--split validation`. The `score` tasks are only for reporting a finished model.
"""

import argparse
import hashlib
import json
from functools import cache
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from prompttrans import PromptTrans
from prompttrans.data.corpus import read_corpus
from prompttrans.experiments.evaluation import evaluate, prompttrans_method
from prompttrans.fewshot.batching import length_batches
from prompttrans.fewshot.cue import INPUT_MARK, OUTPUT_MARK
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.decoding import generate
from prompttrans.t5.tokenizer import pad, unescape

CACHE = Path("runs/embeddings")
ENCODERS = {
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
}
STRENGTHS = (1, 10, 100, 1000)  # A peer is reported at its best C on the scored tasks, which favours it.
DEFAULTS = {
    "classification": (8, ["int8", "fp32", "mpnet"]),
    "long": (8, ["int8", "mpnet"]),
    "generation": (16, ["joint", "compiled", "concatenated"]),
}


@cache
def sentence_encoder(name):
    from sentence_transformers import SentenceTransformer

    return SentenceTransformer(ENCODERS[name], device="cpu")


def embed(name, texts):
    """Cached by the texts' hash."""
    path = CACHE / f"{name}-{hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:16]}.npy"
    if not path.exists():
        CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, sentence_encoder(name).encode(texts, batch_size=16))
    return np.load(path)


def logistic_regression(name, strength):
    def predict(task, examples, texts):
        inputs, labels = zip(*examples, strict=True)
        head = LogisticRegression(C=strength, class_weight="balanced", max_iter=1000)
        return head.fit(embed(name, inputs), labels).predict(embed(name, texts)).tolist()

    return predict


def concatenated(model):
    """The bare backbone, with the examples as text before each row."""
    engine, t5 = model.engine, model.engine.t5

    @torch.inference_mode()
    def predict(task, examples, texts):
        context = " ".join(f"{INPUT_MARK} {text} {OUTPUT_MARK} {output}" for text, output in examples)
        prompts = [f"{context} {INPUT_MARK} {text} {OUTPUT_MARK}" for text in texts]
        rows, answers = engine.tokenize(prompts, 2048, exact=True), {}
        for batch in length_batches(list(map(len, rows)), 8192):
            ids = pad([[*rows[index], EOS] for index in batch])
            outputs = generate(t5, t5.remember(t5.encode(t5.embed(ids), ids != PAD), ids != PAD), 64)
            answers |= {
                i: unescape(engine.tokenizer.decode(out.ids)) for i, out in zip(batch, outputs, strict=True)
            }
        return [answers[index] for index in range(len(texts))]

    return predict


def opaque(method):
    """The same method with labels that mean nothing."""

    def predict(task, examples, texts):
        labels = sorted({label for _, label in examples})
        names = dict(zip(labels, map(str, Random(0).sample(range(1000), len(labels))), strict=True))
        meanings = {name: label for label, name in names.items()}
        return [
            meanings.get(x, "")
            for x in method(task, [(text, names[label]) for text, label in examples], texts)
        ]

    return predict


def variants(name, model):
    """A method's settings, of which the best is reported."""
    if name in ENCODERS:
        return [logistic_regression(name, strength) for strength in STRENGTHS]
    if name in ("int8", "bf16", "fp32"):
        return [prompttrans_method(PromptTrans.load(model, precision=name))]
    loaded = PromptTrans.load(model)
    if name in ("joint", "compiled"):
        return [prompttrans_method(loaded, name)]
    return [{"concatenated": concatenated(loaded), "opaque": opaque(prompttrans_method(loaded))}[name]]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--suites", type=Path, required=True)
    parser.add_argument("--split", choices=["validation", "score"], default="validation")
    parser.add_argument("--kind", choices=DEFAULTS, default="classification")
    parser.add_argument("--model", default="base")
    methods = ["int8", "bf16", "fp32", "opaque", "joint", "compiled", "concatenated", *ENCODERS]
    parser.add_argument("--methods", nargs="+", choices=methods)
    parser.add_argument("--shots", type=int)
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    corpus, (shots, methods) = read_corpus(args.data), DEFAULTS[args.kind]
    tasks = [corpus[name] for name in json.loads(args.suites.read_bytes())[args.split][args.kind]]
    print("method", *(task.name for task in tasks), "mean", sep="\t")
    for name in args.methods or methods:
        results = [
            [evaluate(method, task, args.shots or shots, args.rows, args.seeds) for task in tasks]
            for method in variants(name, args.model)
        ]
        best = max(results, key=fmean)
        print(name, *(f"{score:.1f}" for score in best), f"{fmean(best):.2f}", sep="\t", flush=True)


if __name__ == "__main__":
    main()

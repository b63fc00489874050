"""Few-shot accuracy beside the peers, on the same examples and test rows.

python benchmarks/accuracy.py --data TASKS --suites suites.json --split score --shots 2 8 32
python benchmarks/accuracy.py --data TASKS --suites suites.json --split score --kind generation

Develop on `--split validation`. The `score` tasks are only for reporting a finished model.
"""

import json
from functools import cache, partial
from itertools import product
from pathlib import Path
from random import Random
from statistics import fmean

import numpy as np
import torch
from peers import PEERS, peer_scores
from sklearn.metrics import f1_score
from sklearn.preprocessing import MultiLabelBinarizer
from timing import parser_for

from prompttrans import PromptTrans, TaskSpec
from prompttrans.data.corpus import read_corpus
from prompttrans.data.metrics import score
from prompttrans.data.sampling import draw_examples, draw_test_rows
from prompttrans.fewshot.cue import INPUT_MARK, OUTPUT_MARK
from prompttrans.fewshot.layout import choose_blocks
from prompttrans.fewshot.prompting import build_prompt
from prompttrans.fewshot.resemblance import STRANGE
from prompttrans.fewshot.trie import LabelTrie, decode_tries
from prompttrans.t5.config import EOS, PAD
from prompttrans.t5.decoding import generate
from prompttrans.t5.tokenizer import pad, unescape

DEFAULTS = {
    "classification": (8, ["ours", *PEERS, "concatenated"]),
    "long": (8, ["ours", *PEERS]),
    "generation": (16, ["joint", "compiled", "concatenated"]),
}
ONE_SEED = ("setfit", "concatenated", "joint")  # They cost several times as much as the others.
CONCATENATED_EXAMPLES = 16
load = cache(PromptTrans.load)

# A method takes a model, a task, examples and test items. It gives figures by name, its score first.


def scored(task, answers, items):
    return {"": 100 * score(task.metric, answers, [item.outputs for item in items])}


def ours(model, task, examples, items, pattern=None):
    mode = "classify" if task.is_classification else "generate"
    answers = model.compile(examples, mode=mode, pattern=pattern).predict(item.input for item in items)
    figures = scored(task, [answer.prediction for answer in answers], items)
    if task.is_classification:
        right = np.array([a.prediction in item.outputs for a, item in zip(answers, items, strict=True)])
        figures["calibration error"] = calibration_error(np.array([a.confidence for a in answers]), right)
        figures["noted as strange"] = 100 * fmean(STRANGE in answer.note for answer in answers)
    return figures


def calibration_error(confidences, right):
    """The expected calibration error, over ten equal ranges of confidence."""
    gaps = np.bincount((confidences * 10).astype(int).clip(max=9), confidences - right)
    return 100 * abs(gaps).sum() / len(right)


def with_opaque_labels(method):
    def run(model, task, examples, items):
        labels = sorted({label for _, label in examples} | {item.outputs[0] for item in items})
        names = dict(zip(labels, map(str, Random(0).sample(range(1000), len(labels))), strict=True))
        items = [type(item)(item.input, (names[item.outputs[0]],)) for item in items]
        return method(model, task, [(text, names[label]) for text, label in examples], items)

    return run


@torch.inference_mode()
def in_context(model, task, examples, items, shuffled=False):
    """The decoder's scores for the label words, centred on the examples', with no readout."""
    texts, labels = zip(*examples, strict=True)
    labels = Random(0).sample(labels, len(labels)) if shuffled else labels
    spec = TaskSpec.build(zip(texts, labels, strict=True), mode="classify")
    engine, texts = model.engine, [*texts, *(item.input for item in items)]
    prompt = build_prompt(engine, spec)
    words = engine.evidence(engine.rows(prompt, texts))[prompt].words
    best = (words[len(examples) :] - words[: len(examples)].mean(0)).argmax(1)
    return scored(task, [spec.labels[index] for index in best], items)


def multilabel(model, task, examples, items):
    """Each row joins two texts and carries their labels, one or two. Macro F1 over the labels."""

    def joined(pairs):
        partners = Random(0).sample(pairs, len(pairs))
        return [(f"{a} {b}", {x, y}) for (a, x), (b, y) in zip(pairs, partners, strict=True)]

    texts, golds = zip(*joined([item.pair for item in items]), strict=True)
    shown = [(text, "|".join(sorted(labels))) for text, labels in joined(examples)]
    answers = [
        answer.prediction.split("|") for answer in model.compile(shown, mode="multilabel").predict(texts)
    ]
    columns = MultiLabelBinarizer().fit([*golds, *answers])
    gold, found = columns.transform(golds), columns.transform(answers)
    return {
        "": 100 * f1_score(gold, found, average="macro"),
        "with every label on": 100 * f1_score(gold, np.ones_like(gold), average="macro"),
    }


@torch.inference_mode()
def concatenated(model, task, examples, items):
    """The bare backbone, with examples as text before each row. To classify, it ranks the labels."""
    engine, t5, labels = model.engine, model.engine.t5, sorted({label for _, label in examples})
    shown = [
        f"{INPUT_MARK} {text} {OUTPUT_MARK} {y}" for text, y in choose_blocks(examples, CONCATENATED_EXAMPLES)
    ]
    prompts = [f"{' '.join(shown)} {INPUT_MARK} {item.input} {OUTPUT_MARK}" for item in items]
    rows, answers = [[*ids[-2048:], EOS] for ids in engine.tokenize(prompts, 10**5, exact=True)], []
    trie = LabelTrie.build(engine.tokenize(labels, 64, exact=True), t5.device, max_nodes=1000)
    for start in range(0, len(rows), 8):
        ids = pad(rows[start : start + 8], t5.device)
        memory = t5.remember(t5.encode(t5.embed(ids), ids != PAD), ids != PAD)
        if task.is_classification:
            answers += [
                labels[i] for i in trie.scores(t5, decode_tries(t5, [trie] * len(ids), memory)).argmax(1)
            ]
        else:
            answers += [unescape(engine.tokenizer.decode(output.ids)) for output in generate(t5, memory, 64)]
    return scored(task, answers, items)


METHODS = {
    "ours": ours,
    "joint": partial(ours, pattern="joint"),
    "compiled": partial(ours, pattern="compiled"),
    "opaque": with_opaque_labels(ours),
    "in-context": with_opaque_labels(in_context),
    "shuffled": with_opaque_labels(partial(in_context, shuffled=True)),
    "multilabel": multilabel,
    "concatenated": concatenated,
}


def measure(name, tasks, shots, args):
    """Each figure for each task, as the mean over seeds."""
    seeds = range(1 if name in ONE_SEED else args.seeds)
    draws = [
        [(task, draw_examples(task, shots, seed), draw_test_rows(task, args.rows, seed)) for seed in seeds]
        for task in tasks
    ]
    if name in PEERS:
        by_strength = np.array([[peer_scores(name, *draw) for draw in own] for own in draws]).mean(1).T
        return {"": max(by_strength, key=fmean)}  # Chosen on the scored tasks, which favours the peer.
    runs = [[METHODS[name](load(args.model, args.precision), *draw) for draw in own] for own in draws]
    figures = {key: [fmean(run[key] for run in own) for own in runs] for key in runs[0][0]}
    return figures | ({"first seed": [own[0][""] for own in runs]} if len(seeds) > 1 else {})


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--suites", type=Path, required=True)
    parser.add_argument("--split", choices=["validation", "score"], default="validation")
    parser.add_argument("--kind", choices=DEFAULTS, default="classification")
    parser.add_argument("--model", default="base")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--methods", nargs="+", choices=[*METHODS, *PEERS])
    parser.add_argument("--shots", type=int, nargs="+")
    parser.add_argument("--rows", type=int, default=200)
    parser.add_argument("--seeds", type=int, default=3)
    args = parser.parse_args()

    corpus, (usual_shots, methods) = read_corpus(args.data), DEFAULTS[args.kind]
    tasks = [corpus[name] for name in json.loads(args.suites.read_bytes())[args.split][args.kind]]
    print("method", "shots", *(task.name for task in tasks), "mean", sep="\t")
    for name, shots in product(args.methods or methods, args.shots or [usual_shots]):
        if name in ("setfit", "concatenated") and shots != usual_shots:
            continue
        for figure, values in measure(name, tasks, shots, args).items():
            cells = [*(f"{value:.1f}" for value in values), f"{fmean(values):.2f}"]
            print(f"{name}: {figure}" if figure else name, shots, *cells, sep="\t", flush=True)


if __name__ == "__main__":
    main()

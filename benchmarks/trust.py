"""Whether `check` tells the truth, and whether `suggest` beats a random pick.

    python benchmarks/trust.py --data TASKS --suites suites.json --split score

Each classification task of the split is compiled from 8 examples a class, once for each seed.

check    The gap between its estimate and the balanced accuracy on test rows, in points. Exits 1 if the mean
         gap misses the target.
suggest  Half of the test rows are the pool. 20 of them join the examples with their true labels, and the
         other half is scored. Only the readout is fitted again, and the context stays that of the first
         examples, so one pass over the rows serves every pick.
"""

import argparse
import json
import sys
from pathlib import Path
from random import Random
from statistics import fmean, stdev

import torch

from prompttrans import CompiledTask, PromptTrans
from prompttrans.data.corpus import CorpusTask, read_corpus
from prompttrans.data.sampling import draw_examples, draw_test_rows
from prompttrans.fewshot.check import check, summarise
from prompttrans.fewshot.classifier import Classifier, weigh_passages
from prompttrans.fewshot.context import NO_BLOCK
from prompttrans.fewshot.holdout import Trial
from prompttrans.fewshot.passage import read_passages
from prompttrans.fewshot.readout import Evidence
from prompttrans.fewshot.spec import Example
from prompttrans.fewshot.suggest import most_telling

SHOTS, PICKS, HALVINGS, RANDOM_PICKS = 8, 20, 4, 3
TARGET_GAP = 8.0


class Rows:
    """Labelled test rows that the model has read once."""

    def __init__(self, task: CompiledTask, pairs: list[Example]):
        assert isinstance(task.solver, Classifier)
        self.engine, self.classifier, self.pairs = task.model.engine, task.solver, pairs
        passages = read_passages(self.engine, [text for text, _ in pairs], generating=False)
        prompt = self.classifier.prompt
        self.evidence = weigh_passages(self.engine, [(prompt, p, NO_BLOCK) for p in passages])[prompt]

    def accuracy(self, scored: list[int], added: list[int]) -> float:
        """Balanced accuracy on the rows `scored`, in points, once the rows `added` are examples too."""
        start = self.classifier
        examples = (*(self.pairs[i] for i in added), *start.spec.examples)
        spec = start.spec.model_copy(update={"examples": examples})
        anchors = Evidence.concatenate([self.evidence[added], start.anchors])
        refitted = Classifier.restore(self.engine, spec, start.prompt, anchors)
        answers = refitted.decide(self.evidence[scored], [""] * len(scored), explain=False)
        trials = [Trial(*self.pairs[i], answer) for i, answer in zip(scored, answers, strict=True)]
        return 100 * (summarise(spec, trials).accuracy or 0.0)

    def suggested(self, pool: list[int]) -> list[int]:
        readout, evidence = self.classifier.readout, self.evidence[pool]
        answers = self.classifier.decide(evidence, [""] * len(pool), explain=False)
        examples = readout.anchors[: len(self.classifier.spec.examples)]
        return [pool[i] for i in most_telling(readout.scaler(evidence)[0], examples, answers, PICKS)]


@torch.inference_mode()
def measure(model: PromptTrans, source: CorpusTask, count: int, seed: int) -> dict[str, float]:
    task = model.compile(draw_examples(source, SHOTS, seed), mode="classify")
    labels = task.spec.labels
    rows = Rows(task, [item.pair for item in draw_test_rows(source, count, seed) if item.pair[1] in labels])
    order, rng = list(range(len(rows.pairs))), Random(seed)
    truth, full, quick = rows.accuracy(order, []), check(task), check(task, quick=True)
    assert full.accuracy is not None and full.interval and quick.accuracy is not None

    before, random, suggested = [], [], []
    for _ in range(HALVINGS):
        rng.shuffle(order)
        pool, scored = order[::2], order[1::2]
        before.append(rows.accuracy(scored, []))
        random += [rows.accuracy(scored, rng.sample(pool, PICKS)) for _ in range(RANDOM_PICKS)]
        suggested.append(rows.accuracy(scored, rows.suggested(pool)))
    return {
        "true": truth,
        "check": 100 * full.accuracy,
        "gap": abs(100 * full.accuracy - truth),
        "in interval": 100 * (full.interval[0] <= truth / 100 <= full.interval[1]),
        "quick": 100 * quick.accuracy,
        "quick gap": abs(100 * quick.accuracy - truth),
        "+random": fmean(random) - fmean(before),
        "+suggest": fmean(suggested) - fmean(before),
    }


def means(records: list[dict[str, float]]) -> dict[str, float]:
    return {key: fmean(record[key] for record in records) for key in records[0]}


def print_row(name: str, cells: list[str]) -> None:
    print(f"| {name:22} |", " | ".join(f"{cell:>11}" for cell in cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--suites", type=Path, required=True)
    parser.add_argument("--split", choices=["validation", "score"], default="validation")
    parser.add_argument("--model", default="base")
    parser.add_argument("--tasks", nargs="+", help="only these, in place of the split's")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--rows", type=int, default=300, help="test rows for each task and seed")
    args = parser.parse_args()

    names = args.tasks or json.loads(args.suites.read_text("utf-8"))[args.split]["classification"]
    corpus = read_corpus(args.data)
    if missing := [name for name in names if name not in corpus]:
        parser.error(f"{args.data} lacks {', '.join(missing)}.")
    if args.seeds < 1 or args.rows < 3 * PICKS:
        parser.error(f"At least 1 seed and {3 * PICKS} rows are needed.")
    model = PromptTrans.load(args.model)

    results = []
    for name in names:
        results.append(means([measure(model, corpus[name], args.rows, seed) for seed in range(args.seeds)]))
        if len(results) == 1:
            print_row("Task", list(results[0]))
            print_row("---", ["---:"] * len(results[0]))
        print_row(name, [f"{value:.1f}" for value in results[-1].values()])
    overall = means(results)
    print_row(f"Mean of {len(names)}", [f"{value:.1f}" for value in overall.values()])

    leads = [result["+suggest"] - result["+random"] for result in results]
    error = f" (standard error {stdev(leads) / len(leads) ** 0.5:.1f})" if len(leads) > 1 else ""
    wins = sum(lead > 0 for lead in leads)
    print(f"\ncheck is {overall['gap']:.1f} points from the truth on average; the target is {TARGET_GAP:g}.")
    print(f"suggest less random: {fmean(leads):+.1f} points{error}, ahead on {wins} of {len(leads)} tasks.")
    sys.exit(overall["gap"] > TARGET_GAP)


if __name__ == "__main__":
    main()

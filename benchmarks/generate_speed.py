"""Rows a second in generation: from 16 examples, and with a bare T5 as `t5 generate` runs it.

python benchmarks/generate_speed.py --data TASKS
"""

from statistics import fmean

import ctranslate
from t5_scores import Peer
from timing import distinct_rows, examples_in_all, parser_for, print_header, print_row, rates

from prompttrans import PromptTrans
from prompttrans.data.corpus import read_corpus
from prompttrans.t5.text_model import Decoding, TextModel

STEPS = 64


def from_examples(tasks, rounds):
    model = PromptTrans.load("base", device="cpu")
    backbone = model.translator_file.header.settings.backbone
    print_header("Task", "`joint`", "`compiled`", "CTranslate2")
    for task in tasks:
        examples, rows = examples_in_all(task, 16), distinct_rows(task, 128)
        # The bare backbone often runs on, so it may stop at the longest example's output.
        steps = 1 + max(map(len, model.engine.tokenizer.encode([output for _, output in examples])))
        contestants = {
            pattern: (model.compile(examples, mode="generate", pattern=pattern).predict, rows[:count])
            for pattern, count in (("joint", 24), ("compiled", 128))
        }
        peer = ctranslate.fastest(backbone, rows[:16], (2, 8), steps, examples)
        print_row(task.name, *rates(contestants | {"peer": (peer, rows[:16])}, rounds).values())


def bare(backbone, task, rounds):
    model, peer = TextModel([backbone], device="cpu"), Peer(backbone, 32)
    decoding = Decoding(output_tokens=STEPS)
    rows = [f"translate English to German: {row}" for row in distinct_rows(task, 256)]
    systems = {
        "`t5 generate`": lambda rows: model.generate(rows, decoding),
        "`transformers`": lambda rows: peer.generate(rows, decoding),
        "CTranslate2": ctranslate.fastest(backbone, rows[:128], (32, 64), STEPS),
    }

    def singly(predict):
        return lambda rows: [predict([row]) for row in rows]

    print_header(backbone, *systems)
    print_row("Rows a second", *rates({name: (own, rows) for name, own in systems.items()}, rounds).values())
    single = systems | {"CTranslate2": ctranslate.fastest(backbone, rows[:1], (1,), STEPS)}
    print_row(
        "One at a time",
        *rates({name: (singly(own), rows[:8]) for name, own in single.items()}, rounds).values(),
    )
    outputs = [predict(rows[:64]) for predict in systems.values()]
    print_row("Outputs as in fp32", *(f"{fmean(map(str.__eq__, own, outputs[1])):.0%}" for own in outputs))


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--tasks", nargs="*", default=["conll2003-person", "wikisql"])
    parser.add_argument("--backbones", nargs="*", default=["google-t5/t5-small"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    corpus = read_corpus(args.data)
    if args.tasks:
        from_examples([corpus[name] for name in args.tasks], args.rounds)
    for backbone in args.backbones:
        bare(backbone, corpus["multi30k-en_de"], args.rounds)


if __name__ == "__main__":
    main()

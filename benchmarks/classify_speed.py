"""Rows a second in classification, beside the peers and the arithmetic limit; and as a task grows.

python benchmarks/classify_speed.py --data TASKS
"""

from copy import deepcopy
from functools import partial
from statistics import fmean

import ctranslate
import torch
from peers import sentence_encoder
from timing import distinct_rows, examples_in_all, parser_for, print_header, print_row, rates, timed

from prompttrans import PromptTrans
from prompttrans.data.corpus import read_corpus
from prompttrans.t5.kernels import Int8Kernel

ROWS, PEER_ROWS = 256, 16
# (task, examples), beside the first. The rows are those of the first task throughout.
GROWN = [
    ("ag_news", 16),
    ("glue-sst2", 16),
    ("clinc150-banking", 1000),
    ("clinc150", 150),
    ("clinc150", 1000),
]


def int8_rate():
    """Operations a second, in the best of several bare products."""
    kernel, best = Int8Kernel([torch.randn(2048, 768)], torch.bfloat16), 0
    for rows in (256, 1024, 2048):
        x = torch.randint(256, (rows, 768), dtype=torch.uint8)
        best = max(best, 2 * rows * 768 * 2048 / min(timed(kernel.multiply, x)[0] for _ in range(50)))
    return best


def least_operations(config, tokens):
    """Two a weight: the encoder and the cross-attention memory for each token, and one decoder step."""
    attention, feed_forward = config.heads * config.d_kv, (2 + config.gated) * config.d_ff
    each_token = (
        config.encoder_layers * (4 * attention + feed_forward) + config.decoder_layers * 2 * attention
    )
    return 2 * config.d_model * (tokens * each_token + config.decoder_layers * (6 * attention + feed_forward))


def beside_peers(models, tasks, rounds):
    engine, backbone = models["base"].engine, models["base"].translator_file.header.settings.backbone
    mpnet = sentence_encoder("mpnet")
    encoders = {
        "MPNet": mpnet,
        "MPNet bf16": deepcopy(mpnet).bfloat16(),
        "MPNet int8": torch.ao.quantization.quantize_dynamic(mpnet, {torch.nn.Linear}),
        "MiniLM": sentence_encoder("minilm"),
    }
    print_header("Task", "Tokens a row", *models, *encoders, "CTranslate2", "Limit")
    matrix_rates = []
    for task in tasks:
        examples, rows = examples_in_all(task, 16), distinct_rows(task, ROWS)
        steps = max(map(len, engine.tokenizer.encode([label for _, label in examples])))
        peer = ctranslate.fastest(backbone, rows[:8], (1, 4), steps, examples)
        contestants = {name: (model.compile(examples).predict, rows) for name, model in models.items()}
        contestants |= {name: (encoder.encode, rows) for name, encoder in encoders.items()}
        found = rates(contestants | {"CTranslate2": (peer, rows[:PEER_ROWS])}, rounds)
        tokens = fmean(map(len, engine.tokenizer.encode(rows)))
        matrix_rates.append(int8_rate())
        limit = matrix_rates[-1] / least_operations(engine.t5.config, tokens)
        print_row(task.name, tokens, *found.values(), limit)
    print(
        f"\nThe int8 matrix rate was {min(matrix_rates) / 1e9:,.0f} to {max(matrix_rates) / 1e9:,.0f} GOP/s."
    )


def as_tasks_grow(model, corpus, rounds):
    rows, compiled = distinct_rows(corpus[GROWN[0][0]], ROWS // 2), {}
    for name, count in GROWN:
        compiled[name, count] = timed(
            partial(model.compile, mode="classify"), examples_in_all(corpus[name], count)
        )
    found = rates({key: (task.predict, rows) for key, (_, task) in compiled.items()}, rounds)
    print_header("Classes", "Examples", "Seconds to compile", "Rows a second", "Cost of a row")
    for key, (seconds, task) in compiled.items():
        print_row(
            len(task.spec.labels), len(task.spec.examples), seconds, found[key], found[GROWN[0]] / found[key]
        )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--tasks", nargs="*", default=["glue-sst2", "tweet_eval-emotion", "ag_news"])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()

    corpus = read_corpus(args.data)
    models = {name: PromptTrans.load(name, device="cpu") for name in ("base", "small")}
    if args.tasks:
        beside_peers(models, [corpus[name] for name in args.tasks], args.rounds)
    as_tasks_grow(models["base"], corpus, args.rounds)


if __name__ == "__main__":
    main()

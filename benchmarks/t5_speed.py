"""Useful tokens a second in fine-tuning, beside `Seq2SeqTrainer` on the same rows and the same cores.

python benchmarks/t5_speed.py --data TASKS

Useful tokens are the inputs' and targets' without padding. Every system takes eight rows a step, which is the
peer's default, and has the checkpoint's dropout on. Loading, saving and the first steps are not timed.
"""

import tempfile
import time
from pathlib import Path
from random import Random

import torch
import transformers
from timing import parser_for

from prompttrans.data.corpus import read_corpus
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.loss import sequence_loss
from prompttrans.t5.text_model import encode_texts
from prompttrans.t5.tokenizer import Tokenizer
from prompttrans.training.adafactor import Adafactor
from prompttrans.training.loop import LoopSettings, start_accelerator, train
from prompttrans.training.run_folder import RunFolder

TASKS = ["glue-sst2", "glue-mrpc", "glue-rte", "squad-with_context", "multi30k-en_de"]
ROWS_A_STEP = 8
WARM_STEPS = 2


class Meter:
    def __init__(self, clock):
        self.clock, self.times, self.tokens = clock, [], []

    def tick(self, *_):
        self.times.append(self.clock())

    def rate(self):
        return sum(self.tokens[WARM_STEPS:]) / (self.times[-1] - self.times[WARM_STEPS - 1])


class Steps(torch.nn.Module):
    def __init__(self, model, examples, meter):
        super().__init__()
        self.model, self.examples, self.meter = model, examples, meter

    def forward(self, step, rng):
        batch = self.examples[step * ROWS_A_STEP : (step + 1) * ROWS_A_STEP]
        self.meter.tokens.append(sum(len(inputs) + len(targets) for inputs, targets in batch))
        return sequence_loss(self.model, batch, z_loss=1e-4)


class Unsaved(RunFolder):
    def save(self, *_):
        pass


def ours(checkpoint, examples, meter, folder, precision="auto"):
    model = checkpoint.load()
    loop = LoopSettings(steps=len(examples) // ROWS_A_STEP, decay=False, precision=precision)
    optimizer, run = Adafactor(model.parameters(), 1e-3), Unsaved(Path(folder), "")
    train(
        start_accelerator("cpu"),
        Steps(model, examples, meter),
        optimizer,
        loop,
        run,
        lambda: None,
        meter.tick,
    )


def peer(checkpoint, examples, meter, folder, **options):
    class Trainer(transformers.Seq2SeqTrainer):
        def training_step(self, model, inputs, *rest):
            meter.tokens.append(int(inputs["attention_mask"].sum() + (inputs["labels"] >= 0).sum()))
            return super().training_step(model, inputs, *rest)

    class Tick(transformers.TrainerCallback):
        on_step_end = staticmethod(lambda *_, **__: meter.tick())

    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(checkpoint.folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(checkpoint.folder)
    arguments = transformers.Seq2SeqTrainingArguments(
        folder, num_train_epochs=1, use_cpu=True, save_strategy="no", disable_tqdm=True, **options
    )
    trainer = Trainer(
        model,
        arguments,
        transformers.DataCollatorForSeq2Seq(tokenizer, model),
        [{"input_ids": inputs, "labels": targets} for inputs, targets in examples],
        callbacks=[Tick()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()


SYSTEMS = {
    "Seq2SeqTrainer": (peer, {}),
    "Seq2SeqTrainer, bf16 and length grouping": (
        peer,
        {"bf16": True, "train_sampling_strategy": "group_by_length"},
    ),
    "ours": (ours, {}),
    "ours, fp32": (ours, {"precision": "fp32"}),
}


def measure(system, args):
    corpus, checkpoint = read_corpus(args.data), Checkpoint(args.model)
    pairs = [item.pair for name in args.tasks for item in corpus[name].read("train")]
    sides = zip(*Random(0).sample(pairs, args.steps * ROWS_A_STEP), strict=True)
    tokenizer = Tokenizer(checkpoint.folder)
    examples = list(zip(*(encode_texts(tokenizer, side, 512, escaped=False) for side in sides), strict=True))
    meter = Meter(time.process_time if args.cpu_time else time.perf_counter)
    run, options = SYSTEMS[system]
    with tempfile.TemporaryDirectory() as folder:
        run(checkpoint, examples, meter, folder, **options)
    return meter.rate()


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--steps", type=int, default=12)
    parser.add_argument("--systems", nargs="+", choices=SYSTEMS, default=list(SYSTEMS))
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()

    rates = {}
    for system in args.systems:
        # A process each, because both libraries set options for the whole process.
        with torch.multiprocessing.get_context("spawn").Pool(1) as pool:
            rates[system] = pool.apply(measure, (system, args))
        ratio = rates[system] / rates[args.systems[0]]
        print(f"{system}: {rates[system]:.0f} useful tokens a second, {ratio:.2f} times", flush=True)


if __name__ == "__main__":
    main()

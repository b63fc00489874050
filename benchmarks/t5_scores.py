"""A released T5's scores through `prompttrans t5 evaluate`'s code, and through `transformers`.

python benchmarks/t5_scores.py --data TASKS

The peer tokenises, generates and decodes by itself, from the same input texts. Exits 1 if a score differs.
Its clean-up of spaces is off: T5 has none, and it would undo the spacing of SQuAD's answers.
"""

import sys

import torch
import transformers
from timing import parser_for

from prompttrans.data.t5.tasks import TaskSettings, find_tasks
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.text_model import Decoding, TextModel
from prompttrans.training.t5.scoring import write_outputs

TASKS = ["glue-sst2", "glue-mrpc", "glue-rte", "squad-with_context", "multi30k-en_de"]


class Peer:
    """`transformers` in place of a `TextModel`, with greedy decoding."""

    def __init__(self, backbone, batch_rows):
        folder, self.batch_rows = Checkpoint(backbone).folder, batch_rows
        self.model = transformers.AutoModelForSeq2SeqLM.from_pretrained(folder)
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(folder)

    @torch.inference_mode()
    def generate(self, texts, decoding, on_progress=None):
        order, outputs = sorted(dict.fromkeys(texts), key=len), {}
        for start in range(0, len(order), self.batch_rows):
            batch = order[start : start + self.batch_rows]
            inputs = self.tokenizer(
                batch, padding=True, truncation=True, max_length=decoding.input_tokens, return_tensors="pt"
            )
            ids = self.model.generate(**inputs, max_new_tokens=decoding.output_tokens)
            found = self.tokenizer.batch_decode(
                ids, skip_special_tokens=True, clean_up_tokenization_spaces=False
            )
            outputs.update(zip(batch, found, strict=True))
        return [outputs[text] for text in texts]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--model", default="google-t5/t5-small")
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--rows", type=int, default=200)
    args = parser.parse_args()

    ours, agreed = TextModel([args.model], "fp32", "cpu"), True
    theirs = Peer(args.model, 16)
    print("task\tmetric\tours\ttransformers\tsame outputs")
    for task in find_tasks([TaskSettings(name=name) for name in args.tasks], args.data):
        pairs = task.sample("test", args.rows)
        outputs = [write_outputs(model, task, pairs, Decoding()) for model in (ours, theirs)]
        same = sum(own == other for own, other in zip(*outputs, strict=True))
        own, other = (task.format.score(side, pairs)[1] for side in outputs)
        agreed &= own == other
        for metric in own:
            print(
                f"{task.name}\t{metric}\t{own[metric]:.2f}\t{other[metric]:.2f}\t{same} of {len(pairs)}",
                flush=True,
            )
    sys.exit(not agreed)


if __name__ == "__main__":
    main()

"""The paper's method beside the same method on the T5 of `transformers`: a training step, and evaluation.

python benchmarks/paper_speed.py --data TASKS

Both sides have the same tokens, translator and frozen weights, and neither uses dropout. The peer
has its defaults, takes a step's episodes one at a time so that it pads no context, and gets the better of
two batch sizes for evaluation. Outputs are cut at a label's length, since the translator is untrained.
"""

import time
from collections import Counter
from copy import deepcopy
from random import Random
from types import SimpleNamespace

import torch
from timing import parser_for
from torch.nn.utils.rnn import pad_sequence
from transformers import T5ForConditionalGeneration

from prompttrans.data.corpus import read_corpus
from prompttrans.data.partitions import choose_partition
from prompttrans.data.trials import TaskPool
from prompttrans.experiments.paper.backbone import Backbone
from prompttrans.experiments.paper.methods.prompttrans import PaperPromptTrans
from prompttrans.experiments.paper.recipe import Lengths
from prompttrans.t5.checkpoint import Checkpoint
from prompttrans.t5.config import EOS
from prompttrans.t5.projection import Precision

BATCH, QUERIES, LABEL_TOKENS = 8, 8, 4


class PeerBackbone(Backbone):
    def __init__(self, ours, folder):
        self.peer = peer = T5ForConditionalGeneration.from_pretrained(folder).requires_grad_(False)
        self.format, self.tokenizer, self.batch = ours.format, ours.tokenizer, 1
        self.t5 = SimpleNamespace(
            device=peer.device,
            embed=peer.shared,
            encode=lambda x, mask: peer.encoder(inputs_embeds=x, attention_mask=mask).last_hidden_state,
        )

    def inputs(self, context, texts):
        rows = [torch.cat([context, self.embed([*ids, EOS])]) for ids in self.format.queries(texts)]
        mask = pad_sequence([torch.ones(len(row), dtype=torch.long) for row in rows], batch_first=True)
        return {"inputs_embeds": pad_sequence(rows, batch_first=True), "attention_mask": mask}

    def loss(self, context, pairs):
        ((text, output),) = pairs
        labels = torch.tensor([[*self.format.outputs([output])[0], EOS]])
        return self.peer(**self.inputs(context, [text]), labels=labels).loss

    def answer(self, context, texts):
        batches = [self.inputs(context, texts[i : i + self.batch]) for i in range(0, len(texts), self.batch)]
        outputs = [self.peer.generate(**batch, max_new_tokens=LABEL_TOKENS) for batch in batches]
        return [self.tokenizer.decode(ids) for batch in outputs for ids in batch.tolist()]


class Side:
    def __init__(self, method, model, translator, ours):
        self.method, self.model, self.translator = method, model, translator
        groups = [{"params": weights, "lr": rate} for weights, rate in method.rates(translator)]
        self.optimizer = torch.optim.AdamW(groups, fused=ours)
        self.autocast = torch.autocast("cpu", enabled=ours and model.t5.dtype == torch.bfloat16)

    def step(self, episodes):
        total = 0.0
        for episode in episodes:
            with self.autocast:
                context = self.method.context(self.model, self.translator, episode.support)
                loss = self.model.loss(context, [episode.queries[0].pair]) / len(episodes)
            loss.backward()
            total += loss.item()
        self.optimizer.step()
        self.optimizer.zero_grad()
        return total

    @torch.no_grad()
    def evaluate(self, trial):
        context = self.method.context(self.model, self.translator, trial.support)
        return self.model.answer(context, [item.input for item in trial.queries])


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--backbone", default="google-t5/t5-small")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--shots", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    clock, seconds = time.process_time if args.cpu_time else time.perf_counter, Counter()

    def timed(name, work, argument):
        start = clock()
        result = work(argument)
        seconds[name] += clock() - start
        return result

    torch.manual_seed(0)
    partition, rng = choose_partition("cls-to-cls", read_corpus(args.data)), Random(0)
    checkpoint, method = Checkpoint(args.backbone), PaperPromptTrans(backbone=args.backbone)
    t5 = checkpoint.load(Precision.choose(args.precision, "cpu"), backward=True)
    model = Backbone(checkpoint, t5, Lengths(output=LABEL_TOKENS))
    ours = Side(method, model, method.translator(model), ours=True)
    peer = Side(method, PeerBackbone(model, checkpoint.folder), deepcopy(ours.translator), ours=False)

    warm_up = TaskPool(partition.train[0]).episode(rng, 1)
    for side in (ours, peer):
        side.step([warm_up])
        side.evaluate(warm_up)
    # The two alternate, so that a busy moment on the machine hits both.
    for _ in range(args.rounds):
        episodes = [TaskPool(task).episode(rng, args.shots) for task in rng.sample(partition.train, BATCH)]
        losses = timed("our step", ours.step, episodes), timed("their step", peer.step, episodes)
        print("loss: ours {:.3f}, transformers {:.3f}".format(*losses))
        for task in rng.sample(partition.test, 2):
            (trial,) = TaskPool(task).trials(args.shots, 1, QUERIES, seed=0)
            timed("our answers", ours.evaluate, trial)
            for batch in (1, QUERIES):
                peer.model.batch = batch
                timed(batch, peer.evaluate, trial)

    for unit, count, own, theirs in [
        (f"a step of {BATCH} episodes", args.rounds, seconds["our step"], seconds["their step"]),
        ("a query", args.rounds * 2 * QUERIES, seconds["our answers"], min(seconds[1], seconds[QUERIES])),
    ]:
        print(
            f"{unit}: ours {own / count:.3f} s, transformers {theirs / count:.3f} s, {theirs / own:.2f} times"
        )


if __name__ == "__main__":
    main()

"""The cost of pre-training's data: batch building as a share of a step, and growth with the corpus.

python benchmarks/t5_text.py --text DIR

A tiny model is the hardest case for the share, because its steps are the shortest.
"""

import argparse
import shutil
import tempfile
import time
from pathlib import Path
from typing import get_args

from timing import run_command

from prompttrans.data.t5.mixing import Mixture
from prompttrans.data.t5.objectives import Objective
from prompttrans.data.t5.text import TextCorpus
from prompttrans.t5.batch import Batch
from prompttrans.training.recipe import read_recipe
from prompttrans.training.t5.pretrain import pretrain
from prompttrans.training.t5.settings import PretrainRecipe

STEPS, WARM_STEPS = 15, 3
# A released vocabulary, because training one takes a sample whose memory grows up to a fixed bound.
GROWTH_RECIPE = 'input_tokens = 64\nbatch_tokens = 256\nmodel.size = "tiny"\nloop.steps = 2'


def batch_shares(text, folder, clock):
    """Building is drawing, reading, corrupting and packing into tensors."""
    spent = [0.0]

    def timed(function):
        def run(*args):
            start = clock()
            result = function(*args)
            spent[0] += clock() - start
            return result

        return run

    Mixture.draw, Batch.pack = timed(Mixture.draw), timed(Batch.pack)
    for name in get_args(Objective.model_fields["name"].annotation):
        recipe = read_recipe(
            "tiny", "pretrain", PretrainRecipe, {"objective": {"name": name}, "loop": {"steps": STEPS + 1}}
        )
        marks = []
        pretrain(
            recipe,
            text,
            folder / name,
            cache=folder,
            on_step=lambda _, marks=marks: marks.append((clock(), spent[0])),
        )
        whole, building = (
            end - start for start, end in zip(marks[WARM_STEPS], marks[STEPS - 1], strict=True)
        )
        step = whole / (STEPS - 1 - WARM_STEPS)
        print(
            f"{name}: a step takes {1000 * step:.0f} ms, {building / whole:.1%} of it to build the batch",
            flush=True,
        )


def growth(text, folder):
    """The whole command, on no copy of the text to speak of, on one and on ten."""
    (recipe := folder / "recipe.toml").write_text(GROWTH_RECIPE)
    for copies in (0, 1, 10):
        (corpus := folder / f"text-{copies}").mkdir()
        (corpus / "start.txt").write_text("A few words to start from.")
        for copy in range(copies):
            for file in TextCorpus(text).files:
                shutil.copyfile(file, corpus / f"{copy}-{file.name}")
        run = folder / f"run-{copies}"
        _, seconds, peak = run_command("t5", "pretrain", recipe, "--text", corpus, "-o", run)
        size = sum(file.stat().st_size for file in corpus.iterdir()) / 1e6
        print(f"{size:.1f} MB of text: {seconds:.1f} CPU seconds, peak {peak:.0f} MB", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, required=True)
    parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        growth(args.text, Path(folder))
        batch_shares(args.text, Path(folder), time.process_time if args.cpu_time else time.perf_counter)


if __name__ == "__main__":
    main()

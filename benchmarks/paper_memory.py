"""The first optimiser steps of a `reproduce` recipe: their time, and the peak memory.

python benchmarks/paper_memory.py --data TASKS
"""

import resource
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

from timing import parser_for

from prompttrans.experiments.paper.recipe import ReproduceRecipe
from prompttrans.experiments.paper.reproduce import reproduce
from prompttrans.training.recipe import read_recipe


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--recipe", default="paper")
    parser.add_argument("--method", default="prompttrans")
    parser.add_argument(
        "--steps", type=int, default=2, help="or test tasks, for a method that is not trained"
    )
    args = parser.parse_args()

    def progress(title, total):
        done, start, cpu_start = 0, time.perf_counter(), time.process_time()

        def advance(count):
            nonlocal done
            done += count
            spent = f"{time.perf_counter() - start:.1f} s ({time.process_time() - cpu_start:.1f} s of CPU)"
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20  # Linux counts in KiB.
            print(f"{title}: {done} of {total} after {spent}, peak {peak:.1f} GiB", flush=True)
            if done >= args.steps:
                sys.exit()

        return nullcontext(advance)

    with tempfile.TemporaryDirectory() as output:
        recipe = read_recipe(args.recipe, "reproduce", ReproduceRecipe)
        reproduce(recipe, args.data, Path(output), [args.method], progress=progress)


if __name__ == "__main__":
    main()

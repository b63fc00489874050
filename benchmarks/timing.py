"""Clocks and meters that the speed benchmarks share."""

import argparse
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

from prompttrans.data.sampling import draw_examples

# A process inherits the peak memory of the one that starts it, so a small one stands between.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, capture_output=True)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak)
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mib: float


def parser_for(description):
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data", type=Path, required=True)
    return parser


def examples_in_all(task, count):
    """`count` examples, shared evenly among a task's classes."""
    classes = len({item.outputs[0] for item in task.read("train")}) if task.is_classification else 1
    return draw_examples(task, -(-count // classes), seed=0)


def distinct_rows(task, count):
    """No repeats, because we would answer those once. Past the task's own rows, a number tells them apart."""
    texts = list(dict.fromkeys(item.input for part in ("test", "dev", "train") for item in task.read(part)))
    return (texts + [f"{text} {lap}" for lap in range(1, count // len(texts) + 1) for text in texts])[:count]


def timed(work, *arguments):
    start = time.perf_counter()
    result = work(*arguments)
    return time.perf_counter() - start, result


def rates(contestants, rounds):
    """The median rows a second of each (predict, rows). They take turns, so that a busy spell hits all."""
    for predict, rows in contestants.values():
        predict(rows[:2])
    laps = [
        [len(rows) / timed(predict, rows)[0] for predict, rows in contestants.values()] for _ in range(rounds)
    ]
    return dict(zip(contestants, map(statistics.median, zip(*laps, strict=True)), strict=True))


def run_python(*arguments):
    """Needs Linux or macOS."""
    command = [sys.executable, "-c", METER, sys.executable, *map(str, arguments)]
    return Cost(*map(float, subprocess.check_output(command).split()))


def run_command(*arguments):
    return run_python("-m", "prompttrans.cli.main", *arguments)


def print_row(*cells):
    print(
        "|",
        " | ".join(f"{c:,.{2 if c < 10 else 1}f}" if isinstance(c, float) else str(c) for c in cells),
        "|",
        flush=True,
    )


def print_header(*titles):
    print()
    print_row(*titles)
    print("|---" * len(titles) + "|")

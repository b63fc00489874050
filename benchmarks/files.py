"""How `prompttrans predict` scales with the rows, and what share of a job each file format takes.

    python benchmarks/files.py --rows 1000 10000

Memory and time are those of the real command, on distinct rows. A format's cost is the whole job with a task
that answers at once (sniffing, both passes over the input, the journal and the output), as a share of the
real job on as many rows. Exits 1 if a target is missed. Needs Linux or macOS.
"""

import argparse
import csv
import random
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from timing import run_command

from prompttrans.cli.task_options import TaskOptions
from prompttrans.fewshot.prediction import Prediction
from prompttrans.fewshot.spec import TaskSpec
from prompttrans.jobs import local
from prompttrans.jobs.job import Job
from prompttrans.jobs.labelling import Labelling
from prompttrans.tables import Format, Layout, Row, open_table, write_table

DEMO = Path(__file__).parents[1] / "demo"
MEMORY_GROWTH = 1.1
TIME_GROWTH = 1.1  # by the row: 11 times for 10 times the rows
FORMAT_SHARE = 0.05


def write_tickets(path: Path, count: int) -> None:
    with (DEMO / "tickets.csv").open(newline="", encoding="utf-8") as file:
        tickets = list(csv.DictReader(file))

    def rows() -> Iterator[Row]:
        rng = random.Random(0)
        for number in range(count):
            ticket = rng.choice(tickets)
            # The reference makes each text distinct, so that none is answered from the journal.
            yield ticket | {"id": f"{number:07d}", "text": f"{ticket['text']} Ref {1_000_000 + number}"}

    write_table(path, Layout(dict.fromkeys(tickets[0], str), line="text"), rows())


def real_job(folder: Path, count: int, model: str) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    write_tickets(folder / "rows.csv", count)
    options = ["--examples", DEMO / "examples.csv", "--model", model, "-o", folder / "out.csv"]
    cost = run_command("predict", folder / "rows.csv", *options)
    return cost.seconds, cost.peak_mib


@dataclass
class InstantTask:
    spec: TaskSpec
    fingerprint: str = ""

    def predict(self, texts: Sequence[str], **options: object) -> list[Prediction]:
        answer = Prediction(prediction="billing", confidence=0.9123, note="", probabilities={}, evidence=())
        return [answer] * len(texts)


def seconds_without_model(folder: Path, count: int, extension: str, task: InstantTask) -> float:
    job = Job(folder / f"rows.{extension}", folder / f"out.{extension}")
    write_tickets(job.input, count)
    start = time.perf_counter()
    with open_table(job.input) as table:
        local.run(Labelling(job, table, task.spec), task)
    local.clean_up(job)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--model", default="base")
    parser.add_argument("--rows", type=int, nargs=2, default=[10_000, 100_000], metavar=("FEW", "MANY"))
    args = parser.parse_args()
    few, many = args.rows

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        real_job(folder, 1, args.model)  # Downloads the model and warms the disk cache.
        jobs = {count: real_job(folder, count, args.model) for count in (few, many)}
        task = InstantTask(TaskOptions().read(DEMO / "examples.csv"))
        costs = {name: seconds_without_model(folder, many, name, task) for name in [*Format, "csv.gz"]}

    print("| Rows | Seconds | Peak MB |\n|---|---|---|")
    for count, (seconds, memory) in jobs.items():
        print(f"| {count:,} | {seconds:.1f} | {memory:.0f} |")
    slower, larger = (big / small for small, big in zip(jobs[few], jobs[many], strict=True))
    time_target = TIME_GROWTH * many / few
    print(f"\nTime grew {slower:.2f} times (target {time_target:.3g}).")
    print(f"Memory grew {larger:.3f} times (target {MEMORY_GROWTH}).\n")
    print(f"| Format, in and out | Seconds | Share of the job (target {FORMAT_SHARE:.0%}) |\n|---|---|---|")
    shares = {name: seconds / jobs[many][0] for name, seconds in costs.items()}
    for name, seconds in costs.items():
        print(f"| {name} | {seconds:.1f} | {shares[name]:.1%} |")
    if slower > time_target or larger > MEMORY_GROWTH or max(shares.values()) > FORMAT_SHARE:
        sys.exit("A target was missed.")


if __name__ == "__main__":
    main()

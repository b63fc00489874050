"""Run jobs on Ray Data. A file is the unit of work, and a worker runs it exactly as one machine would.

So a worker that replaces a lost one goes on from its journal. The files must be on storage that all share.
"""

import json
import logging
import socket
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from urllib.parse import urlsplit

import ray

from prompttrans.errors import InputError
from prompttrans.jobs import local
from prompttrans.jobs.job import Job
from prompttrans.jobs.labelling import Labelling, Task
from prompttrans.jobs.task_source import TaskSource
from prompttrans.tables import open_table


@dataclass(frozen=True)
class Outcome:
    job: Job
    rows: int
    notes: Counter[str]
    error: str  # Empty if the output was written.


@contextmanager
def connected(address: str) -> Iterator[None]:
    try:
        place = urlsplit(address if "://" in address else f"//{address}")
        if place.port:  # Ray itself would keep trying a mistyped address for minutes.
            socket.create_connection((place.hostname, place.port), timeout=10).close()
        ray.init(address=address, logging_level=logging.ERROR, log_to_driver=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach Ray at {address} ({error}). Check it with `ray status`.") from error
    try:
        yield
    finally:
        ray.shutdown()


def run(jobs: Sequence[Job], source: TaskSource, cpus: int) -> Iterator[Outcome]:
    """Yield each job's outcome as it ends. One bad file does not stop the others."""
    with TemporaryDirectory(prefix="prompttrans-") as scratch:
        source.load().save(Path(scratch, "task"))  # Compiled once, here, so that all run the same task.
        compiled = Path(scratch, "task").read_bytes()
    # Workers have other working directories.
    shared = [
        replace(job, input=job.input.absolute(), output=job.output and job.output.absolute()) for job in jobs
    ]
    if Path(source.model).is_dir():
        source = replace(source, model=str(Path(source.model).absolute()))
    largest_node = max(int(node["Resources"].get("CPU", 0)) for node in ray.nodes())

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    logging.getLogger("ray.data").setLevel(logging.ERROR)
    outcomes = ray.data.from_items(list(range(len(jobs))), override_num_blocks=len(jobs)).map(
        _Worker,
        fn_constructor_args=(shared, source, compiled),
        compute=ray.data.ActorPoolStrategy(min_size=1, max_size=len(jobs), max_tasks_in_flight_per_actor=1),
        num_cpus=min(cpus, largest_node or cpus),  # Ray would wait for ever for a node that is large enough.
        num_gpus=int(source.device.startswith("cuda")),
    )
    for row in outcomes.iter_rows():
        yield Outcome(jobs[row["item"]], row["rows"], Counter(json.loads(row["notes"])), row["error"])


@dataclass
class _Worker:
    jobs: Sequence[Job]
    source: TaskSource
    compiled: bytes

    @cached_property
    def task(self) -> Task:
        """Loaded on first use, so that a missing model is an outcome and not a worker that never starts."""
        with TemporaryDirectory(prefix="prompttrans-") as scratch:
            Path(scratch, "task").write_bytes(self.compiled)
            return replace(self.source, file=Path(scratch, "task")).load()

    def __call__(self, row: dict[str, Any]) -> dict[str, Any]:
        job = self.jobs[row["item"]]
        try:
            with open_table(job.input, job.reading) as table:
                labelling = Labelling(job, table, self.source.spec)
                local.run(labelling, self.task)
        except InputError as error:
            return row | {"rows": 0, "notes": "{}", "error": str(error)}
        return row | {"rows": table.size, "notes": json.dumps(labelling.notes), "error": ""}

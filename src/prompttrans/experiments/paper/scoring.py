"""Asking a prepared method every trial. Processes share the trials, and finished tasks are not redone."""

import time
from functools import partial
from random import Random

import torch
from accelerate.utils import gather_object

from prompttrans.data.metrics import score
from prompttrans.data.trials import TaskPool
from prompttrans.errors import InputError
from prompttrans.experiments.paper.method import Question, Solver
from prompttrans.experiments.paper.plan import Scoring
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.experiments.results import Record, Results


def score_solver(solver: Solver, scoring: Scoring, bench: Workbench) -> Record:
    """Each task's score in points, and the cost. The predictions stay in the run's folder."""
    answered, tasks = Results(bench.folder), scoring.run.column.test
    ask = partial(_ask, solver, scoring, bench)
    records = []
    with bench.progress(f"Scoring {scoring.name}", len(tasks)) as advance:
        for pool in tasks:
            name = f"{scoring.name}.{pool.task.name}"
            if (record := answered.find(name, scoring.identity)) is None:
                record = ask(pool)
                if bench.accelerator.is_main_process:
                    answered.keep(name, scoring.identity, record)
            records.append(record)
            advance(1)
    return {
        "tasks": {pool.task.name: record["score"] for pool, record in zip(tasks, records, strict=True)},
        "queries": sum(len(record["predictions"]) for record in records),
        "seconds": round(sum(record["seconds"] for record in records), 3),
        "hardware": "; ".join(sorted({record["hardware"] for record in records})),
        "backbone_parameters": solver.backbone_parameters,
        "tuned_parameters": solver.tuned_parameters,
    }


def _ask(solver: Solver, scoring: Scoring, bench: Workbench, pool: TaskPool) -> Record:
    accelerator, task, seed = bench.accelerator, pool.task, bench.recipe.seed
    trials, own, start = scoring.trials(pool, seed), [], time.perf_counter()
    for number in range(accelerator.process_index, len(trials), accelerator.num_processes):
        torch.manual_seed(Random(f"{task.name} {number} {seed}").getrandbits(63))
        queries = [item.input for item in trials[number].queries]
        answers = solver.answer(Question(trials[number].support, queries, task.is_classification))
        if len(answers) != len(queries) or not all(isinstance(answer, str) for answer in answers):
            raise InputError(f"{scoring.run.row} must answer with one string for each query.")
        own.append((number, answers))
    predictions = [answer for _, answers in sorted(gather_object(own)) for answer in answers]
    seconds = time.perf_counter() - start
    references = [item.outputs for trial in trials for item in trial.queries]
    return {
        "score": 100 * score(task.metric, predictions, references),
        "seconds": seconds,
        "hardware": _hardware(bench),
        "predictions": predictions,
    }


def _hardware(bench: Workbench) -> str:
    device, processes = bench.accelerator.device, bench.accelerator.num_processes
    if device.type == "cuda":
        return f"{processes} × {torch.cuda.get_device_name(device)}"
    return f"{processes * torch.get_num_threads()} × {device.type.upper()} thread"

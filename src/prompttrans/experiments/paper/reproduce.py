"""Making the runs that a folder lacks, and writing its results and report."""

import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from pathlib import Path

import torch

from prompttrans.errors import InputError
from prompttrans.experiments.paper.outcomes import Outcomes
from prompttrans.experiments.paper.plan import Run, Scoring, plan_runs
from prompttrans.experiments.paper.recipe import ReproduceRecipe
from prompttrans.experiments.paper.scoring import score_solver
from prompttrans.experiments.paper.sections import report_sections
from prompttrans.experiments.paper.workbench import Workbench
from prompttrans.experiments.report import write_report
from prompttrans.experiments.results import Record, Results
from prompttrans.t5.process import tune_for_training
from prompttrans.training.loop import start_accelerator
from prompttrans.training.steps import Bar

logger = logging.getLogger(__name__)


def _no_bar(title: str, total: int) -> AbstractContextManager[Callable[[int], None]]:
    return nullcontext(lambda _: None)


def reproduce(
    recipe: ReproduceRecipe,
    data: Path,
    output: Path,
    only: Sequence[str] | None = None,
    device: str = "auto",
    progress: Bar = _no_bar,
) -> list[Record]:
    """Run the rows or methods that `only` names: all for None, and none for an empty list.

    The results and the report cover whatever has finished in `output`. The main process returns the records.
    """
    runs = plan_runs(recipe, data)
    names = {name for run in runs for name in (run.row, run.method_name)}
    if unknown := sorted(set(only or ()) - names):
        raise InputError(f"The recipe has no method {unknown[0]}. Use one of: {', '.join(sorted(names))}.")
    accelerator = start_accelerator(device)
    tune_for_training()  # Here, so that a row's time does not depend on which rows ran before it.
    results, main = Results(output), accelerator.is_main_process
    pending: dict[str, Scoring] = {}
    for run in runs:
        for scoring in run.scorings():
            finished = results.find(scoring.name, scoring.identity) is not None
            if not finished and (only is None or {run.row, run.method_name} & set(only)):
                pending.setdefault(scoring.name, scoring)
    accelerator.wait_for_everyone()  # All agree on what is pending before any of it is written.
    if main:
        for gap in dict.fromkeys(gap for run in runs for gap in run.column.partition.gaps()):
            logger.warning("%s", gap)

    for run, scorings in groupby(pending.values(), lambda scoring: scoring.run):
        if run.method.needs_all_devices and accelerator.num_processes > 1:
            if main:
                logger.warning("Skipping %s, which needs all devices. Run it in a single process.", run.name)
            continue
        column = run.column
        identity = json.dumps([run.identity, column.setting.shots], sort_keys=True, default=str)
        bench = Workbench(
            recipe,
            accelerator,
            progress if main else _no_bar,
            folder=output / "runs" / run.name,
            identity=hashlib.sha256(identity.encode()).hexdigest(),
            data=data,
            # Other methods' scores are shared between partitions, so they must not depend on these.
            tasks=column.train if run.method.meta_trained else [],
            shots=column.setting.shots,
            steps=column.steps,
        )
        _make_run(run, list(scorings), bench, results)
        accelerator.free_memory()  # It holds on to every model that it has trained.
    if not main:
        return []
    outcomes = Outcomes(runs, results)
    results.write(records := outcomes.records())
    write_report(output, "The PromptTrans paper, reproduced", report_sections(recipe, outcomes), "paper")
    return records


def _make_run(run: Run, scorings: list[Scoring], bench: Workbench, results: Results) -> None:
    """A function of its own, so that one model is freed before the next is loaded."""
    main = bench.accelerator.is_main_process
    if main:
        logger.info("Running %s", run.name)
    torch.manual_seed(bench.recipe.seed)
    solver = run.method.prepare(bench)
    for scoring in scorings:
        result = score_solver(solver, scoring, bench)
        if main:
            results.keep(scoring.name, scoring.identity, result)

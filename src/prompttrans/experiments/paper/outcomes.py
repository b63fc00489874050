"""Finished scorings, their Avg and wGMRG with intervals over tasks, and the records of `results.json`."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from prompttrans.data.metrics import group_ratios, wgmrg
from prompttrans.experiments.intervals import Estimate, bootstrap, bootstrap_mean
from prompttrans.experiments.paper.plan import Column, Run, Scoring
from prompttrans.experiments.paper.recipe import BASELINE
from prompttrans.experiments.results import Record, Results


@dataclass(frozen=True)
class Outcome:
    scoring: Scoring
    stored: Record
    scores: dict[str, float]  # by task. An undefined one counts as 0.

    @property
    def groups(self) -> list[str]:
        metrics = {pool.task.name: pool.task.metric for pool in self.scoring.run.column.test}
        return [metrics[task] for task in self.scores]

    @property
    def minutes(self) -> float:
        """For 2,000 queries, the size of the paper's test sets."""
        return self.stored["seconds"] / 60 * 2000 / self.stored["queries"]

    def without(self, tasks: Collection[str]) -> Self:
        return replace(self, scores={task: own for task, own in self.scores.items() if task not in tasks})

    def avg(self) -> Estimate:
        return bootstrap_mean(list(self.scores.values()))

    def ratios(self, baseline: "Outcome") -> dict[str, tuple[float, int]]:
        return group_ratios(list(self.scores.values()), list(baseline.scores.values()), self.groups)

    def wgmrg(self, baseline: "Outcome") -> Estimate:
        """In percent. Both methods are resampled on the same tasks."""
        columns = [
            np.array(x) for x in (list(self.scores.values()), list(baseline.scores.values()), self.groups)
        ]
        return bootstrap(
            lambda tasks: 100 * wgmrg(group_ratios(*(x[tasks].tolist() for x in columns))), len(self.scores)
        )

    def left_out(self, baseline: "Outcome") -> list[str]:
        """The groups that wGMRG leaves out. With no usable group it is -100% or undefined instead."""
        ratios = self.ratios(baseline)
        unusable = [group for group, (ratio, _) in ratios.items() if not ratio > 0]
        return unusable if len(unusable) < len(ratios) else []


class Outcomes:
    def __init__(self, runs: Sequence[Run], results: Results):
        self.runs = runs
        self.columns = list(dict.fromkeys(run.column for run in runs))
        self.finished: dict[Scoring, Outcome] = {}
        for scoring in (scoring for run in runs for scoring in run.scorings()):
            if (stored := results.find(scoring.name, scoring.identity)) is not None:
                scores = {task: own or 0.0 for task, own in stored["tasks"].items()}
                self.finished[scoring] = Outcome(scoring, stored, scores)

    def rows(self, column: Column | None = None) -> list[Run]:
        """The runs that are no variant, of one column or of all."""
        return [run for run in self.runs if not run.variant and column in (None, run.column)]

    def of(self, run: Run | None, shots: int | None = None, permuted: bool = False) -> Outcome | None:
        return self.finished.get(Scoring(run, shots or run.column.setting.shots, permuted)) if run else None

    def baseline(self, column: Column, shots: int | None = None) -> Outcome | None:
        return self.of(next((run for run in self.rows(column) if run.row == BASELINE), None), shots)

    def records(self) -> list[Record]:
        records = []
        for scoring, outcome in self.finished.items():
            run, column = scoring.run, scoring.run.column
            baseline, avg = self.baseline(column, scoring.shots), outcome.avg()
            gain = outcome.wgmrg(baseline) if baseline else Estimate(math.nan)
            records.append(
                {
                    "method": run.method_name,
                    "row": run.row,
                    "variant": run.variant,
                    "backbone": run.method.backbone,
                    "partition": column.partition.name,
                    "shots": scoring.shots,
                    "trained_shots": column.setting.shots if run.method.meta_trained else None,
                    "permuted": scoring.permuted,
                    "avg": avg.value,
                    "avg_interval": avg.interval,
                    "wgmrg": gain.value,
                    "wgmrg_interval": gain.interval,
                    "wgmrg_left_out": outcome.left_out(baseline) if baseline else [],
                    "missing_test_tasks": column.partition.missing_test,
                    "missing_train_tasks": column.partition.missing_train if run.method.meta_trained else [],
                    **outcome.stored,
                }
            )
        return records

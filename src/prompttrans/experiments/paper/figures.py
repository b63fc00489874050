"""The paper's figures. Its text gives no numbers for them, so they show only ours."""

from prompttrans.experiments.intervals import Estimate
from prompttrans.experiments.paper.outcomes import Outcomes
from prompttrans.experiments.paper.plan import Column
from prompttrans.experiments.paper.recipe import BASELINE
from prompttrans.experiments.paper.tables import heading
from prompttrans.experiments.plots import Bars, Lines

_TASKS_A_PLOT = 20


def gain_by_group(outcomes: Outcomes, column: Column) -> list[Bars]:
    """Figure 4: each group's ratio to the power of its share of the tasks, less one."""
    if not (baseline := outcomes.baseline(column)):
        return []
    series = {
        run.row: {
            f"{group} ({size})": Estimate(100 * (ratio ** (size / len(column.test)) - 1))
            for group, (ratio, size) in outcome.ratios(baseline).items()
            if ratio >= 0
        }
        for run in outcomes.rows(column)
        if run.row != BASELINE and (outcome := outcomes.of(run))
    }
    return (
        [Bars(series, f"Weighted gain over {BASELINE}, %", heading(column))] if any(series.values()) else []
    )


def support_size(outcomes: Outcomes, column: Column) -> list[Lines]:
    """Figure 5."""
    sizes = {column.setting.shots, *column.setting.support_sizes}
    series = {
        run.row: {float(size): outcome.avg() for size in sizes if (outcome := outcomes.of(run, size))}
        for run in outcomes.rows(column)
    }
    series = {row: own for row, own in series.items() if len(own) > 1}
    return [Lines(series, "Examples at inference", "Avg", heading(column), log_x=True)] if series else []


def by_task(outcomes: Outcomes, column: Column) -> list[Bars]:
    """Figures 6 to 9."""
    done = {run.row: outcome for run in outcomes.rows(column) if (outcome := outcomes.of(run))}
    tasks = [pool.task for pool in column.test if done]
    return [
        Bars(
            {
                row: {
                    f"{task.name} ({task.metric})": Estimate(outcome.scores[task.name])
                    for task in tasks[start : start + _TASKS_A_PLOT]
                }
                for row, outcome in done.items()
            },
            "Score",
            heading(column) + ", continued" * (start > 0),
        )
        for start in range(0, len(tasks), _TASKS_A_PLOT)
    ]

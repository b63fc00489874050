"""The report's sections, and the words around their tables and figures."""

import re
from collections.abc import Callable, Collection, Iterator, Sequence

from prompttrans.experiments.paper import figures, published, tables
from prompttrans.experiments.paper.claims import claims
from prompttrans.experiments.paper.outcomes import Outcomes
from prompttrans.experiments.paper.plan import Column
from prompttrans.experiments.paper.recipe import BASELINE, ReproduceRecipe
from prompttrans.experiments.plots import Bars, Lines
from prompttrans.experiments.report import Section, Table

_T5_1_0 = re.compile(r"(.*/)?t5-(small|base|large|3b|11b)")


def report_sections(recipe: ReproduceRecipe, outcomes: Outcomes) -> list[Section]:
    def drawn(figure: Callable[[Outcomes, Column], Sequence[Bars | Lines]]) -> Sequence[str | Bars | Lines]:
        plots = [plot for column in outcomes.columns for plot in figure(outcomes, column)]
        return plots or ["There is nothing to draw yet."]

    def ablation(paper: Collection[str], layouts: bool) -> list[str | Table]:
        variants = [run for run in outcomes.runs if run.variant and ("layout" in run.variant) == layouts]
        return [
            *["This recipe has no such variants."] * (not variants),
            tables.ablation(outcomes, paper, variants),
        ]

    reduced = [table for column in outcomes.columns if (table := tables.reduced_test_set(outcomes, column))]
    return [
        Section("Setup", [_READING, _setup(recipe, outcomes), *_caveats(recipe, outcomes)]),
        Section("Table 1: main results", [*tables.main_results(outcomes), *_score_notes(outcomes)]),
        Section("Table 1: cost", [_TIMES, tables.costs(outcomes)]),
        Section("The paper's claims", [_CLAIMS, *(claims(outcomes, column) for column in outcomes.columns)]),
        Section("Table 2: prompt lengths", ablation(published.PROMPT_LENGTHS, layouts=False)),
        Section("Table 3: layouts", ablation(published.LAYOUTS, layouts=True)),
        Section("Table 4: permuted outputs", [tables.permuted_outputs(outcomes)]),
        Section("Figure 4: gain by task group", [_GROUPS, *drawn(figures.gain_by_group)]),
        Section("Figure 5: support size", drawn(figures.support_size)),
        Section("Figures 6 to 9: scores by task", drawn(figures.by_task)),
        Section("Instruction-tuned models", [_REDUCED, *reduced]),
    ]


def _setup(recipe: ReproduceRecipe, outcomes: Outcomes) -> Table:
    trained = {
        run.column for run in outcomes.runs if run.method.meta_trained and run.method_name != "compiled"
    }
    rows = [
        [
            tables.heading(column),
            str(len(column.train)),
            f"{column.steps:,} steps of {recipe.training.batch} episodes" if column in trained else "",
            str(len(column.test)),
            f"{column.setting.support_sets} × {column.setting.queries}",
        ]
        for column in outcomes.columns
    ]
    return Table(["Setting", "Training tasks", "Meta-training", "Test tasks", "Support sets × queries"], rows)


def _caveats(recipe: ReproduceRecipe, outcomes: Outcomes) -> list[str]:
    notes = ["No training task shares source text with a test task."] * recipe.family_clean
    for run in outcomes.runs:
        if "flan" in run.method.backbone.lower():
            notes.append("Flan-T5 was trained on several of CrossFit's test tasks, which flatters it.")
        if run.method_name == "compiled":
            notes.append("The method compiled is not the paper's. It trains on episodes of its own recipe.")
    for column in outcomes.columns:
        notes += column.partition.gaps()
        notes += [f"{note}: {', '.join(tasks)}." for note, tasks in _task_notes(outcomes, column) if tasks]
        if not all(pool.task.is_seeded for pool in column.test):
            notes.append("The data are not in CrossFit's official splits, so scores compare only roughly.")
    return list(dict.fromkeys(notes))


def _task_notes(outcomes: Outcomes, column: Column) -> Iterator[tuple[str, list[str]]]:
    """What may flatter or thin a score, and the tasks that it touches."""
    partition, setting = column.partition, column.setting
    families = {task.family for task in partition.train}
    yield (
        f"These test tasks of {partition.name} share source text with training tasks",
        [task.name for task in partition.test if task.family in families],
    )
    if any(_T5_1_0.fullmatch(run.method.backbone) for run in outcomes.rows(column)):
        yield (
            "T5 1.0 was pre-trained on GLUE and SuperGLUE, the source of these test tasks",
            [task.name for task in partition.test if task.name.startswith(("glue-", "superglue-"))],
        )
    yield (
        f"These tasks have fewer than {setting.shots} examples",
        [pool.task.name for pool in column.train + column.test if len(pool.examples) < setting.shots],
    )
    yield (
        f"These tasks have fewer than {setting.queries} queries",
        [pool.task.name for pool in column.test if len(pool.queries) < setting.queries],
    )


def _score_notes(outcomes: Outcomes) -> list[str]:
    notes = []
    for scoring, outcome in outcomes.finished.items():
        if undefined := [task for task, own in outcome.stored["tasks"].items() if own is None]:
            notes.append(f"{scoring.name} has no defined score on {', '.join(undefined)}, which counts as 0.")
        baseline = outcomes.baseline(scoring.run.column)
        if baseline and scoring.shots == baseline.scoring.shots and (groups := outcome.left_out(baseline)):
            notes.append(f"wGMRG of {scoring.name} leaves out {', '.join(groups)}: no positive ratio.")
    return list(dict.fromkeys(notes))


_READING = (
    "Our figures are in bold, over their 95% bootstrap intervals across test tasks. The paper's follow; its "
    "backbone is T5-large. Avg is the mean of the tasks' own metrics, in points. wGMRG is the weighted "
    f"geometric mean, over the groups of tasks that share a metric, of the gain over {BASELINE}."
)
_TIMES = (
    "The paper's times are on eight A100s, with a new support set for every query. Queries that share a "
    "support set also share its translation or fine-tuning. Models that run through transformers answer one "
    "query at a time, and without our int8 kernels."
)
_CLAIMS = (
    "A claim held if the whole interval of its margin is above zero, and did not if all of it is below. "
    "The intervals leave out the variation between training seeds."
)
_GROUPS = "A group is the tasks that share a metric. Their number is in brackets."
_REDUCED = (
    "The reduced test set leaves out the tasks whose sources T0 was trained on. On those of the partition "
    "random, the paper has "
    + " and ".join(
        f"{row} {-points} points (wGMRG {-percent}%)"
        for row, (points, percent) in published.BEHIND_ON_REDUCED_SET.items()
    )
    + " behind PromptTrans."
)

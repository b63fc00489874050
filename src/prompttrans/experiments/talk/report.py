"""The talk's tables as a report."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from prompttrans.data.t5.formats import BENCHMARKS
from prompttrans.data.t5.tasks import Task
from prompttrans.experiments.intervals import bootstrap_mean
from prompttrans.experiments.plots import Bars
from prompttrans.experiments.report import Score, Section, Table, write_report
from prompttrans.experiments.results import Record
from prompttrans.experiments.talk.variants import AblateRecipe, TalkTable


def write_talk_report(
    folder: Path, recipe: AblateRecipe, benchmarks: Mapping[str, Sequence[Task]], records: Sequence[Record]
) -> Path:
    # The talk's figure belongs beside a column only if that has exactly the talk's tasks.
    places = {
        column: place
        for column, tasks in benchmarks.items()
        for place, members in enumerate(BENCHMARKS.values())
        if sorted(task.name for task in tasks if task.is_talks) == sorted(members)
        and len(tasks) == len(members)
    }
    sections = [
        _section(
            table,
            [record for record in records if record["table"] == name],
            list(benchmarks),
            places,
            recipe.seeds,
        )
        for name, table in recipe.chosen().items()
    ]
    return write_report(folder, "The T5 study", [_method(recipe, benchmarks), *sections], source="talk")


def _method(recipe: AblateRecipe, benchmarks: Mapping[str, Sequence[Task]]) -> Section:
    pre, fine = (
        f"{stage.loop.steps:,} steps of {stage.loop.batches_per_step * stage.batch_tokens:,} tokens"
        for stage in (recipe.pretrain, recipe.finetune)
    )
    shape = ", ".join(f"{name} {value}" for name, value in recipe.pretrain.model.shape().items())
    tested = f"at most {recipe.test_rows:,} of its" if recipe.test_rows else "its"
    paragraphs = [
        f"The baseline ({shape}) is pre-trained with {recipe.pretrain.objective.name} for {pre}, and then "
        f"fine-tuned on each column's tasks for {fine}. Each task's checkpoint is chosen on its dev rows and "
        f"scored on {tested} test rows.",
        "A cell is the mean over its tasks and seeds, with a bootstrap interval over the seeds; with few "
        "seeds that is little more than their range. The talk's figures are for its own sizes, and stand "
        "only beside columns that have all of its tasks.",
    ]
    if recipe.examples_scale != 1 and "mixing" in recipe.chosen():
        paragraphs.append(f"Each K is {recipe.examples_scale:g} times the one that its row names.")
    rows = [[column, ", ".join(task.name for task in tasks)] for column, tasks in benchmarks.items()]
    return Section("Method", [*paragraphs, Table(["Column", "Tasks"], rows)])


def _section(
    table: TalkTable, records: Sequence[Record], columns: Sequence[str], places: Mapping[str, int], seeds: int
) -> Section:
    rows, bars = [], {}
    for row in table.rows:
        own = [record for record in records if record["row"] == row.name]
        scores = {
            column: [record["score"] for record in own if record["benchmark"] == column] for column in columns
        }
        means = {column: bootstrap_mean(found) for column, found in scores.items() if found}
        cells = [
            Score(
                means.get(column),
                row.published[places[column]] if row.published and column in places else None,
            )
            for column in columns
        ]
        parameters = f"{own[0]['parameters'] / 1e6:.2f}M" if own else ""
        rows.append([row.name, parameters, f"{min(map(len, scores.values()))} of {seeds}", *cells])
        if means:
            bars[row.name] = means
    listing = Table(["", "Parameters", "Seeds done", *columns], rows)  # type: ignore[arg-type]
    return Section(table.title, [listing, Bars(bars, "score")] if bars else [listing])

"""The paper's tables, with its figures beside ours."""

from collections.abc import Collection, Sequence

from prompttrans.data.crossfit import SEEN_BY_T0
from prompttrans.experiments.intervals import Estimate, bootstrap_mean
from prompttrans.experiments.paper import published
from prompttrans.experiments.paper.outcomes import Outcome, Outcomes
from prompttrans.experiments.paper.plan import Column, Run
from prompttrans.experiments.paper.published import Figures, figures, figures_in, paper_row
from prompttrans.experiments.paper.recipe import BASELINE
from prompttrans.experiments.report import Score, Table

_PERCENT = "+.1f"


def heading(column: Column) -> str:
    """Says so if the average is over fewer tasks than the partition's."""
    have, lack = len(column.test), len(column.partition.missing_test)
    partial = f" (only {have} of {have + lack} tasks)" if lack else ""
    return f"{column.partition.name}, {column.setting.shots}-shot{partial}"


def _cells(outcomes: Outcomes, outcome: Outcome | None, paper: Figures) -> list[Score]:
    baseline = outcome and outcomes.baseline(outcome.scoring.run.column)
    gain = outcome.wgmrg(baseline) if outcome and baseline else None
    return [Score(outcome.avg() if outcome else None, paper[0]), Score(gain, paper[1], _PERCENT)]


def _labelled_rows(outcomes: Outcomes) -> list[tuple[list[str], str, list[Run]]]:
    """Labels, the paper's row and our runs: first for each of our rows, then for the paper's others."""
    ours: dict[str, list[Run]] = {}
    for run in outcomes.rows():
        ours.setdefault(run.row, []).append(run)
    rows = [([row, runs[0].method.backbone], paper_row(runs[0]), runs) for row, runs in ours.items()]
    covered = {name for _, name, _ in rows}
    return rows + [([name, ""], name, []) for name in published.COSTS if name not in covered]


def main_results(outcomes: Outcomes) -> list[Table]:
    columns, rows = outcomes.columns, _labelled_rows(outcomes)
    cells = [
        [
            _cells(outcomes, outcomes.of(next((r for r in runs if r.column is c), None)), figures_in(c, name))
            for c in columns
        ]
        for _, name, runs in rows
    ]
    if len(columns) == 1:
        lines: list[list[str | Score]] = [[*row[0], *own[0]] for row, own in zip(rows, cells, strict=True)]
        return [Table(["Method", "Backbone", "Avg", "wGMRG, %"], lines, heading(columns[0]))]
    return [
        Table(
            ["Method", "Backbone", *map(heading, columns)],
            [[*row[0], *(pair[side] for pair in own)] for row, own in zip(rows, cells, strict=True)],
            caption,
        )
        for side, caption in enumerate(["Avg", "wGMRG, %"])
    ]


def costs(outcomes: Outcomes) -> Table:
    lines: list[list[str | Score]] = []
    for labels, name, runs in _labelled_rows(outcomes):
        if done := [outcome for run in runs if (outcome := outcomes.of(run))]:
            sizes = [done[0].stored[f"{part}_parameters"] / 1e6 for part in ("backbone", "tuned")]
            ours = [*sizes, sum(outcome.minutes for outcome in done) / len(done)]
            paper = published.COSTS.get(name, (None,) * 3)
            cells = [
                Score(Estimate(own), theirs, spec)
                for own, theirs, spec in zip(ours, paper, (",.0f", ",.2f", ",.1f"), strict=True)
            ]
            lines.append([labels[0], *cells, "; ".join(sorted({o.stored["hardware"] for o in done}))])
    header = ["Method", "Backbone, M", "Tuned, M", "Minutes for 2,000 queries", "Our hardware"]
    return Table(header, lines)


def _study(
    outcomes: Outcomes, columns: Sequence[Column], rows: Sequence[tuple[str, str, bool, Sequence[Run]]]
) -> Table:
    """Each row is a label, the paper's row, whether outputs are permuted, and our runs.

    The paper's studies are on the partition `random`. If ours are not, its figures get columns of their own.
    """
    apart = [] if any(column.partition.name == "random" for column in columns) else [8, 16]
    lines: list[list[str | Score]] = []
    for label, name, permuted, runs in rows:
        lines.append([label])
        for column in columns:
            outcome = outcomes.of(next((run for run in runs if run.column is column), None), None, permuted)
            lines[-1] += _cells(outcomes, outcome, figures_in(column, name, permuted))
        for avg, gain in (figures(name, "random", shots, permuted) for shots in apart):
            lines[-1].append("" if avg is None else f"{avg} ({gain:+.1f}%)".replace("-", "−"))
    header = [title for column in columns for title in (f"Avg: {heading(column)}", "wGMRG, %")]
    return Table(["Row", *header, *(f"Paper: random, {shots}-shot" for shots in apart)], lines)


def ablation(outcomes: Outcomes, paper: Collection[str], variants: Sequence[Run]) -> Table:
    rows = [(BASELINE, "PromptTrans", False, [run for run in outcomes.rows() if run.row == BASELINE])]
    for name in dict.fromkeys([*paper, *map(paper_row, variants)]):
        rows.append((name, name, False, [run for run in variants if paper_row(run) == name]))
    return _study(outcomes, list(dict.fromkeys(run.column for run in variants)), rows)


def permuted_outputs(outcomes: Outcomes) -> Table:
    rows = [
        (labels[0] + ", permuted" * permuted, name, permuted, runs)
        for labels, name, runs in _labelled_rows(outcomes)
        if runs and runs[0].method.meta_trained
        for permuted in (False, True)
    ]
    return _study(outcomes, [column for column in outcomes.columns if column.setting.permute], rows)


def reduced_test_set(outcomes: Outcomes, column: Column) -> Table | None:
    kept = sum(pool.task.name not in SEEN_BY_T0 for pool in column.test)
    if not 0 < kept < len(column.test):
        return None
    full = outcomes.baseline(column)
    baseline = full and full.without(SEEN_BY_T0)
    lines: list[list[str | Score]] = []
    for run in outcomes.rows(column):
        if whole := outcomes.of(run):
            own, lead, gain = whole.without(SEEN_BY_T0), None, None
            if baseline:
                lead = bootstrap_mean([own.scores[task] - base for task, base in baseline.scores.items()])
                gain = own.wgmrg(baseline)
            paper = published.BEHIND_ON_REDUCED_SET if column.partition.name == "random" else {}
            points, percent = paper.get(paper_row(run), (None, None))
            scores = Score(own.avg()), Score(lead, points, _PERCENT), Score(gain, percent, _PERCENT)
            lines.append([run.row, run.method.backbone, *scores])
    header = ["Method", "Backbone", "Avg", f"Points above {BASELINE}", "wGMRG, %"]
    return Table(header, lines, f"{heading(column)}: the {kept} tasks left") if lines else None

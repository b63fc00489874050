"""The paper's claims, each judged by a paired bootstrap over tasks."""

from collections.abc import Collection, Iterator

from prompttrans.data.crossfit import SEEN_BY_T0
from prompttrans.experiments.intervals import Estimate, bootstrap_mean
from prompttrans.experiments.paper.outcomes import Outcome, Outcomes
from prompttrans.experiments.paper.plan import Column
from prompttrans.experiments.paper.published import paper_row
from prompttrans.experiments.paper.tables import heading
from prompttrans.experiments.report import Score, Table

Margins = dict[str, float] | None  # by task, in points; above zero is as the paper says
_NEAR_ZERO = 5  # points. The paper's highest such Avg is 3.


def _lead(first: Outcome | None, second: Outcome | None, without: Collection[str] = ()) -> Margins:
    if not (first and second):
        return None
    return {task: own - second.scores[task] for task, own in first.without(without).scores.items()}


def _margins(outcomes: Outcomes, column: Column) -> Iterator[tuple[str, Margins]]:
    runs = {paper_row(run): run for run in outcomes.runs if run.column is column}
    ours = outcomes.baseline(column)

    def lead_over(row: str, without: Collection[str] = ()) -> Margins:
        return _lead(ours, outcomes.of(runs.get(row)), without)

    untouched = outcomes.of(runs.get("T5-large"))
    below = {task: _NEAR_ZERO - own for task, own in untouched.scores.items()} if untouched else None
    yield f"The untouched backbone scores near zero (under {_NEAR_ZERO})", below
    yield "PromptTrans beats its untouched backbone", lead_over("T5-large")
    for row in ("MetaICL-Finetune", "MetaICL-PT", "INF-FT", "OPT-13B"):
        yield f"PromptTrans beats {row}", lead_over(row)
    for row in ("Flan-T5-xxl", "T0++"):
        yield f"PromptTrans beats {row} on the reduced test set", lead_over(row, SEEN_BY_T0)
    yield "Removing p_g hurts", lead_over("global_prompt = 0")
    yield "Removing p_e hurts", lead_over("encoder_prompt = 0")
    yield "Removing the examples' text hurts", lead_over("layout = replace-all")
    permuted = outcomes.of(runs.get("PromptTrans"), permuted=True)
    yield "Permuting the examples' outputs hurts PromptTrans", _lead(ours, permuted)

    fewest = min([column.setting.shots, *column.setting.support_sizes])
    own, *others = (
        _lead(outcomes.of(runs.get(row)), outcomes.of(runs.get(row), fewest))
        for row in ("PromptTrans", "MetaICL-Finetune", "MetaICL-PT")
    )
    for row, theirs in zip(("MetaICL-Finetune", "MetaICL-PT"), others, strict=True):
        less = {task: theirs[task] - own[task] for task in own} if own and theirs else None
        yield (
            f"With the fewest examples it loses less than {row}",
            less if fewest < column.setting.shots else None,
        )


def verdict(margin: Estimate) -> str:
    """
    >>> [verdict(Estimate(0, interval)) for interval in [(1, 3), (-1, 3), (-3, -1), None]]
    ['held', 'unclear', 'did not hold', 'unclear']
    """
    low, high = margin.interval or (0, 0)
    return "held" if low > 0 else "did not hold" if high < 0 else "unclear"


def claims(outcomes: Outcomes, column: Column) -> Table:
    lines: list[list[str | Score]] = []
    for claim, margins in _margins(outcomes, column):
        margin = bootstrap_mean(list(margins.values())) if margins else None
        lines.append(
            [claim, verdict(margin), Score(margin, format="+.1f")] if margin else [claim, "not run", ""]
        )
    return Table(["Claim", "Here", "Margin, points"], lines, heading(column))

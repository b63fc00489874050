"""A check's results in words and rows, shared by the terminal and the page."""

from dataclasses import dataclass, field

from prompttrans.fewshot.check import CheckReport, ClassScore
from prompttrans.fewshot.prediction import quoted

MAX_MATRIX_CLASSES = 12  # More would not fit, so the commonest confusions are listed instead.
_MAX_CONFUSIONS = 15


@dataclass(frozen=True)
class Section:
    title: str
    advice: str
    header: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    numeric: range = range(0)  # the columns that hold figures


def headline(report: CheckReport) -> str:
    if report.accuracy is None:
        return "Not measured"
    return f"{report.metric.capitalize()}: {percent(report.accuracy)} (95% interval {span(report.interval)})"


def basis(report: CheckReport) -> str:
    if not report.tested:
        return "No example could be held out. Give each class at least two different examples."
    sentences = [
        f"From {report.tested:,} of {report.examples:,} examples, each held out before it was answered."
    ]
    if report.unmeasured:
        count = f"{len(report.unmeasured):,} of {len(report.classes):,}"
        sentences.append(f"Unmeasured classes ({count}) are left out of the figure.")
    return " ".join(sentences)


def classes(report: CheckReport) -> Section:
    rows = [
        [
            s.label,
            f"{s.examples:,}",
            percent(s.recall),
            span(s.interval),
            percent(s.precision),
            _remark(report, s),
        ]
        for s in weakest_first(report)
    ]
    advice = "Recall is how much of a class is found. Precision is how often that answer is right."
    return Section(
        "Classes", advice, ["Class", "Examples", "Recall", "Interval", "Precision", "Note"], rows, range(1, 5)
    )


def confusion(report: CheckReport) -> Section:
    labels = [score.label for score in report.classes]
    if len(labels) <= MAX_MATRIX_CLASSES:
        rows = [[label, *(str(row.get(x, "·")) for x in labels)] for label, row in report.confusion.items()]
        advice = "Rows are your labels, and columns are the predictions."
        return Section("Confusion", advice, ["", *labels], rows, range(1, len(labels) + 1))
    pairs = [
        (label, x, count) for label, row in report.confusion.items() for x, count in row.items() if x != label
    ]
    rows = [
        [label, x, str(count)] for label, x, count in sorted(pairs, key=lambda p: -p[2])[:_MAX_CONFUSIONS]
    ]
    return Section(
        "Confusion", "The commonest mistakes.", ["Label", "Predicted", "Examples"], rows, range(2, 3)
    )


def thresholds(report: CheckReport) -> Section:
    rows, last = [], None
    for t in report.thresholds:
        if t.tested and t.tested != last:  # A threshold that changes nothing is not worth a line.
            rows.append([f"{t.confidence:g}", percent(t.coverage), percent(t.accuracy), f"{t.tested:,}"])
        last = t.tested
    advice = "What predict --min-confidence would do. A line that rests on few examples is rough."
    return Section("Confidence", advice, ["Minimum", "Rows kept", "Accuracy", "Examples"], rows, range(4))


def suspects(report: CheckReport) -> Section:
    rows = [
        [
            quoted(s.text),
            quoted(s.label),
            quoted(s.prediction),
            "also has another label" if s.conflicting else f"{percent(s.confidence)} sure",
        ]
        for s in report.suspects
    ]
    advice = "The other examples disagree with these. Correct a wrong label; keep a right one, as it teaches."
    return Section("Possibly mislabelled", advice, ["Text", "Label", "Predicted", "Why"], rows)


def weakest_first(report: CheckReport) -> list[ClassScore]:
    return sorted(report.classes, key=lambda score: -1 if score.recall is None else score.recall)


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.0%}"


def span(interval: tuple[float, float] | None) -> str:
    return " to ".join(map(percent, interval)) if interval else "-"


def _remark(report: CheckReport, score: ClassScore) -> str:
    if not score.tested:
        return "unmeasured: add examples"
    rival = next((answer for answer in report.confusion.get(score.label, ()) if answer != score.label), None)
    return (f"weak: taken for {rival}" if rival else "weak") if score.weak else ""

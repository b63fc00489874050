"""A check's results as one HTML file, with no script and nothing to fetch."""

import base64
import io
from importlib.resources import files

from jinja2 import Environment, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from prompttrans.fewshot import check_text
from prompttrans.fewshot.check import CheckReport


def render_page(report: CheckReport, title: str) -> str:
    source = files(__package__).joinpath("check_page.html").read_text("utf-8")
    template = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True).from_string(source)
    return template.render(title=title, report=report, text=check_text, chart=_threshold_chart(report))


def _threshold_chart(report: CheckReport) -> str:
    """An SVG in base 64. Users' text stays out: matplotlib reads `$` as maths, and lacks most scripts."""
    axes = (figure := Figure(figsize=(4.6, 3.4), layout="constrained")).subplots()
    measured = {t.confidence: t.accuracy for t in report.thresholds if t.accuracy is not None}
    axes.plot(list(measured), list(measured.values()), "o-", color="#1f5fa8", label="Accuracy", clip_on=False)
    coverage = {t.confidence: t.coverage for t in report.thresholds}
    axes.plot(
        list(coverage), list(coverage.values()), "s--", color="#6b7280", label="Rows kept", clip_on=False
    )
    axes.set(xlabel="Minimum confidence", xlim=(0, 1), ylim=(0, 1))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(axis="y", color="#e5e7eb")
    figure.legend(loc="outside upper left", ncols=2, frameon=False)
    with io.BytesIO() as svg, rc_context({"svg.hashsalt": ""}):  # The same results give the same bytes.
        figure.savefig(svg, format="svg", metadata={"Date": None})
        return base64.b64encode(svg.getvalue()).decode()

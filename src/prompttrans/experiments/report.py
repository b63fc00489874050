"""An experiment's report: sections of text, tables and plots in one HTML file, with nothing to fetch."""

import base64
import math
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from prompttrans.experiments.intervals import Estimate
from prompttrans.experiments.plots import Bars, Lines, to_svg
from prompttrans.storage import atomic_path

FILE_NAME = "report.html"


@dataclass(frozen=True)
class Score:
    """A table's cell: our figure with its interval, over the published one. Either may be absent."""

    ours: Estimate | None = None
    published: float | None = None
    format: str = ".1f"

    def show(self, number: float) -> str:
        return format(number, self.format).replace("-", "−") if math.isfinite(number) else "undefined"


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str | Score]]
    caption: str = ""


@dataclass(frozen=True)
class Section:
    title: str
    parts: Sequence[str | Table | Bars | Lines]  # A string is a paragraph. All text is escaped.


def write_report(folder: Path, title: str, sections: Sequence[Section], source: str = "published") -> Path:
    """`source` stands before each published figure, as in "paper 47.6"."""
    plots = [part for section in sections for part in section.parts if isinstance(part, Bars | Lines)]
    # The fullest plot goes first, because it has the series in their natural order.
    names = list(
        dict.fromkeys(name for p in sorted(plots, key=lambda p: -len(p.series)) for name in p.series)
    )
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.tests["table"] = lambda part: isinstance(part, Table)
    environment.filters["svg"] = lambda plot: base64.b64encode(to_svg(plot, names)).decode()
    template = environment.from_string(files(__package__).joinpath(FILE_NAME).read_text("utf-8"))
    with atomic_path(folder / FILE_NAME) as path:
        path.write_text(template.render(title=title, sections=sections, source=source), "utf-8")
    return folder / FILE_NAME

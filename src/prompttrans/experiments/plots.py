"""A report's two kinds of plot, as data, and their drawing."""

import io
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import cycle

from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prompttrans.experiments.intervals import Estimate

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then some of Paul Tol's.
_COLOURS = [
    *("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#555555", "#f0e442"),
    *("#882255", "#999933", "#332288", "#bbbbbb"),
]
_MARKERS = "osD^vP*X"
# The same results give the same bytes, and a `$` in a name is not maths.
_STYLE = {"svg.hashsalt": "", "text.parse_math": False, "font.size": 9}


@dataclass(frozen=True)
class Bars:
    """Horizontal bars, in groups. `series` maps a name in the legend to its estimate in each group."""

    series: Mapping[str, Mapping[str, Estimate]]
    label: str  # of the value axis
    caption: str = ""

    def draw(self, figure: Figure, axes: Axes, colours: Mapping[str, str]) -> None:
        groups = list(dict.fromkeys(group for own in self.series.values() for group in own))
        thickness = 0.8 / len(self.series)
        figure.set_size_inches(7.5, 1.3 + len(groups) * (0.14 + 0.085 * len(self.series)))
        for index, (name, own) in enumerate(self.series.items()):
            places = [groups.index(group) - 0.4 + (index + 0.5) * thickness for group in own]
            values = [estimate.value for estimate in own.values()]
            axes.barh(places, values, thickness, color=colours[name], label=name)
            axes.hlines(*_spans(places, list(own.values())), color="#111827", linewidth=0.7)
        axes.set_yticks(range(len(groups)), groups)
        axes.set(xlabel=self.label, ylim=(len(groups) - 0.5, -0.5))
        axes.axvline(0, color="#111827", linewidth=0.8)
        axes.grid(axis="x", color="#e5e7eb")


@dataclass(frozen=True)
class Lines:
    """`series` maps a name in the legend to its estimate at each x."""

    series: Mapping[str, Mapping[float, Estimate]]
    x_label: str
    label: str
    caption: str = ""
    log_x: bool = False

    def draw(self, figure: Figure, axes: Axes, colours: Mapping[str, str]) -> None:
        figure.set_size_inches(7.5, 3.8)
        for index, (name, own) in enumerate(self.series.items()):
            xs, colour, marker = sorted(own), colours[name], _MARKERS[index % len(_MARKERS)]
            axes.plot(xs, [own[x].value for x in xs], marker=marker, color=colour, label=name)
            axes.fill_between(*_spans(xs, [own[x] for x in xs]), color=colour, alpha=0.1, linewidth=0)
        axes.set(xlabel=self.x_label, ylabel=self.label, xscale="log" if self.log_x else "linear")
        if len(ticks := sorted({x for own in self.series.values() for x in own})) <= 12:
            axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
            axes.minorticks_off()
        axes.grid(axis="y", color="#e5e7eb")


def _spans(
    places: Sequence[float], estimates: Sequence[Estimate]
) -> tuple[list[float], list[float], list[float]]:
    known = [(place, *e.interval) for place, e in zip(places, estimates, strict=True) if e.interval]
    return [row[0] for row in known], [row[1] for row in known], [row[2] for row in known]


def to_svg(plot: Bars | Lines, names: Sequence[str]) -> bytes:
    """`names` are the series of the whole report. Each keeps one colour, if there are enough."""
    colours = dict(zip(names if len(names) <= len(_COLOURS) else plot.series, cycle(_COLOURS)))
    with rc_context(_STYLE), warnings.catch_warnings(), io.BytesIO() as svg:  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph")  # A script that the font lacks is drawn as boxes.
        axes = (figure := Figure(layout="constrained")).subplots()
        plot.draw(figure, axes, colours)
        axes.spines[["top", "right"]].set_visible(False)
        axes.set_axisbelow(True)
        figure.legend(loc="outside upper center", ncols=min(2, len(plot.series)), frameon=False)
        figure.savefig(svg, format="svg", metadata={"Date": None})
        return svg.getvalue()

"""Draw the README's plot from the tables in docs/benchmarks.md.

python benchmarks/plot.py
"""

from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parents[1] / "docs"
# Each point's column in the table of accuracy, its fastest column in the table of speed, and its colour.
POINTS = {
    "PromptTrans base": ("`base`", "`base`", "#0072b2"),
    "PromptTrans small": ("`small`", "`small`", "#0072b2"),
    "SetFit, after minutes of training": ("SetFit, first seed", "MPNet int8", "#666666"),
    "MPNet + regression": ("MPNet", "MPNet int8", "#666666"),
    "MiniLM + regression": ("MiniLM", "MiniLM", "#666666"),
    "Flan-T5 with concatenated examples": ("Concatenated, first seed", "CTranslate2", "#666666"),
}


def table_row(first_cell, column):
    """The row that starts with `first_cell`, in the table that has `column`."""
    for block in (DOCS / "benchmarks.md").read_text("utf-8").split("\n\n"):
        header, *rows = [[cell.strip(" *") for cell in line.split("|")[1:-1]] for line in block.splitlines()]
        if column in header:
            return dict(zip(header, next(row for row in rows if row[0] == first_cell), strict=True))
    raise LookupError(f"No table has the column {column}.")


def main():
    scores, speeds = table_row("Mean", "SetFit, first seed"), table_row("tweet_eval-emotion", "MPNet int8")
    axes = (figure := Figure((7, 3.6), layout="constrained")).subplots()
    for name, (score, speed, colour) in POINTS.items():
        point = float(speeds[speed]), float(scores[score])
        axes.plot(*point, "o", color=colour)
        left = speed == "MPNet int8"
        offset, side = ((-7, 0), "right") if left else ((7, 0), "left")
        axes.annotate(name, point, offset, textcoords="offset points", ha=side, va="center", color=colour)
    axes.set(xscale="log", xlim=(4, 1100), ylim=(44, 74))
    axes.set(xlabel="Tweets a second, on two cores", ylabel="Macro F1 on 12 tasks")
    axes.set_xticks([10, 30, 100, 300, 1000], ["10", "30", "100", "300", "1,000"])
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(DOCS / "images" / "accuracy-speed.png", dpi=110)


if __name__ == "__main__":
    main()

"""The chart of the performance page: a row for each target that is a mean ratio."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from targets import Verdict, mean_ratio

WIN, LOSS = "#1f77b4", "#d62728"


def draw(verdicts: list[Verdict], path: Path) -> None:
    rows = [verdict for verdict in verdicts if verdict.races]
    figure = Figure(figsize=(9.5, 0.3 * len(rows) + 1.2), layout="constrained")
    axes = figure.subplots()
    cases = [(race.ratio, y) for y, row in enumerate(rows) for race in row.races]
    for label, colour, loses in ("a case", WIN, False), ("a case that loses", LOSS, True):
        if points := [case for case in cases if (case[0] < 1) == loses]:
            axes.plot(*zip(*points, strict=True), "o", ms=4, alpha=0.45, color=colour, label=label)
    places = range(len(rows))
    axes.plot([mean_ratio(list(row.races)) for row in rows], places, "kD", ms=5, label="mean")
    axes.plot([row.goal for row in rows], places, "|", ms=14, mew=2, color="green", label="target")

    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Gradine's speed over the peer's")
    labels = [f"{row.work} / {row.target.partition(' times ')[2]}" for row in rows]
    axes.set_yticks(places, [label.replace("`", "") for label in labels], fontsize=9)
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper right", ncols=4, frameon=False)
    # Text stays text, and the same results give the same file.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradine"}):
        figure.savefig(path, metadata={"Date": None})

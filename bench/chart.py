"""The charts of the performance page and of the README."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from targets import Results, Verdict, mean_ratio, only

WIN, LOSS = "#1f77b4", "#d62728"


def save(figure: Figure, path: Path) -> None:
    """Text stays text, and the same results give the same file."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradine"}):
        figure.savefig(path, metadata={"Date": None})


def draw_headline(results: Results, path: Path) -> None:
    """A bar for each main kind of work."""
    rows = {
        "3 x 3 convolution / oneDNN": only(results["listed"], "3x3"),
        "Other dense convolution / oneDNN": only(results["listed"], "dense"),
        "Grouped and depthwise / oneDNN": only(results["listed"], "grouped"),
        "A step of four classifiers / PyTorch": results["networks"],
        "A step of Faster R-CNN / PyTorch": results["detector"],
    }
    figure = Figure(figsize=(7, 1.7), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(rows), [mean_ratio(races) for races in rows.values()], color=WIN)
    axes.bar_label(bars, fmt="{:.1f}", padding=3)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xlabel("Gradine's speed over the peer's, forward and backward")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    save(figure, path)


def draw(verdicts: list[Verdict], path: Path) -> None:
    """A row for each target that is a mean ratio."""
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
    save(figure, path)

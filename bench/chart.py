"""The charts of the performance page and of the README."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from summary import Results, Work, all_work, headline

WIN, LOSS = "#1f77b4", "#d62728"


def save(figure: Figure, path: Path) -> None:
    """Text stays text, and the same results give the same file."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradine"}):
        figure.savefig(path, metadata={"Date": None})


def caption(work: Work) -> str:
    return f"{work.name} / {work.peer}".replace("`", "")


def draw_headline(results: Results, path: Path) -> None:
    """A bar for each main kind of work."""
    rows = headline(results)
    figure = Figure(figsize=(8, 1.7), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh([caption(row) for row in rows], [row.mean for row in rows], color=WIN)
    axes.bar_label(bars, fmt="{:.1f}", padding=3)
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xlabel("Gradine's speed over the peer's, forward and backward")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    save(figure, path)


def draw(results: Results, path: Path) -> None:
    """A row of cases for each kind of work."""
    rows = all_work(results)
    figure = Figure(figsize=(9.5, 0.3 * len(rows) + 1.2), layout="constrained")
    axes = figure.subplots()
    cases = [(race.ratio, y) for y, row in enumerate(rows) for race in row.races]
    for label, colour, loses in ("a case", WIN, False), ("a case that loses", LOSS, True):
        if points := [case for case in cases if (case[0] < 1) == loses]:
            axes.plot(*zip(*points, strict=True), "o", ms=4, alpha=0.45, color=colour, label=label)
    places = range(len(rows))
    axes.plot([row.mean for row in rows], places, "kD", ms=5, label="mean")

    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_xlabel("Gradine's speed over the peer's")
    axes.set_yticks(places, [caption(row) for row in rows], fontsize=9)
    axes.invert_yaxis()
    axes.grid(axis="x", alpha=0.3)
    figure.legend(loc="outside upper right", ncols=3, frameon=False)
    save(figure, path)

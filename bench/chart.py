"""The charts of the performance page and of the README."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure
from summary import Results, Work, all_work, only

WIN, LOSS = "#1f77b4", "#d62728"
PRECISIONS = [
    ("normal", "normal, the default: f32 products", WIN),
    ("fast", "fast: int16 products of f32 tensors", "#ff7f0e"),
]


def save(figure: Figure, path: Path) -> None:
    """Text stays text, and the same results give the same file."""
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "gradine"}):
        figure.savefig(path, metadata={"Date": None})


def caption(work: Work) -> str:
    return f"{work.name} / {work.peer}".replace("`", "")


def draw_headline(results: Results, path: Path) -> None:
    """Two bars for each network: one for each of the precisions whose tensors are f32."""
    figure = Figure(figsize=(8, 3), layout="constrained")
    axes = figure.subplots()
    for shift, (precision, label, colour) in zip((-0.2, 0.2), PRECISIONS, strict=True):
        races = only(results["networks"], precision)
        places = [place + shift for place in range(len(races))]
        bars = axes.barh(places, [race.ratio for race in races], 0.4, color=colour, label=label)
        axes.bar_label(bars, fmt="{:.1f}", padding=3)
    axes.set_yticks(range(len(races)), [race.name.split("_patch")[0] for race in races])
    axes.axvline(1, color="grey", linewidth=1)
    axes.set_xlabel("Speed of a whole training step, over PyTorch's in f32")
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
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

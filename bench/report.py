"""The tables of the performance page, in Markdown."""

from collections.abc import Callable, Iterable
from typing import Any

from race import Race
from summary import Results, all_work, label, only

PASSES = {"forward": "Forward", "data": "Backward data", "weights": "Backward weights"}


def table(header: list[str], rows: Iterable[list[str]], texts: int = 1) -> str:
    """All but the first `texts` columns hold numbers."""
    rule = ["---"] * texts + ["--:"] * (len(header) - texts)
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    return "\n".join([lines[0], f"|{'|'.join(rule)}|", *lines[1:]])


def ms(seconds: float) -> str:
    return f"{1e3 * seconds:.{2 if seconds < 0.01 else 1 if seconds < 1 else 0}f}"


def ratio(race: Race) -> str:
    """Losses are bold."""
    return f"{race.ratio:.2f}" if round(race.ratio, 2) >= 1 else f"**{race.ratio:.2f}**"


def by_name(races: list[Race], cell: Callable[[Race], str]) -> dict[str, list[str]]:
    rows: dict[str, list[str]] = {}
    for race in races:
        rows.setdefault(race.name, []).append(cell(race))
    return rows


def with_limit(race: Race) -> str:
    """The higher of the two limits is the one that binds."""
    if (race.copy or 0) > (race.peak or 0):
        return f"{ms(race.ours)}, {race.share:.0%} copy, {ratio(race)}"
    return f"{ms(race.ours)}, {(race.peak or 0) / race.ours:.0%} FMA, {ratio(race)}"


def convolution(results: Results, layers: dict[str, str]) -> str:
    through = by_name(results["torch"], ratio)
    listed = [
        [name, layers[name], *cells, " / ".join(through[name])]
        for name, cells in by_name(results["listed"], with_limit).items()
    ]
    unlisted = [
        [name, layers[name], *cells]
        for name, cells in by_name(results["unlisted"], with_limit).items()
    ]
    header = ["Layer", "Input, outputs, kernel, stride, groups", *PASSES.values()]
    parts = [
        table([*header, "`gradine.torch` over PyTorch"], listed, 2),
        "Further layers, beside oneDNN alone:",
        table(header, unlisted, 2),
    ]
    for section, title in ("bf16", "In bf16:"), ("capped", "Both capped to AVX2:"):
        if rows := by_name(results[section], lambda race: f"{ms(race.ours)}, {ratio(race)}"):
            parts += [title, table(["Layer", *PASSES.values()], ([n, *c] for n, c in rows.items()))]
    return "\n\n".join(parts)


def memory(results: Results) -> str:
    def cell(race: Race) -> str:
        return f"{ms(race.planned or race.ours)}, {race.share:.0%}, {ratio(race)}"

    rows = [[name, *cells] for name, cells in by_name(results["pooling"], cell).items()]
    rows += [
        [f"batch norm, {name}", *cells]
        for name, cells in by_name(results["batch_norm"], cell).items()
    ]
    header = ["Operator", "`nchw` forward", "backward", "`nhwc` forward", "backward"]
    permutations = ([race.name, cell(race)] for race in results["permute"])
    return table(header, rows) + "\n\n" + table(["Shape and order", "`permute_copy`"], permutations)


def regions(races: list[Race]) -> str:
    def row(race: Race) -> list[str]:
        limit = (
            f"{ms(race.copy)} (copy)"
            if race.copy
            else f"{ms(race.peak)} (FMA)"
            if race.peak
            else "-"
        )
        name = f"`{race.name}`" + (" (no backward)" if race.part == "forward" else "")
        return [
            name,
            race.group,
            ms(race.peer),
            ms(race.ours),
            ratio(race),
            limit,
            f"{race.difference:.0e}",
        ]

    header = ["Operator", "Peer", "Peer, ms", "Ours, ms", "Ratio", "Limit, ms", "Difference"]
    return table(header, map(row, races), 2)


def sampling(results: Results) -> str:
    def cell(race: Race) -> str:
        return f"{ms(race.ours)}, {race.share:.0%}, {ratio(race)}"

    return "\n\n".join(
        table(header, ([name, *cells] for name, cells in by_name(results[section], cell).items()))
        for section, header in (
            ("grid_sample", ["`grid_sample` and its input", "`nchw`", "`nhwc`"]),
            ("ms_deform_attn", ["Model and `value`", "`ms_deform_attn`"]),
        )
    )


def attention(races: list[Race]) -> str:
    rows = ([race.name, ms(race.ours), f"{race.share:.0%}", ratio(race)] for race in races)
    return table(["Model and `q`", "ms", "Share of the peak", "Over PyTorch"], rows)


def products(races: list[Race]) -> str:
    def cell(race: Race) -> str:
        return f"{ms(race.ours)}, {(race.peak or 0) / race.ours:.0%}, {ratio(race)}"

    rows = ([name, *cells] for name, cells in by_name(races, cell).items())
    return table(["Layer, rows x inputs x outputs", *PASSES.values()], rows)


def networks(races: list[Race], ways: list[str]) -> str:
    def cell(race: Race) -> str:
        size = f", {race.memory[0] / 1e6:.0f} MB" if race.memory else ""
        return f"{ms(race.ours)}{size}, {ratio(race)}"

    theirs = {r.name: f"{ms(r.peer)}, {r.memory[1] / 1e6:.0f} MB" for r in races if r.memory}
    ours = by_name([race for race in races if race.group in ways], cell)
    rows = ([f"`{name}`", theirs[name], *cells] for name, cells in ours.items())
    return table(["Network", "Eager PyTorch", *ways], rows)


def compiling(races: list[Race]) -> str:
    seconds = {race.name: race.first or 0 for race in only(races, "back end")}
    return (
        f"The back end's first step, which compiles, takes {seconds['resnet50']:.0f} s for "
        f"ResNet-50, and {max(seconds.values()):.0f} s at most."
    )


def steps(races: list[Race]) -> str:
    rows = ([race.name, race.group, ms(race.peer), ms(race.ours), ratio(race)] for race in races)
    return table(["Model", "Through", "PyTorch, ms", "Ours, ms", "Ratio"], rows, 2)


def means(results: Results) -> str:
    rows = (
        [work.name, work.peer, label(work.worst), ratio(work.worst), f"{work.mean:.2f}"]
        for work in all_work(results)
    )
    return table(["Work", "Peer", "Worst case", "Its ratio", "Mean ratio"], rows, 3)


def growth(races: list[Race]) -> str:
    times = [race.ratio / 10 for race in races]
    return (
        f"At ten times the batch, an image takes {min(times):.2f} to {max(times):.2f} times as "
        f"long, and scratch grows by at most {max(race.scratch or 0 for race in races):.1f} times."
    )


def page(results: Results, machine: dict[str, Any], chart: str) -> str:
    return f"""\
## Summary

From `make bench` on {machine["threads"]} threads of {machine["cpu"]} ({machine["isa"]}), whose \
multiply-adds peak at {machine["peak_flops"] / 1e9:.0f} GFLOP/s and whose copy moves
{machine["copy_bandwidth"] / 1e9:.0f} GB/s, read plus written. The peers are oneDNN \
{machine["onednn"]}, PyTorch {machine["torch"]} and torchvision {machine["torchvision"]}.
A ratio is our speed over the peer's, and a mean is geometric, over cases and passes. The first \
three rows cover all
layers on this page, and the other rows on convolution the first 18. Data is f32 unless a row says \
otherwise.
[The method](../bench/README.md) says what is inside the clock.

{means(results)}

{growth(results["batch"])}

![Each case's speed over its peer's, with the means]({chart})

## Training steps

timm's networks at batch 8. Each cell has the time in ms, the peak memory of the whole process, \
and the speed over that of
eager PyTorch in f32. First `gradine train` on their ONNX files, at three precisions:

{networks(results["networks"], ["normal", "fast", "bf16"])}

Then [inside PyTorch](pytorch.md), where `torch.compile` has our back end or its own Inductor:

{networks(results["networks"], ["`accelerate`", "back end", "back end at `fast`", "Inductor"])}

{compiling(results["networks"])}

{steps(results["detector"] + results["small_cnn"])}

## Convolution

Each cell has our time in ms, our share of the limit that binds, and our speed over oneDNN's. \
Losses are bold.
The FMA share counts the direct algorithm's operations, so Winograd can pass 100%.

{convolution(results, machine["layers"])}

## Operators that memory bounds

Each cell has a planned run's time in ms, its share of the speed of a copy that moves each tensor \
once, and the speed of
a call through `gradine.torch` over PyTorch's. Batch norm, in training, reads its inputs twice, \
and the second time does not count.

{memory(results)}

## Region and deformable operators

Forward plus backward, `nchw` in and out. The difference is the largest relative L2 error among \
the results.

{regions(results["regions"])}

## Attention

Forward plus backward, with all gradients, against `scaled_dot_product_attention` of PyTorch. The \
peak counts seven products.

{attention(results["attention"])}

## Sampling

Forward plus backward, with all gradients. Each cell has our time in ms, its share of the speed of \
a copy that moves each
tensor once, and our speed over PyTorch's. For `ms_deform_attn` the peer is its usual composition \
from `grid_sample`.

{sampling(results)}

## Matrix products at `fast`

Each cell has our time in ms, its share of the peak of the int16 instruction, and our speed over \
that at `normal`.

{products(results["products"])}
"""

"""What the library aims at, and whether the races meet it."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from race import AT_LIMIT, Race, geometric_mean

Results = dict[str, list[Race]]

# Of a class of layers: the passes that count, the target, and the name.
CLASSES = [
    ("3x3", None, 1.8, "3x3, stride 1"),
    ("dense", None, 1.0, "Other dense layers"),
    ("grouped", None, 1.8, "Grouped and depthwise"),
    ("grouped", "weights", 3.0, "Grouped and depthwise, weight gradient"),
]
FLOOR = 0.85


@dataclass(frozen=True)
class Verdict:
    work: str
    target: str
    measured: str
    # None where this machine cannot tell, or there is no target.
    met: bool | None
    # For the chart, if the target is a mean ratio.
    races: tuple[Race, ...] = ()
    goal: float = 0


def only(races: list[Race], group: str, part: str | None = None) -> list[Race]:
    return [race for race in races if race.group == group and part in (None, race.part)]


def mean_ratio(races: list[Race]) -> float:
    return geometric_mean(race.ratio for race in races)


def shown(ratio: float) -> str:
    """Rounded down, so that a miss never reads as its target."""
    return f"{math.floor(100 * ratio) / 100:.2f}"


def label(race: Race) -> str:
    return f"{race.group} {race.name}, {race.part}"


def judge(
    races: list[Race], goal: float, measure: Callable[[list[Race]], float]
) -> tuple[str, bool]:
    """Cases at the limit of memory pass whatever their ratio. Returns a remark if that decides."""
    rest = [race for race in races if race.share < AT_LIMIT]
    if measure(races) >= goal or (rest and measure(rest) < goal):
        return "", measure(races) >= goal
    if not rest:
        return f"; all reach {AT_LIMIT:.0%} of a copy", True
    return f"; {shown(measure(rest))} for those below {AT_LIMIT:.0%} of a copy", True


def on_average(work: str, races: list[Race], goal: float, peer: str) -> Verdict:
    remark, met = judge(races, goal, mean_ratio)
    measured = shown(mean_ratio(races)) + remark
    return Verdict(work, f"{goal:g} times {peer}", measured, met, tuple(races), goal)


def at_worst(work: str, races: list[Race], goal: float, peer: str) -> Verdict:
    remark, met = judge(races, goal, lambda some: min(race.ratio for race in some))
    worst = min(races, key=lambda race: race.ratio)
    below = sum(race.ratio < goal for race in races)
    count = f"; {below} of {len(races)} are below" if below else ""
    measured = f"{shown(worst.ratio)} ({label(worst)}){count}{remark}"
    return Verdict(work, f"never below {goal:g} times {peer}", measured, met)


def of_copy(work: str, races: list[Race]) -> Verdict:
    share = geometric_mean(race.share for race in races)
    return Verdict(
        work, f"{AT_LIMIT:.0%} of a copy", f"{math.floor(100 * share)}%", share >= AT_LIMIT
    )


def convolution(races: list[Race], peer: str, suffix: str = "") -> Iterator[Verdict]:
    for group, part, goal, name in CLASSES:
        yield on_average(name + suffix, only(races, group, part), goal, peer)
    yield at_worst("Any single layer and pass" + suffix, races, FLOOR, peer)


def instruction_sets(results: Results, machine: dict[str, Any]) -> Iterator[Verdict]:
    if not results["bf16"]:
        yield Verdict("bf16", "1 times oneDNN", "oneDNN has no bf16 for this CPU", None)
    elif machine["amx"] or not machine["bf16"]:
        target = "none with AMX" if machine["amx"] else "none where oneDNN emulates it"
        yield Verdict("bf16", target, f"{mean_ratio(results['bf16']):.2f}", None)
    else:
        yield on_average("bf16", results["bf16"], 1, "oneDNN")

    for group, goal, name in ("3x3", 1.5, "3x3"), ("dense", 0.95, "other dense layers"):
        work = f"Capped to AVX2: {name}"
        if results["capped"]:
            yield on_average(work, only(results["capped"], group), goal, "oneDNN")
        elif machine["isa"] == "avx2":
            same = on_average(work, only(results["listed"], group), goal, "oneDNN")
            yield Verdict(work, same.target, f"{same.measured} (this CPU needs no cap)", same.met)
        else:
            yield Verdict(work, f"{goal:g} times oneDNN", "this CPU has no AVX2", None)


def memory(results: Results) -> Iterator[Verdict]:
    for section, name in ("pooling", "Pooling"), ("batch_norm", "Batch norm"):
        for layout in "nchw", "nhwc":
            yield of_copy(f"{name}, `{layout}`", only(results[section], layout))
        yield at_worst(f"{name}, any case", results[section], 1, "PyTorch")
    yield on_average("Pooling, `nchw`", only(results["pooling"], "nchw"), 4, "PyTorch")
    yield of_copy("Permute, ranks 2 to 6", results["permute"])
    yield on_average("Permute, ranks 2 to 6", results["permute"], 2, "PyTorch")


def scaling(results: Results) -> Iterator[Verdict]:
    yield on_average("Two threads, on compute-bound layers", results["threads"], 1.85, "one thread")
    times = [race.ratio / 10 for race in results["batch"]]
    measured = f"{min(times):.2f} to {max(times):.2f}"
    yield Verdict(
        "Time an image at ten times the batch", "1.2 times at most", measured, max(times) <= 1.2
    )
    growth = max(race.scratch or 0 for race in results["batch"])
    yield Verdict(
        "Scratch at ten times the batch", "10 times at most", f"{growth:.1f}", growth <= 10
    )


def networks(races: list[Race]) -> Iterator[Verdict]:
    yield on_average("A step of four ONNX classifiers", races, 1.6, "PyTorch")
    yield at_worst("Any one of them", races, 1.3, "PyTorch")
    most = max(race.memory[0] / race.memory[1] for race in races if race.memory)
    yield Verdict(
        "Their peak memory", "60% of PyTorch's at most", f"{most:.0%} at most", most <= 0.6
    )


def verdicts(results: Results, machine: dict[str, Any]) -> Iterator[Verdict]:
    yield from convolution(results["listed"], "oneDNN")
    yield from instruction_sets(results, machine)
    yield from convolution(results["torch"], "PyTorch", ", through `gradine.torch`")
    for group, part, goal, name in CLASSES:
        races = only(results["unlisted"], group, part)
        yield on_average(f"{name}, outside the list", races, goal, "oneDNN")
    yield at_worst("Any layer and pass outside the list", results["unlisted"], FLOOR, "oneDNN")
    yield from memory(results)
    yield on_average("A Faster R-CNN step after `accelerate`", results["detector"], 1.3, "PyTorch")
    yield from networks(results["networks"])
    yield from scaling(results)

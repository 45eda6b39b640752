"""The races, gathered into the kinds of work that the performance page sums up."""

from collections.abc import Iterator
from dataclasses import dataclass

from race import Race, geometric_mean

Results = dict[str, list[Race]]

CLASSES = {"3x3": "3 x 3, stride 1", "dense": "Other dense", "grouped": "Grouped and depthwise"}
STRIDED = {"down", "yolo-down"}


@dataclass(frozen=True)
class Work:
    name: str
    peer: str
    races: list[Race]

    @property
    def mean(self) -> float:
        return geometric_mean(race.ratio for race in self.races)

    @property
    def worst(self) -> Race:
        return min(self.races, key=lambda race: race.ratio)


def only(races: list[Race], group: str) -> list[Race]:
    return [race for race in races if race.group == group]


def label(race: Race) -> str:
    return f"{race.group} {race.name}, {race.part}"


def convolution(races: list[Race], peer: str, suffix: str = "") -> Iterator[Work]:
    for group, name in CLASSES.items():
        yield Work(f"{name} convolution{suffix}", peer, only(races, group))


def headline(results: Results) -> list[Work]:
    """Convolution covers all measured layers, listed or not."""
    return [
        *convolution(results["listed"] + results["unlisted"], "oneDNN"),
        *(
            Work(
                f"A step of six classifiers at `{name}`", "PyTorch", only(results["networks"], name)
            )
            for name in ("normal", "fast")
        ),
        Work("A detector's step after `accelerate`", "PyTorch", results["detector"]),
    ]


def all_work(results: Results) -> list[Work]:
    """Without what this machine cannot measure."""
    layers = results["listed"] + results["unlisted"]
    kinds = [
        *headline(results),
        Work("A step of six classifiers at `bf16`", "PyTorch", only(results["networks"], "bf16")),
        *(
            Work(f"A step of six classifiers, {way}", "PyTorch", only(results["networks"], way))
            for way in ("`accelerate`", "back end", "back end at `fast`")
        ),
        Work("Matrix products at `fast`", "`normal`", results["products"]),
        Work(
            "3 x 3, stride 2 convolution",
            "oneDNN",
            [race for race in layers if race.name in STRIDED],
        ),
        *convolution(results["bf16"], "oneDNN", " in bf16"),
        *convolution(results["capped"], "oneDNN", ", both capped to AVX2"),
        *convolution(results["torch"], "PyTorch", " through `gradine.torch`"),
        *(
            Work(f"{name}, `{layout}`", "PyTorch", only(results[section], layout))
            for section, name in (("pooling", "Pooling"), ("batch_norm", "Batch norm"))
            for layout in ("nchw", "nhwc")
        ),
        *(
            Work(f"`grid_sample`, `{layout}`", "PyTorch", only(results["grid_sample"], layout))
            for layout in ("nchw", "nhwc")
        ),
        Work("Attention", "PyTorch", results["attention"]),
        Work("`ms_deform_attn`", "PyTorch", results["ms_deform_attn"]),
        Work("Permute, ranks 2 to 6", "PyTorch", results["permute"]),
        Work("Two threads, on compute-bound layers", "one thread", results["threads"]),
    ]
    return [work for work in kinds if work.races]

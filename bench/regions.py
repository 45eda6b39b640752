"""Times the region and deformable operators beside torchvision, and prints a Markdown table.

Each figure is forward plus backward in f32, NCHW in and out. Results are compared first; then the
two sides run in turn on the same threads and a warm heap, and the median of each is taken.

    cmake --build build/release --target gradine_bridge
    python bench/regions.py
"""

import argparse
import math
import os
import statistics
import sys
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from bridge import Bridge, spell
from torch import Tensor
from torchvision import ops

# Without these, glibc returns large blocks to the system and PyTorch is timed on page faults.
WARM_HEAP = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(16 << 30)}

# Two images of 800 x 1088 pixels, seen at a stride of 16.
IMAGES, HEIGHT, WIDTH, STRIDE = 2, 50, 68, 16
BOXES, BINS = 512, 7
POOLING = f"output_size={BINS} spatial_scale={1 / STRIDE}"
TOLERANCE = 2e-5

Step = Callable[[], list[Tensor]]


@dataclass
class Race:
    """Two ways through a step. Each returns the output and then the gradients."""

    ours: Step
    peer: Step
    peer_name: str = "torchvision"
    # What our results must equal, if the peer computes something else.
    reference: Step | None = None
    # The limit is the FMA peak if there are flops, and otherwise a copy of the step's tensors.
    flops: float = 0
    has_limit: bool = True


def proposals(count: int) -> Tensor:
    """Boxes of 32 to 512 pixels and aspects of 1:2 to 2:1, anywhere, clipped to the image."""
    image = torch.tensor([WIDTH, HEIGHT]) * STRIDE
    side = 32 * 16 ** torch.rand(count, 1)
    aspect = 2 ** (torch.rand(count, 1) - 0.5)
    half = torch.cat([side * aspect, side / aspect], 1) / 2
    centre = torch.rand(count, 2) * image
    return torch.cat([(centre - half).clamp(min=0), (centre + half).minimum(image)], 1)


def pooling_inputs(channels: int, outputs: int) -> tuple[Tensor, Tensor, Tensor]:
    """x, rois and dy."""
    image = (torch.arange(BOXES) * IMAGES // BOXES).unsqueeze(1)
    rois = torch.cat([image, proposals(BOXES)], 1)
    return (
        torch.randn(IMAGES, channels, HEIGHT, WIDTH),
        rois,
        torch.randn(BOXES, outputs, BINS, BINS),
    )


def autograd_step(forward: Callable[..., Tensor], inputs: list[Tensor], dy: Tensor) -> Step:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def step() -> list[Tensor]:
        y = forward(*leaves)
        return [y.detach(), *torch.autograd.grad(y, leaves, dy)]

    return step


def pooling_step(
    bridge: Bridge, op: str, options: str, x: Tensor, rois: Tensor, dy: Tensor
) -> Step:
    saves = "argmax=i32" if op == "roi_pool" else ""

    def step() -> list[Tensor]:
        saved = bridge.call(f"{op} {options} {saves}", x=x, rois=rois)
        y = saved.pop("y")
        made = bridge.call(f"{op}_backward {options} dx={spell(x)}", dy=dy, rois=rois, **saved)
        return [y, made["dx"]]

    return step


def pooling(op: str, channels: int, outputs: int, bridge: Bridge) -> Race:
    x, rois, dy = pooling_inputs(channels, outputs)
    if op == "ps_roi_pool":
        # torchvision's backward pass includes the last row and column, which its forward pass
        # never reads. Boxes that reach them would get a wrong gradient, and could not be compared.
        rois[:, 1:] = rois[:, 1:].minimum((torch.tensor([WIDTH, HEIGHT] * 2) - 2) * STRIDE)
    sampling = {"sampling_ratio": 2} if op.endswith("align") else {}
    options = " ".join([POOLING, *(f"{name}={value}" for name, value in sampling.items())])
    peer = partial(getattr(ops, op), boxes=rois, output_size=BINS, spatial_scale=1 / STRIDE)
    return Race(
        pooling_step(bridge, op, options, x, rois, dy),
        autograd_step(partial(peer, **sampling), [x], dy),
    )


def deform_ps_roi_pool(bridge: Bridge) -> Race:
    """torchvision has none, so it races our own ROI align and is held to the float64 reference."""
    x, rois, dy = pooling_inputs(256, 256)
    inputs = {"x": x, "rois": rois, "offsets": torch.randn(BOXES, 2, BINS, BINS)}

    def step(settings: str = "") -> list[Tensor]:
        options = f"{POOLING} part_size={BINS} sample_per_part=2 {settings}"
        y = bridge.call(f"deform_ps_roi_pool {options}", **inputs)["y"]
        backward = f"deform_ps_roi_pool_backward {options} dx=auto doffsets=auto"
        return [y, *bridge.call(backward, dy=dy, **inputs).values()]

    roi_align = pooling_step(bridge, "roi_align", f"{POOLING} sampling_ratio=2", x, rois, dy)
    return Race(step, roi_align, "our `roi_align`", reference=partial(step, "impl=reference"))


def deform_conv2d(bridge: Bridge) -> Race:
    channels = 128
    x, dy = torch.randn(2, IMAGES, channels, HEIGHT, WIDTH)
    offsets = torch.randn(IMAGES, 18, HEIGHT, WIDTH)
    mask = torch.rand(IMAGES, 9, HEIGHT, WIDTH)
    w, bias = torch.randn(channels, channels, 3, 3), torch.randn(channels)
    inputs = {"x": x, "offsets": offsets, "mask": mask, "w": w}

    def ours() -> list[Tensor]:
        y = bridge.call("deform_conv2d padding=1", bias=bias, **inputs)["y"]
        wanted = "dx=auto doffsets=auto dmask=auto dw=auto db=auto"
        made = bridge.call(f"deform_conv2d_backward padding=1 {wanted}", dy=dy, **inputs)
        return [y, *made.values()]

    def peer(x: Tensor, offsets: Tensor, mask: Tensor, w: Tensor, bias: Tensor) -> Tensor:
        y: Tensor = ops.deform_conv2d(x, offsets, w, bias, padding=1, mask=mask)
        return y

    products = 3
    flops = products * 2 * IMAGES * HEIGHT * WIDTH * w.numel()
    return Race(ours, autograd_step(peer, [*inputs.values(), bias], dy), flops=flops)


def nms(bridge: Bridge) -> Race:
    """As many proposals as Faster R-CNN suppresses for one training image."""
    boxes, scores = proposals(12000), torch.rand(12000)

    def ours() -> list[Tensor]:
        made = bridge.call("nms iou_threshold=0.7", boxes=boxes, scores=scores)
        return [made["keep"][: int(made["count"])]]

    return Race(ours, lambda: [ops.nms(boxes, scores, 0.7)], has_limit=False)


RACES: dict[str, Callable[[Bridge], Race]] = {
    "roi_align": partial(pooling, "roi_align", 256, 256),
    "roi_pool": partial(pooling, "roi_pool", 256, 256),
    "ps_roi_align": partial(pooling, "ps_roi_align", 21 * BINS**2, 21),
    "ps_roi_pool": partial(pooling, "ps_roi_pool", 21 * BINS**2, 21),
    "deform_conv2d": deform_conv2d,
    "deform_ps_roi_pool": deform_ps_roi_pool,
    "nms": nms,
}


def distance(got: Tensor, expected: Tensor) -> float:
    """The relative L2 error. Indices must be equal."""
    if not got.is_floating_point():
        return 0 if torch.equal(got, expected) else math.inf
    error = float((got.double() - expected).norm() / expected.double().norm())
    return math.inf if math.isnan(error) else error


def seconds(step: Step) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def limit(race: Race, results: list[Tensor], bridge: Bridge) -> str:
    if not race.has_limit:
        return "-"
    if race.flops:
        return f"{1e3 * race.flops / bridge.peak_flops():.1f} (FMA)"
    # Each result has an input of its size: y has dy, and dx has x.
    size = 2 * sum(tensor.nbytes for tensor in results)
    return f"{1e3 * size / bridge.copy_bandwidth(size):.1f} (copy)"


def table_row(name: str, race: Race, bridge: Bridge, rounds: int) -> str:
    results, expected = race.ours(), race.peer()
    if race.reference:
        expected = race.reference()
    error = max(distance(*pair) for pair in zip(results, expected, strict=True))
    if error > TOLERANCE:
        sys.exit(f"{name}: the results differ by {error:.1e}, and the bound is {TOLERANCE}")

    turns = [(seconds(race.peer), seconds(race.ours)) for _ in range(rounds)]
    peer, ours = (statistics.median(times) for times in zip(*turns, strict=True))
    return (
        f"| `{name}` | {race.peer_name} | {1e3 * peer:.1f} | {1e3 * ours:.1f} | {peer / ours:.2f} "
        f"| {limit(race, results, bridge)} | {error:.0e} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("operators", nargs="*", help=f"some of {', '.join(RACES)}; default: all")
    parser.add_argument("--build", type=Path, default=Path(__file__).parents[1] / "build/release")
    parser.add_argument("--threads", type=int, default=torch.get_num_threads())
    parser.add_argument("--rounds", type=int, default=7, help="timed turns of each side")
    arguments = parser.parse_args()
    if unknown := set(arguments.operators) - set(RACES):
        parser.error(f"no benchmark for {', '.join(sorted(unknown))}")
    if not WARM_HEAP.items() <= os.environ.items():
        os.execve(sys.executable, sys.orig_argv, os.environ | WARM_HEAP)

    torch.set_num_threads(arguments.threads)
    print("| Operator | Peer | Peer, ms | Ours, ms | Speed-up | Limit, ms | Difference |")
    print("|---|---|--:|--:|--:|--:|--:|")
    for name in arguments.operators or RACES:
        torch.manual_seed(0)
        with closing(Bridge(arguments.build, arguments.threads)) as bridge:
            print(table_row(name, RACES[name](bridge), bridge, arguments.rounds), flush=True)


if __name__ == "__main__":
    main()

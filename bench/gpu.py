"""Races against PyTorch and torchvision on a GPU, as Markdown tables. The GPU bundle runs them.

Tensors are large, and times come from CUDA events around several calls in a row, so that Python's
share is small. A case that fails or disagrees is reported, and the others go on.
"""

# Only the wheel's build writes the functions of expressions.
# mypy: disable-error-code="attr-defined"

import argparse
import statistics
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import memory
import regions
import sampling
import torch
import torchvision
from race import Step, both_passes, distance
from torch import Tensor

import gradine as gr
from gradine.torch import functional, ops

# The distance that two results of a type may have. Both sides round, and PyTorch's sums are long.
TYPES = {torch.float32: 1e-4, torch.float16: 3e-3, torch.bfloat16: 2e-2}
FORMATS = memory.FORMATS
CALLS, ROUNDS = 10, 5


@dataclass(frozen=True)
class Machine:
    """A rehearsal has no GPU. PyTorch's tensors are then on the CPU, and all sizes are small."""

    rehearses: bool

    @property
    def device(self) -> str:
        return "cpu" if self.rehearses else "cuda"

    def size(self, full: int, small: int = 1) -> int:
        return small if self.rehearses else full

    def randn(self, shape: Sequence[int], dtype: torch.dtype, layout: str = "nchw") -> Tensor:
        values = torch.randn(*shape, device=self.device).to(dtype)
        return values.contiguous(memory_format=FORMATS[layout])

    def seconds(self, step: Callable[[], object]) -> float:
        if self.rehearses:
            began = time.perf_counter()
            step()
            return time.perf_counter() - began
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        step()  # The GPU is busy with this one while the host enqueues the first that counts.
        start.record()
        for _ in range(CALLS):
            step()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / CALLS

    def take_turns(self, steps: Sequence[Callable[[], object]]) -> list[float]:
        rounds = [[self.seconds(step) for step in steps] for _ in range(self.size(ROUNDS))]
        return [statistics.median(own) for own in zip(*rounds, strict=True)]


@dataclass(frozen=True)
class Sides:
    ours: Step
    peer: Step
    #: What our results must agree with, if not with the peer's.
    reference: Step | None = None
    #: The bytes that must move, if memory bounds the case.
    size: int = 0


# A name, a type, and what makes the tensors, so that only one case holds memory at a time.
Case = tuple[str, torch.dtype, Callable[[], Sides]]


def in_f32(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """As autocast runs the peers' sampling operators, whose coordinates 16 bits cannot hold."""
    return lambda x, *others: function(x.float(), *[t.float() for t in others]).to(x.dtype)


def training(
    ours: Callable[..., Tensor],
    peer: Callable[..., Tensor],
    inputs: list[Tensor],
    bound: bool = False,
) -> Sides:
    """Forward and backward. If memory is their `bound`, each must move x and y."""
    dy = torch.randn_like(ours(*inputs))
    size = 2 * (inputs[0].nbytes + dy.nbytes) if bound else 0
    return Sides(both_passes(ours, inputs, dy), both_passes(peer, inputs, dy), size=size)


def region_inputs(on: Machine, channels: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    images, boxes = on.size(8), on.size(4096, 8)
    image = (torch.arange(boxes) * images // boxes).unsqueeze(1)
    rois = torch.cat([image, regions.proposals(boxes)], 1).to(on.device)
    return on.randn((images, channels, regions.HEIGHT, regions.WIDTH), dtype), rois


def pooled_regions(on: Machine, op: str, channels: int, dtype: torch.dtype) -> Sides:
    x, rois = region_inputs(on, channels, dtype)
    ours, peer = (
        partial(getattr(module, op), boxes=rois, sampling_ratio=2, **regions.POOLING)
        for module in (ops, torchvision.ops)
    )
    return training(ours, in_f32(peer), [x])


def deformable_regions(on: Machine, classes: int, channels: int, dtype: torch.dtype) -> Sides:
    """torchvision has none, so it races `ps_roi_align`, and is held to its own result in f64."""
    bins = regions.BINS
    x, rois = region_inputs(on, classes * channels * bins**2, dtype)
    offsets = on.randn((len(rois), 2 * classes, bins, bins), torch.float32)
    dy = on.randn((len(rois), classes * channels, bins, bins), dtype)

    def ours(x: Tensor, offsets: Tensor) -> Tensor:
        options = {"group_size": bins, "sample_per_part": 2} | regions.POOLING
        return ops.deform_ps_roi_pool(x, rois.to(offsets.dtype), offsets, **options)

    align = torchvision.ops.ps_roi_align
    peer = in_f32(partial(align, boxes=rois, sampling_ratio=2, **regions.POOLING))
    # In f64 a few samples fall into other cells, which changes their slopes, but not their values.
    exact = both_passes(lambda x: ours(x, offsets.double()), [x.double()], dy.double())
    return Sides(both_passes(ours, [x, offsets], dy), both_passes(peer, [x], dy), exact)


def deformable_convolution(on: Machine, dtype: torch.dtype) -> Sides:
    images, channels, pixels = on.size(8), on.size(256, 8), (regions.HEIGHT, regions.WIDTH)
    shapes = [(images, count, *pixels) for count in (channels, 18, 9)]
    x, offsets, mask = (on.randn(shape, dtype) for shape in shapes)
    w = on.randn((channels, channels, 3, 3), dtype) / (3 * channels**0.5)
    # Clear of whole numbers, at which the two sides might take the slopes of different cells.
    offsets = offsets.floor() + (offsets - offsets.floor()).clamp(0.125, 0.875)

    def forward(module: Any, x: Tensor, offsets: Tensor, w: Tensor, mask: Tensor) -> Any:
        return module.deform_conv2d(x, offsets, w, padding=1, mask=mask)

    peer = in_f32(partial(forward, torchvision.ops))
    return training(partial(forward, ops), peer, [x, offsets, w, mask.sigmoid()])


def sampled_grid(on: Machine, name: str, dtype: torch.dtype) -> Sides:
    (images, *rest), make_grid, extents, options = sampling.GRIDS[name]
    x = on.randn((on.size(4 * images), *rest), dtype)
    grid = sampling.on_lattice(make_grid(len(x), *extents)).to(on.device)
    ours, peer = (
        partial(module.grid_sample, align_corners=False, **options)
        for module in (functional, torch.nn.functional)
    )
    return training(ours, in_f32(peer), [x, grid.to(dtype)])


def region_cases(on: Machine) -> Iterator[Case]:
    for dtype in TYPES:
        yield "roi_align, 256 channels", dtype, partial(pooled_regions, on, "roi_align", 256, dtype)
        for count in 1, 8, 21:
            channels = count * regions.BINS**2
            make = partial(pooled_regions, on, "ps_roi_align", channels, dtype)
            yield f"ps_roi_align, {count} channels", dtype, make
        for classes, count in (21, 1), (1, 8), (1, 21):
            name = f"deform_ps_roi_pool, {classes} x {count} channels"
            yield name, dtype, partial(deformable_regions, on, classes, count, dtype)
        yield "deform_conv2d", dtype, partial(deformable_convolution, on, dtype)
        for name in "spatial transformer", "warp of features", "points of a head":
            yield f"grid_sample, {name}", dtype, partial(sampled_grid, on, name, dtype)


def enlarged(on: Machine, shape: tuple[int, ...]) -> tuple[int, ...]:
    """A CPU's benchmark shape, made larger than a GPU's cache."""
    return (on.size(8 * shape[0], 2), *shape[1:])


def permuted(on: Machine, shape: tuple[int, ...], order: tuple[int, ...], dtype: Any) -> Sides:
    x = on.randn(shape, dtype)
    return Sides(
        lambda: [functional.permute_copy(x, order)],
        lambda: [x.permute(order).contiguous()],
        size=2 * x.nbytes,
    )


def layer(
    on: Machine,
    op: Callable[..., Tensor],
    shapes: list[tuple[int, ...]],
    dtype: torch.dtype,
    layout: str,
    bound: bool,
) -> Sides:
    """`op` takes the module of functions, and then the inputs. Vectors stay in f32."""
    inputs = [
        on.randn(shape, dtype, layout) if len(shape) > 1 else on.randn(shape, torch.float32)
        for shape in shapes
    ]
    return training(partial(op, functional), partial(op, torch.nn.functional), inputs, bound)


def pool(kind: str, window: list[int], module: Any, x: Tensor) -> Any:
    return getattr(module, f"{kind}_pool2d")(x, *window)


def memory_cases(on: Machine) -> Iterator[Case]:
    for dtype in torch.float32, torch.bfloat16:
        for shape, order in memory.PERMUTATIONS:
            shape = enlarged(on, shape)
            name = f"permute {memory.spell(shape)} by {','.join(map(str, order))}"
            yield name, dtype, partial(permuted, on, shape, order, dtype)
        for layout in FORMATS:
            for shape, *window in memory.POOLINGS:
                shape = enlarged(on, shape)
                for kind in "max", "avg":
                    name = f"{kind}_pool k{window[0]} s{window[1]}, {memory.spell(shape)} {layout}"
                    op = partial(pool, kind, window)
                    yield name, dtype, partial(layer, on, op, [shape], dtype, layout, True)
            for shape in map(partial(enlarged, on), memory.NORMS):
                shapes = [shape, shape[1:2], shape[1:2]]
                make = partial(layer, on, memory.normalize, shapes, dtype, layout, True)
                yield f"batch_norm {memory.spell(shape)} {layout}", dtype, make


def convolve(padding: int, groups: int, module: Any, x: Tensor, w: Tensor) -> Any:
    return module.conv2d(x, w, padding=padding, groups=groups)


def convolution_cases(on: Machine) -> Iterator[Case]:
    """Two layers of ResNet-50, and a depthwise one each of MobileNet and of ConvNeXt."""
    layers = (64, 56, 3, 1), (1024, 14, 1, 1), (144, 56, 3, 144), (192, 28, 7, 192)
    for dtype in TYPES:
        for channels, side, kernel, groups in layers:
            side = on.size(side, 7)
            x = (on.size(128), channels, side, side)
            w = (channels, channels // groups, kernel, kernel)
            op = partial(convolve, kernel // 2, groups)
            name = f"conv {memory.spell(x)} nhwc by {memory.spell(w)}"
            yield name, dtype, partial(layer, on, op, [x, w], dtype, "nhwc", False)


def race(on: Machine, sides: Sides, dtype: torch.dtype) -> str:
    """The cells of its row. A reference may leave out the last results."""
    pairs = zip(sides.ours(), (sides.reference or sides.peer)(), strict=not sides.reference)
    error = max(distance(got.detach().double(), want.detach().double()) for got, want in pairs)
    if error > TYPES[dtype]:
        raise ArithmeticError(f"the results differ by {error:.1e}")
    source, target = torch.empty(2, sides.size // 2, dtype=torch.uint8, device=on.device)
    ours, peer, copy = on.take_turns([sides.ours, sides.peer, lambda: target.copy_(source)])
    share = f"{copy / ours:.0%}" if sides.size else "-"
    return f"{1e3 * peer:.3f} | {1e3 * ours:.3f} | {peer / ours:.2f} | {share}"


def resnet(x: gr.Var, depths: Sequence[int], width: int) -> tuple[gr.Var, list[gr.Var]]:
    """The logits of torchvision's network of bottlenecks, and the parameters."""
    init = gr.nn.Initializer()
    layers: list[gr.nn.Layer] = []

    def unit(x: gr.Var, channels: int, kernel: int, stride: int = 1) -> Any:
        options: dict[str, Any] = {"stride": stride, "padding": kernel // 2, "bias": False}
        conv = gr.nn.Conv(init, x.shape[1], channels, (kernel, kernel), **options)
        layers.append(gr.nn.Sequential(conv, gr.nn.BatchNorm(init, channels)))
        return layers[-1](x)

    x = gr.max_pool(gr.relu(unit(x, width, 7, 2)), kernel=3, stride=2, padding=1)
    for stage, depth in enumerate(depths):
        for block in range(depth):
            stride, inner = 2 if stage > 0 and block == 0 else 1, width << stage
            y = gr.relu(unit(gr.relu(unit(x, inner, 1)), inner, 3, stride))
            x = gr.relu(unit(y, 4 * inner, 1) + (x if block else unit(x, 4 * inner, 1, stride)))
    layers.append(gr.nn.Linear(init, x.shape[1], 1000))
    return layers[-1](gr.mean(x, axes=(2, 3))), [p for each in layers for p in each.parameters()]


def whole_step(on: Machine, precision: str) -> str:
    """ResNet-50 with SGD, in our own loop and in PyTorch's, channels-last with a fused optimiser.

    Each side draws its own weights, so there is no result to compare. Both read their loss.
    """
    depths, side = ([1, 1, 1, 1], 32) if on.rehearses else ([3, 4, 6, 3], 224)
    images, labels = torch.randn(on.size(64, 2), 3, side, side), torch.arange(on.size(64, 2))
    with gr.scope(device="cuda", precision=precision):
        x, y = gr.input(images.shape, layout="nhwc"), gr.input(labels.shape, "i64")
        x.write(images.numpy())
        y.write(labels.numpy())
        logits, parameters = resnet(x, depths, on.size(64, 2))
        loss = gr.cross_entropy(logits, y)
        optimizer = gr.Optimizer.sgd(parameters, 1e-4, momentum=0.9)

    networks = torchvision.models.resnet
    place = {"device": on.device, "memory_format": torch.channels_last}
    model = networks.ResNet(networks.Bottleneck, depths).to(**place)
    theirs = torch.optim.SGD(model.parameters(), 1e-4, momentum=0.9, fused=True)
    images, labels = images.to(**place), labels.to(on.device)

    def peer() -> float:
        theirs.zero_grad()
        with torch.autocast(on.device, torch.bfloat16, enabled=precision == "bf16"):
            value = torch.nn.functional.cross_entropy(model(images), labels)
        value.backward()
        theirs.step()
        return float(value.item())

    allow_tf32(precision == "fast")
    steps: list[Callable[[], object]] = [partial(optimizer.step, loss), peer]
    for step in 2 * steps:  # The first plans, and the second captures a graph.
        step()
    ours, other = on.take_turns(steps)
    return f"{1e3 * other:.3f} | {1e3 * ours:.3f} | {other / ours:.2f} | -"


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = allowed


CASES = {"regions": region_cases, "memory": memory_cases, "convolution": convolution_cases}


def rows(on: Machine, group: str) -> Iterator[tuple[str, str, Callable[[], str]]]:
    if group == "step":
        for precision in "normal", "fast", "bf16":
            yield "ResNet-50", precision, partial(whole_step, on, precision)
        return

    def run(make: Callable[[], Sides], dtype: torch.dtype) -> str:
        return race(on, make(), dtype)

    for name, dtype, make in CASES[group](on):
        yield name, str(dtype).removeprefix("torch."), partial(run, make, dtype)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=[*CASES, "step"])
    parser.add_argument("--rehearse", action="store_true", help="tiny cases, without a GPU")
    arguments = parser.parse_args()
    on = Machine(arguments.rehearse)
    torch.manual_seed(0)
    allow_tf32(False)
    name = "A rehearsal, whose times mean nothing" if on.rehearses else torch.cuda.get_device_name()
    print(f"{name}, PyTorch {torch.__version__}\n")
    print("| Case | Type | Peer, ms | Ours, ms | Speed-up | Share of a copy's speed |")
    print("|---|---|--:|--:|--:|--:|")
    failures = 0
    for name, kind, measure in rows(on, arguments.group):
        try:
            cells = measure()
        except Exception as error:
            failures += 1
            cells = f"FAILED: {type(error).__name__}: {' '.join(str(error).split())} | | |"
        print(f"| {name} | {kind} | {cells} |", flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())

"""The region and deformable operators beside torchvision: forward plus backward, in NCHW."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import torch
import torchvision
from race import Race, Step, both_passes, compare, copy_of, take_turns
from torch import Tensor

from gradine.torch import ops

# Two images of 800 x 1088 pixels, seen at a stride of 16.
IMAGES, HEIGHT, WIDTH, STRIDE = 2, 50, 68, 16
BOXES, BINS = 512, 7
POOLING: dict[str, Any] = {"output_size": BINS, "spatial_scale": 1 / STRIDE}
TOLERANCE = 2e-5
BUDGET = 1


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


def race(name: str, ours: Step, peer: Step, reference: Step | None = None) -> Race:
    error = compare(name, ours, reference or peer, TOLERANCE)
    # Each result has an input of its size: y has dy, and dx has x.
    copy = copy_of(2 * sum(tensor.nbytes for tensor in ours()))
    own, theirs, limit = take_turns([ours, peer, copy], BUDGET)
    group = "our `roi_align`" if reference else "torchvision"
    return Race(group, name, "both", own, theirs, limit, difference=error)


def pooling(op: str, channels: int, outputs: int) -> Race:
    x, rois, dy = pooling_inputs(channels, outputs)
    if op == "ps_roi_pool":
        # torchvision's backward pass includes the last row and column, which its forward pass
        # never reads. Boxes that reach them would get a wrong gradient, and could not be compared.
        rois[:, 1:] = rois[:, 1:].minimum((torch.tensor([WIDTH, HEIGHT] * 2) - 2) * STRIDE)
    options = POOLING | ({"sampling_ratio": 2} if op.endswith("align") else {})
    ours, peer = (
        both_passes(partial(getattr(module, op), boxes=rois, **options), [x], dy)
        for module in (ops, torchvision.ops)
    )
    return race(op, ours, peer)


def deform_ps_roi_pool() -> Race:
    """torchvision has none, so it races our own ROI align and is held to its result in float64."""
    x, rois, dy = pooling_inputs(256, 256)
    offsets = torch.randn(BOXES, 2, BINS, BINS)

    def forward(x: Tensor, offsets: Tensor) -> Tensor:
        return ops.deform_ps_roi_pool(x, rois.to(x.dtype), offsets, sample_per_part=2, **POOLING)

    return race(
        "deform_ps_roi_pool",
        both_passes(forward, [x, offsets], dy),
        both_passes(partial(ops.roi_align, boxes=rois, sampling_ratio=2, **POOLING), [x], dy),
        reference=both_passes(forward, [x.double(), offsets.double()], dy.double()),
    )


def deform_conv2d(peak_flops: float) -> Race:
    channels = 128
    x, dy = torch.randn(2, IMAGES, channels, HEIGHT, WIDTH)
    offsets = torch.randn(IMAGES, 18, HEIGHT, WIDTH)
    mask = torch.rand(IMAGES, 9, HEIGHT, WIDTH)
    w, bias = torch.randn(channels, channels, 3, 3), torch.randn(channels)

    def forward(module: Any, mask: Tensor, *tensors: Tensor) -> Any:
        return module.deform_conv2d(*tensors, padding=1, mask=mask)

    ours, peer = (
        both_passes(partial(forward, module), [mask, x, offsets, w, bias], dy)
        for module in (ops, torchvision.ops)
    )
    products = 3
    flops = products * 2 * IMAGES * HEIGHT * WIDTH * w.numel()
    return replace(race("deform_conv2d", ours, peer), copy=None, peak=flops / peak_flops)


def nms() -> Race:
    """As many proposals as Faster R-CNN suppresses for one training image."""
    arguments = proposals(12000), torch.rand(12000), 0.7
    found = race("nms", lambda: [ops.nms(*arguments)], lambda: [torchvision.ops.nms(*arguments)])
    return replace(found, part="forward", copy=None)


def races(peak_flops: float) -> Iterator[Race]:
    yield from (pooling(op, 256, 256) for op in ("roi_align", "roi_pool"))
    yield from (pooling(op, 21 * BINS**2, 21) for op in ("ps_roi_align", "ps_roi_pool"))
    yield deform_conv2d(peak_flops)
    yield deform_ps_roi_pool()
    yield nms()

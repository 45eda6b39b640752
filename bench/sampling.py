"""`grid_sample` and `ms_deform_attn` beside PyTorch: forward plus backward, with all gradients."""

from collections.abc import Callable, Iterator
from functools import partial

import torch
from race import Race, both_passes, compare, copy_of, take_turns
from torch import Tensor
from torch.nn import functional as theirs

from gradine.torch import functional, ops

FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}
TOLERANCE = 2e-5
BUDGET = 0.5

Levels = list[tuple[int, int]]


def on_lattice(coordinates: Tensor) -> Tensor:
    """Rounded such that every formula for a position is exact, and both sides pick one cell."""
    return (coordinates * 4096).round() / 4096


def affine(images: int, height: int, width: int) -> Tensor:
    """A spatial transformer's grid."""
    theta = torch.eye(2, 3) + 0.15 * torch.randn(images, 2, 3)
    return theirs.affine_grid(theta, [images, 1, height, width], align_corners=False)


def flow(images: int, height: int, width: int) -> Tensor:
    """Each pixel, moved by a smooth field of a few hundredths of the image."""
    field = theirs.interpolate(0.05 * torch.randn(images, 2, 8, 8), (height, width), mode="bicubic")
    theta = torch.eye(2, 3).expand(images, 2, 3)
    still = theirs.affine_grid(theta, [images, 1, height, width], align_corners=False)
    return (still + field.permute(0, 2, 3, 1)).contiguous()


def anywhere(images: int, height: int, width: int) -> Tensor:
    return 2 * torch.rand(images, height, width, 2) - 1


# The input's shape, the grid and its extents, and the options.
GRIDS: dict[str, tuple[tuple[int, ...], Callable[..., Tensor], tuple[int, int], dict[str, str]]] = {
    "spatial transformer": ((16, 3, 224, 224), affine, (224, 224), {}),
    "warp of pictures": ((4, 3, 384, 512), flow, (384, 512), {"padding_mode": "border"}),
    "warp of features": ((4, 64, 96, 128), flow, (96, 128), {}),
    "warp of deep features": ((4, 256, 48, 64), flow, (48, 64), {"padding_mode": "reflection"}),
    "points of a head": ((16, 32, 80, 80), anywhere, (300, 4), {}),
    "points of masks": ((32, 1, 256, 256), anywhere, (12544, 1), {}),
    "bicubic warp": ((4, 32, 96, 128), flow, (96, 128), {"mode": "bicubic"}),
    "nearest warp": ((4, 32, 96, 128), flow, (96, 128), {"mode": "nearest"}),
}

# The images, the levels, the queries (None for one a pixel), the channels of each of 8 heads.
ATTENTIONS: dict[str, tuple[int, Levels, int | None, int]] = {
    "Deformable DETR's encoder": (1, [(64, 84), (32, 42), (16, 21), (8, 11)], None, 32),
    "Deformable DETR's decoder": (2, [(100, 134), (50, 67), (25, 34), (13, 17)], 300, 32),
    "RT-DETR's decoder": (4, [(80, 80), (40, 40), (20, 20)], 500, 32),
    "Mask2Former's pixel decoder": (2, [(16, 16), (32, 32), (64, 64)], None, 32),
    "D-FINE-N's decoder": (8, [(40, 40), (20, 20)], 500, 16),
}
HEADS, POINTS = 8, 4


def grid_sample() -> Iterator[Race]:
    """We run in each format, against PyTorch in the faster of the two."""
    for name, (shape, make_grid, extents, options) in GRIDS.items():
        x, dy = torch.randn(shape), torch.randn(*shape[:2], *extents)
        grid = on_lattice(make_grid(shape[0], *extents))
        ours, peers = (
            [
                both_passes(
                    partial(module.grid_sample, align_corners=False, **options),
                    [x.to(memory_format=each), grid],
                    dy.to(memory_format=each),
                )
                for each in FORMATS.values()
            ]
            for module in (functional, theirs)
        )
        errors = [compare(name, own, peers[0], TOLERANCE) for own in ours]
        copy = copy_of(2 * sum(tensor.nbytes for tensor in ours[0]()))
        *times, limit = take_turns([*ours, *peers, copy], BUDGET)
        for layout, own, error in zip(FORMATS, times, errors, strict=False):
            label = f"{name}, {list(shape)}"
            yield Race(layout, label, "both", own, min(times[2:]), limit, difference=error)


def composed(levels: Levels, value: Tensor, locations: Tensor, weights: Tensor) -> Tensor:
    """Deformable attention from `grid_sample`, as models compute it where they lack a kernel."""
    images, queries, heads = weights.shape[:3]
    grids = (2 * locations - 1).transpose(1, 2).flatten(0, 1)
    maps = value.permute(0, 2, 3, 1).flatten(0, 1).split([h * w for h, w in levels], 2)
    samples = [
        theirs.grid_sample(maps[i].unflatten(2, level), grids[:, :, i], align_corners=False)
        for i, level in enumerate(levels)
    ]
    shares = weights.transpose(1, 2).reshape(images * heads, 1, queries, -1)
    total = (torch.cat(samples, 3) * shares).sum(3)
    return total.view(images, -1, queries).transpose(1, 2).contiguous()


def locations_for(images: int, levels: Levels, queries: int | None) -> Tensor:
    """A few pixels around each pixel for an encoder, and around random centres for a decoder."""
    if queries is None:
        axes = ([(torch.arange(side) + 0.5) / side for side in level] for level in levels)
        centres = torch.cat([torch.cartesian_prod(*each).flip(1) for each in axes])[None]
    else:
        centres = torch.rand(images, queries, 2)
    offsets = 2 * torch.randn(images, centres.shape[1], HEADS, len(levels), POINTS, 2)
    sides = torch.tensor(levels).flip(1)[:, None]
    return on_lattice(centres[:, :, None, None, None] + offsets / sides)


def attention(name: str, images: int, levels: Levels, queries: int | None, channels: int) -> Race:
    shapes = torch.tensor(levels)
    areas = shapes.prod(1)
    starts = areas.cumsum(0) - areas
    value = torch.randn(images, int(areas.sum()), HEADS, channels)
    locations = locations_for(images, levels, queries)
    weights = torch.rand(locations.shape[:-1])
    dy = torch.randn(*locations.shape[:2], HEADS * channels)

    def forward(value: Tensor, *points: Tensor) -> Tensor:
        return ops.ms_deform_attn(value, shapes, starts, *points)

    ours, peer = (
        both_passes(each, [value, locations, weights], dy)
        for each in (forward, partial(composed, levels))
    )
    error = compare(name, ours, peer, TOLERANCE)
    copy = copy_of(2 * sum(tensor.nbytes for tensor in ours()))
    own, other, limit = take_turns([ours, peer, copy], BUDGET)
    label = f"{name}, {list(value.shape)}, {dy.shape[1]} queries"
    return Race("tokens", label, "both", own, other, limit, difference=error)


def ms_deform_attn() -> Iterator[Race]:
    return (attention(name, *problem) for name, problem in ATTENTIONS.items())

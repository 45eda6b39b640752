"""The six poolings over regions of interest."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gradine.torch._arguments import (
    Ints,
    check_at_least,
    check_rank,
    empty,
    empty_if,
    is_channels_last,
    per_axis,
)
from gradine.torch._autograd import Pullback
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import define

# [R, 5] as (image, x1, y1, x2, y2), or one [L, 4] for each image.
Boxes: TypeAlias = Tensor | Sequence[Tensor]


def _pooled(op: str, x: Tensor, rois: Tensor, options: dict[str, Any]) -> Tensor:
    check_rank(op, "input", x, 4)
    check_rank(op, "boxes", rois, 2)
    height, width = options["output_size"]
    side = options.get("group_size", 1)
    check_at_least(op, "output_size", (height, width), 1)
    check_at_least(op, "group_size", [side], 1)
    channels = x.shape[1] // (height * width if op.startswith("ps_") else side * side)
    return empty(x, (rois.shape[0], channels, height, width), is_channels_last(x))


def _with_shared_options(options: dict[str, str]) -> tuple[list[str], str]:
    """From the types of an operator's own options, the names and the schema of all."""
    types = {"output_size": "int[2]", "spatial_scale": "float", **options}
    return list(types), ", ".join(f"{kind} {name}" for name, kind in types.items())


def _define_fixed(op: str, **option_types: str) -> Any:
    """A pooling of fixed bins. Its second result is `roi_pool`'s argmax, and otherwise None."""
    names, schema = _with_shared_options(option_types)

    def backward(
        run: Run, dy: Tensor, rois: Tensor, argmax: Tensor | None, *like_x_and_values: Any
    ) -> Tensor:
        x_shape, channels_last, *values = like_x_and_values
        dx = empty(dy, x_shape, channels_last)
        inputs = (dy, rois) if argmax is None else (dy, rois, argmax)
        run(op + "_backward", inputs, (dx,), **dict(zip(names, values, strict=True)))
        return dx

    def gradient(needs: Any, result: Any, x: Tensor, rois: Tensor, *values: Any) -> Pullback:
        rest = x.shape, is_channels_last(x), *values
        return (rois, result[1]), lambda dy, *saved: (backward_op(dy, *saved, *rest),)

    def forward(run: Run, x: Tensor, rois: Tensor, *values: Any) -> Tensors:
        options = dict(zip(names, values, strict=True))
        y = _pooled(op, x, rois, options)
        argmax = torch.empty_like(y, dtype=torch.int32) if op == "roi_pool" else None
        run(op, (x, rois), (y,) if argmax is None else (y, argmax), **options)
        return y, argmax

    saved = "Tensor rois, Tensor? argmax, SymInt[] x_shape, bool channels_last"
    backward_op = define(f"{op}_backward(Tensor dy, {saved}, {schema}) -> Tensor")(backward)
    signature = f"{op}(Tensor x, Tensor rois, {schema}) -> (Tensor, Tensor?)"
    return define(signature, gradient)(forward)


def _define_deformable(op: str, **option_types: str) -> Any:
    """A pooling whose bins are moved by offsets."""
    names, schema = _with_shared_options(option_types)

    def backward(
        run: Run, dy: Tensor, x: Tensor, rois: Tensor, offsets: Any, needs: Any, *values: Any
    ) -> Tensors:
        gradients = empty_if(x, needs[0]), empty_if(offsets, needs[1])
        options = dict(zip(names, values, strict=True))
        run(op + "_backward", (dy, x, rois, offsets), gradients, **options)
        return gradients

    def gradient(needs: Sequence[bool], y: Tensor, *args: Any) -> Pullback:
        rest = (needs[0], needs[2]), *args[3:]

        def pullback(dy: Tensor, *saved: Tensor) -> Tensors:
            dx, doffsets = backward_op(dy, *saved, *rest)
            return dx, None, doffsets

        return args[:3], pullback

    def forward(run: Run, x: Tensor, rois: Tensor, offsets: Tensor | None, *values: Any) -> Tensor:
        options = dict(zip(names, values, strict=True))
        y = _pooled(op, x, rois, options)
        run(op, (x, rois, offsets), (y,), **options)
        return y

    inputs = "Tensor x, Tensor rois, Tensor? offsets"
    signature = f"{op}_backward(Tensor dy, {inputs}, bool[2] needs, {schema}) -> (Tensor?, Tensor?)"
    backward_op = define(signature)(backward)
    return define(f"{op}({inputs}, {schema}) -> Tensor", gradient)(forward)


_roi_align = _define_fixed("roi_align", sampling_ratio="int", aligned="bool")
_roi_pool = _define_fixed("roi_pool")
_ps_roi_align = _define_fixed("ps_roi_align", sampling_ratio="int")
_ps_roi_pool = _define_fixed("ps_roi_pool")
_deform_roi_pool = _define_deformable("deform_roi_pool", sampling_ratio="int", gamma="float")
_deform_ps_roi_pool = _define_deformable(
    "deform_ps_roi_pool",
    group_size="int",
    part_size="int?",
    sample_per_part="int",
    trans_std="float",
)


def as_rois(boxes: Boxes) -> Tensor:
    """[R, 5], from either form."""
    if isinstance(boxes, Tensor):
        return boxes
    if not isinstance(boxes, (list, tuple)) or not all(isinstance(b, Tensor) for b in boxes):
        raise TypeError(f"boxes is a {type(boxes).__name__}, expected a tensor or a list of them")
    if not boxes or any(b.dim() != 2 or b.shape[1] != 4 for b in boxes):
        shapes = [list(b.shape) for b in boxes]
        raise ValueError(f"boxes have the shapes {shapes}, expected [L, 4] for each image")
    # 16 bits cannot number every image of a large batch.
    dtype = torch.promote_types(boxes[0].dtype, torch.float32)
    images = [b.new_full((b.shape[0], 1), image, dtype=dtype) for image, b in enumerate(boxes)]
    return torch.cat([torch.cat(images), torch.cat(list(boxes))], dim=1)


def _bins(output_size: Ints) -> list[int]:
    return per_axis("region pooling", "output_size", output_size, 2)


def roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
    aligned: bool = False,
) -> Tensor:
    """As ``torchvision.ops.roi_align``."""
    options = _bins(output_size), spatial_scale, sampling_ratio, aligned
    return _roi_align(input, as_rois(boxes), *options)[0]


def roi_pool(input: Tensor, boxes: Boxes, output_size: Ints, spatial_scale: float = 1.0) -> Tensor:
    """As ``torchvision.ops.roi_pool``."""
    return _roi_pool(input, as_rois(boxes), _bins(output_size), spatial_scale)[0]


def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """As ``torchvision.ops.ps_roi_align``."""
    options = _bins(output_size), spatial_scale, sampling_ratio
    return _ps_roi_align(input, as_rois(boxes), *options)[0]


def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: Ints, spatial_scale: float = 1.0
) -> Tensor:
    """As ``torchvision.ops.ps_roi_pool``."""
    return _ps_roi_pool(input, as_rois(boxes), _bins(output_size), spatial_scale)[0]


def deform_roi_pool(
    input: Tensor,
    rois: Boxes,
    offsets: Tensor | None,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Tensor:
    """MMCV's deformable pooling: aligned ``roi_align`` whose bins move.

    ``offsets`` is [R, 2, PH, PW], across and then down, in units of ``gamma`` times the box's width
    and height. With None, no bin moves. The result is [R, C, PH, PW].
    """
    options = _bins(output_size), spatial_scale, sampling_ratio, gamma
    return _deform_roi_pool(input, as_rois(rois), offsets, *options)


def deform_ps_roi_pool(
    input: Tensor,
    rois: Boxes,
    offsets: Tensor | None,
    output_size: Ints,
    spatial_scale: float = 1.0,
    group_size: int = 1,
    part_size: int | None = None,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
) -> Tensor:
    """Deformable position-sensitive pooling, as in MXNet and MegEngine.

    ``offsets`` is [R, 2 * classes, part_size, part_size], across and then down, in units of
    ``trans_std`` times the box's width and height. With None, no bin moves. By default
    ``part_size`` is that of the offsets. The result is [R, C / group_size ** 2, PH, PW].
    """
    options = _bins(output_size), spatial_scale, group_size, part_size, sample_per_part, trans_std
    return _deform_ps_roi_pool(input, as_rois(rois), offsets, *options)

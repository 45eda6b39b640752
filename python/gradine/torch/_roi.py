"""The six poolings over regions of interest."""

from collections.abc import Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor

from gradine.torch._arguments import (
    Ints,
    check_at_least,
    check_rank,
    empty,
    is_channels_last,
    per_axis,
)
from gradine.torch._errors import InvalidArgument, WrongType
from gradine.torch._schema import from_schema

# [R, 5] as (image, x1, y1, x2, y2), or one [L, 4] for each image.
Boxes: TypeAlias = Tensor | Sequence[Tensor]


def _pooled(
    op: str, inputs: Sequence[Any], options: dict[str, Any], channels_by_bin: bool = False
) -> list[Tensor]:
    """With `channels_by_bin`, each bin reads channels of its own."""
    x, rois = inputs[:2]
    check_rank(op, "input", x, 4)
    check_rank(op, "boxes", rois, 2)
    height, width = per_axis(op, "output_size", options["output_size"], 2)
    side = options.get("group_size", 1)
    check_at_least(op, "output_size", (height, width), 1)
    check_at_least(op, "group_size", [side], 1)
    channels = x.shape[1] // (height * width if channels_by_bin else side * side)
    return [empty(x, (rois.shape[0], channels, height, width), is_channels_last(x))]


def _pooled_with_argmax(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    (y,) = _pooled("roi_pool", inputs, options)
    return [y, torch.empty_like(y, dtype=torch.int32)]


def _pooling(op: str, channels_by_bin: bool = False) -> Any:
    return from_schema(op, partial(_pooled, op, channels_by_bin=channels_by_bin))


_roi_align = _pooling("roi_align")
_roi_pool = from_schema("roi_pool", _pooled_with_argmax)
_ps_roi_align = _pooling("ps_roi_align", channels_by_bin=True)
_ps_roi_pool = _pooling("ps_roi_pool", channels_by_bin=True)
_deform_roi_pool = _pooling("deform_roi_pool")
_deform_ps_roi_pool = _pooling("deform_ps_roi_pool")


def as_rois(boxes: Boxes) -> Tensor:
    """[R, 5], from either form."""
    if isinstance(boxes, Tensor):
        return boxes
    if not isinstance(boxes, (list, tuple)) or not all(isinstance(b, Tensor) for b in boxes):
        raise WrongType(f"boxes is a {type(boxes).__name__}, expected a tensor or a list of them")
    if not boxes or any(b.dim() != 2 or b.shape[1] != 4 for b in boxes):
        shapes = [list(b.shape) for b in boxes]
        raise InvalidArgument(f"boxes have the shapes {shapes}, expected [L, 4] for each image")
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
    return _roi_align(input, as_rois(boxes), *options)


def roi_pool(input: Tensor, boxes: Boxes, output_size: Ints, spatial_scale: float = 1.0) -> Tensor:
    """As ``torchvision.ops.roi_pool``."""
    return _roi_pool(input, as_rois(boxes), _bins(output_size), spatial_scale)


def ps_roi_align(
    input: Tensor,
    boxes: Boxes,
    output_size: Ints,
    spatial_scale: float = 1.0,
    sampling_ratio: int = -1,
) -> Tensor:
    """As ``torchvision.ops.ps_roi_align``."""
    options = _bins(output_size), spatial_scale, sampling_ratio
    return _ps_roi_align(input, as_rois(boxes), *options)


def ps_roi_pool(
    input: Tensor, boxes: Boxes, output_size: Ints, spatial_scale: float = 1.0
) -> Tensor:
    """As ``torchvision.ops.ps_roi_pool``."""
    return _ps_roi_pool(input, as_rois(boxes), _bins(output_size), spatial_scale)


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
    parts = part_size or 0
    options = _bins(output_size), spatial_scale, group_size, parts, sample_per_part, trans_std
    return _deform_ps_roi_pool(input, as_rois(rois), offsets, *options)

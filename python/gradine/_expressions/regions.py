"""Pooling over regions of interest, and non-maximum suppression. Boxes get no gradient."""

from typing import NamedTuple

from .._types import Ints
from .._var import Operand, Var, expression

__all__ = [
    "Survivors",
    "batched_nms",
    "deform_ps_roi_pool",
    "deform_roi_pool",
    "nms",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_pool",
]


class Survivors(NamedTuple):
    """`keep` is [R]: the indices of the `count` boxes that are kept, and then -1."""

    keep: Var
    # The field hides the method `tuple.count`.
    count: Var  # type: ignore[assignment]


@expression
def roi_align(
    x: Operand,
    rois: Operand,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    sampling_ratio: int = 0,
    aligned: bool = False,
) -> Var:
    """The mean of bilinear samples in each bin of each box, as `ops.roi_align` explains.

    `rois` is [R, 5], with rows (image, x1, y1, x2, y2), and the result is [R, C, PH, PW].
    """


@expression
def roi_pool(x: Operand, rois: Operand, output_size: Ints = 7, spatial_scale: float = 1.0) -> Var:
    """The maximum of each bin of each box, or 0 if the bin has no pixels."""


@expression
def ps_roi_align(
    x: Operand,
    rois: Operand,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    sampling_ratio: int = 0,
) -> Var:
    """Aligned `roi_align` in which bin (i, j) of channel c reads channel (c·PH + i)·PW + j."""


@expression
def ps_roi_pool(
    x: Operand, rois: Operand, output_size: Ints = 7, spatial_scale: float = 1.0
) -> Var:
    """The mean of each bin's pixels, from the channels that `ps_roi_align` reads."""


@expression
def deform_roi_pool(
    x: Operand,
    rois: Operand,
    offsets: Operand | None,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Var:
    """Aligned `roi_align` whose bins are moved by `offsets`, as `ops.deform_roi_pool` explains."""


@expression
def deform_ps_roi_pool(
    x: Operand,
    rois: Operand,
    offsets: Operand | None,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    group_size: int = 1,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
) -> Var:
    """Deformable position-sensitive pooling, as `ops.deform_ps_roi_pool` explains."""


@expression
def nms(boxes: Operand, scores: Operand, iou_threshold: float = 0.5) -> Survivors:
    """The boxes, [R, 4], that survive non-maximum suppression, from the highest score down."""


@expression
def batched_nms(
    boxes: Operand, scores: Operand, classes: Operand, iou_threshold: float = 0.5
) -> Survivors:
    """`nms` in which a box suppresses only those of its own class."""

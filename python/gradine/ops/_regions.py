"""Pooling over regions of interest, and non-maximum suppression."""

from typing import NamedTuple

from .. import _tensor
from .._types import Array, Ints, Result
from ._call import Call, Out, kernel
from ._shapes import slice

__all__ = [
    "DeformRoiGradients",
    "RoiMaxima",
    "RoiMeans",
    "batched_nms",
    "deform_ps_roi_pool",
    "deform_ps_roi_pool_backward",
    "deform_roi_pool",
    "deform_roi_pool_backward",
    "nms",
    "ps_roi_align",
    "ps_roi_align_backward",
    "ps_roi_pool",
    "ps_roi_pool_backward",
    "roi_align",
    "roi_align_backward",
    "roi_pool",
    "roi_pool_backward",
]


class RoiMaxima(NamedTuple):
    y: Result
    argmax: Result


class RoiMeans(NamedTuple):
    y: Result
    # The field hides the method `tuple.count`.
    count: Result  # type: ignore[assignment]


class DeformRoiGradients(NamedTuple):
    dx: Result
    doffsets: Result


@kernel
def roi_align(
    x: Array,
    rois: Array,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    y: Out = None,
    sampling_ratio: int = 0,
    aligned: bool = False,
) -> Result:
    """The mean of bilinear samples in each bin of each box: [R, C, PH, PW] from [N, C, H, W].

    `rois` is [R, 5], with rows (image, x1, y1, x2, y2) that `spatial_scale` turns into pixels.
    A bin has `sampling_ratio` samples along each axis, or with 0, one for each pixel it spans.
    `aligned` shifts boxes by half a pixel, and lets them be smaller than one.
    """


@kernel
def roi_align_backward(
    dy: Array,
    rois: Array,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    dx: Out,
    sampling_ratio: int = 0,
    aligned: bool = False,
) -> Result:
    """The gradient of `roi_align`. `dx` needs a shape."""


@kernel
def roi_pool(
    x: Array,
    rois: Array,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    y: Out = None,
    argmax: Out = None,
) -> RoiMaxima:
    """The maximum of each bin, and if asked its position row·W + column. Empty bins give 0, -1."""


@kernel
def roi_pool_backward(
    dy: Array,
    rois: Array,
    argmax: Array,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    dx: Out,
) -> Result:
    """The gradient of `roi_pool`. `dx` needs a shape."""


@kernel
def ps_roi_align(
    x: Array,
    rois: Array,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    y: Out = None,
    sampling_ratio: int = 0,
) -> Result:
    """Aligned `roi_align` in which bin (i, j) of channel c reads channel (c·PH + i)·PW + j."""


@kernel
def ps_roi_align_backward(
    dy: Array,
    rois: Array,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    dx: Out,
    sampling_ratio: int = 0,
) -> Result:
    """The gradient of `ps_roi_align`. `dx` needs a shape."""


@kernel
def ps_roi_pool(
    x: Array, rois: Array, output_size: Ints = 7, spatial_scale: float = 1.0, *, y: Out = None
) -> Result:
    """The mean of each bin's pixels, from the channels that `ps_roi_align` reads."""


@kernel
def ps_roi_pool_backward(
    dy: Array, rois: Array, output_size: Ints = 7, spatial_scale: float = 1.0, *, dx: Out
) -> Result:
    """The gradient of `ps_roi_pool`. `dx` needs a shape."""


@kernel
def deform_roi_pool(
    x: Array,
    rois: Array,
    offsets: Array | None,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    y: Out = None,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> Result:
    """Aligned `roi_align` whose bins are moved by `offsets`, [R, 2, PH, PW] with x first.

    An offset of 1 moves a bin by the fraction `gamma` of its box.
    """


@kernel
def deform_roi_pool_backward(
    dy: Array,
    x: Array,
    rois: Array,
    offsets: Array | None,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    dx: Out = True,
    doffsets: Out = None,
    sampling_ratio: int = 0,
    gamma: float = 0.1,
) -> DeformRoiGradients:
    """The gradients of `deform_roi_pool`."""


@kernel
def deform_ps_roi_pool(
    x: Array,
    rois: Array,
    offsets: Array | None,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    *,
    y: Out = None,
    count: Out = None,
    group_size: int = 1,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
) -> RoiMeans:
    """Deformable position-sensitive pooling to C / group_size² channels.

    `offsets` is [R, 2K, P, P] for K classes and P = `part_size`, which 0 takes from there. An
    offset of 1 moves a bin by the fraction `trans_std` of its box. `count` gets the number of a
    bin's samples that lay in the image.
    """


@kernel
def deform_ps_roi_pool_backward(
    dy: Array,
    x: Array,
    rois: Array,
    offsets: Array | None,
    count: Array | None = None,
    *,
    dx: Out = True,
    doffsets: Out = None,
    output_size: Ints = 7,
    spatial_scale: float = 1.0,
    group_size: int = 1,
    part_size: int = 0,
    sample_per_part: int = 1,
    trans_std: float = 0.1,
) -> DeformRoiGradients:
    """The gradients of `deform_ps_roi_pool`. Without `count` it counts again, which is faster."""


def _survivors(op: str, inputs: dict[str, Array], iou_threshold: float) -> Result:
    outputs = {"keep": None, "count": None}
    keep, count = Call(op, inputs, outputs, {"iou_threshold": iou_threshold}).run()
    end = int(_tensor.read(_tensor.to_handle(count, "count"), None))
    return slice(keep, axes=0, end=end)


def nms(boxes: Array, scores: Array, iou_threshold: float = 0.5) -> Result:
    """The i64 indices of the boxes, [R, 4], that survive suppression, from the highest score down.

    A box is dropped if its intersection over union with one that was kept is above the threshold.
    """
    return _survivors("nms", {"boxes": boxes, "scores": scores}, iou_threshold)


def batched_nms(boxes: Array, scores: Array, classes: Array, iou_threshold: float = 0.5) -> Result:
    """`nms` in which a box suppresses only those of its own class. `classes` is [R] integers."""
    inputs = {"boxes": boxes, "scores": scores, "classes": classes}
    return _survivors("batched_nms", inputs, iou_threshold)

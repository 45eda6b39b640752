"""Non-maximum suppression."""

import torch
from torch import Tensor

from gradine.torch._arguments import check_rank
from gradine.torch._launch import Run
from gradine.torch._library import define


@define("nms(Tensor boxes, Tensor scores, Tensor? classes, float threshold) -> Tensor")
def _suppress(
    run: Run, boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: float
) -> Tensor:
    """The indices that are kept, padded with -1."""
    check_rank("nms", "boxes", boxes, 2)
    keep = boxes.new_empty(boxes.shape[0], dtype=torch.int64)
    results = keep, keep.new_empty(())
    if classes is None:
        run("nms", (boxes, scores), results, iou_threshold=threshold)
    else:
        run("batched_nms", (boxes, scores, classes), results, iou_threshold=threshold)
    return keep


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """As ``torchvision.ops.nms``."""
    keep = _suppress(boxes, scores, None, iou_threshold)
    return keep[keep >= 0]


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As ``torchvision.ops.batched_nms``."""
    if boxes.numel() == 0:
        return boxes.new_empty(0, dtype=torch.int64)
    # Detectors often keep the class in a floating column beside the box.
    classes = idxs.unique(return_inverse=True)[1] if idxs.is_floating_point() else idxs.long()
    keep = _suppress(boxes, scores, classes, iou_threshold)
    return keep[keep >= 0]

"""Non-maximum suppression."""

import torch
from torch import Tensor

from gradine.torch._arguments import check_rank
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import define


@define("nms(Tensor boxes, Tensor scores, Tensor? classes, float threshold) -> (Tensor, Tensor)")
def _suppress(
    run: Run, boxes: Tensor, scores: Tensor, classes: Tensor | None, threshold: float
) -> Tensors:
    """The indices that are kept, padded with -1, and their number."""
    check_rank("nms", "boxes", boxes, 2)
    keep = boxes.new_empty(boxes.shape[0], dtype=torch.int64)
    results = keep, keep.new_empty(())
    if classes is None:
        run("nms", (boxes, scores), results, iou_threshold=threshold)
    else:
        run("batched_nms", (boxes, scores, classes), results, iou_threshold=threshold)
    return results


def nms(boxes: Tensor, scores: Tensor, iou_threshold: float) -> Tensor:
    """As ``torchvision.ops.nms``."""
    keep, count = _suppress(boxes, scores, None, iou_threshold)
    return keep[: count.item()]


def batched_nms(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Tensor:
    """As ``torchvision.ops.batched_nms``."""
    # Detectors often keep the class in a floating column beside the box.
    classes = idxs.unique(return_inverse=True)[1] if idxs.is_floating_point() else idxs.long()
    keep, count = _suppress(boxes, scores, classes, iou_threshold)
    return keep[: count.item()]

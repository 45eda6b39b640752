"""One small call of every differentiable operator."""

import torch
from comparing import randn

from gradine.torch import functional as F
from gradine.torch import ops


def boxes_for(x):
    rois = [[0, 0.3, 0.6, 4.2, 3.7], [1, 1.1, -0.8, 3.4, 5.9], [0, 2.2, 1.3, 7.1, 2.9]]
    return torch.tensor(rois, dtype=torch.promote_types(x.dtype, torch.float32), device=x.device)


def _batch_norm(training):
    def call(x, weight, bias):
        mean, variance = torch.zeros_like(weight), torch.ones_like(weight)
        return F.batch_norm(x, mean.detach(), variance.detach(), weight, bias, training)

    return call


X = (2, 4, 5, 6)

# A function of tensors, and their shapes.
SAMPLES = {
    "conv1d": (lambda *a: F.conv1d(*a, padding="same"), (2, 3, 7), (2, 3, 4), (2,)),
    "conv2d": (lambda *a: F.conv2d(*a, 2, 1, groups=2), X, (6, 2, 3, 3), (6,)),
    "conv_transpose2d": (lambda *a: F.conv_transpose2d(*a, 2, 1, 1), X, (4, 2, 2, 3), (2,)),
    "max_pool2d": (lambda x: F.max_pool2d(x, 3, 2, 1, ceil_mode=True), X),
    "adaptive_max_pool2d": (lambda x: F.adaptive_max_pool2d(x, (2, None), True)[0], X),
    "avg_pool2d": (lambda x: F.avg_pool2d(x, 3, 2, 1, count_include_pad=False), X),
    "adaptive_avg_pool3d": (lambda x: F.adaptive_avg_pool3d(x, 2), (1, 2, 3, 4, 5)),
    "batch_norm": (_batch_norm(True), X, (4,), (4,)),
    "batch_norm_eval": (_batch_norm(False), X, (4,), (4,)),
    "group_norm": (lambda x, *affine: F.group_norm(x, 2, *affine), X, (4,), (4,)),
    "layer_norm": (lambda x, *affine: F.layer_norm(x, [6], *affine), (2, 3, 6), (6,), (6,)),
    "linear": (F.linear, (2, 3, 6), (4, 6), (4,)),
    "nearest": (lambda x: F.interpolate(x, scale_factor=1.5), X),
    "bilinear": (lambda x: F.interpolate(x, (3, 8), mode="bilinear"), X),
    "bicubic": (lambda x: F.interpolate(x, (3, 8), mode="bicubic", antialias=True), X),
    "attention": (F.scaled_dot_product_attention, (2, 2, 3, 4), (2, 2, 5, 4), (2, 2, 5, 3), (3, 5)),
    "grid_sample": (F.grid_sample, X, (2, 3, 2, 2)),
    "ms_deform_attn": (
        lambda value, *points: ops.ms_deform_attn(value, [[2, 3], [1, 2]], [0, 6], *points),
        *((2, 8, 2, 3), (2, 2, 2, 2, 2, 2), (2, 2, 2, 2, 2)),
    ),
    "permute_copy": (lambda x: F.permute_copy(x, (2, 0, -1, 1)), X),
    "roi_align": (lambda x: ops.roi_align(x, boxes_for(x), 2, aligned=True), X),
    "roi_pool": (lambda x: ops.roi_pool(x, boxes_for(x), 2), X),
    "ps_roi_align": (lambda x: ops.ps_roi_align(x, boxes_for(x), (1, 2)), X),
    "ps_roi_pool": (lambda x: ops.ps_roi_pool(x, boxes_for(x), (2, 1)), X),
    "deform_roi_pool": (lambda x, t: ops.deform_roi_pool(x, boxes_for(x), t, 2), X, (3, 2, 2, 2)),
    "deform_ps_roi_pool": (
        lambda x, t: ops.deform_ps_roi_pool(x, boxes_for(x), t, 3, sample_per_part=2),
        X,
        (3, 4, 2, 2),
    ),
    "deform_conv2d": (
        lambda x, t, w, b, mask: ops.deform_conv2d(x, t, w, b, 2, mask=mask),
        *(X, (2, 8, 2, 3), (2, 2, 2, 2), (2,), (2, 4, 2, 3)),
    ),
}


def sample(name, dtype=torch.float64, device="cpu"):
    """The function, and leaves to call it on."""
    function, *shapes = SAMPLES[name]
    tensors = [randn(*shape, seed=i).to(device, dtype) for i, shape in enumerate(shapes)]
    return function, [tensor.requires_grad_() for tensor in tensors]

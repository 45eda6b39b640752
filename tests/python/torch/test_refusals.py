"""What is invalid or unsupported is an error that names the cause."""

import math

import pytest
import torch
from peers import randn

from gradine.torch import accelerate, ops
from gradine.torch import functional as F

X, W, C = randn(2, 4, 6, 6), randn(3, 4, 3, 3), randn(4)
ROIS = torch.tensor([[0.0, 0, 0, 3, 3], [1, 1, 1, 4, 4]])


def rois_with(column, value):
    rois = ROIS.clone()
    rois[1, column] = value
    return rois


INVALID = [
    (lambda: F.interpolate(X, 2, antialias=True), "antialias is set, but mode is 'nearest'"),
    (lambda: F.grid_sample(X, torch.zeros(len(X), 1, 1, 2), "cubic"), "'cubic' is none of"),
    (lambda: F.conv2d(X[0, 0], W), r"input has shape \[6, 6\], expected 4 axes"),
    (lambda: F.conv2d(X, W[0]), r"weight has shape \[4, 3, 3\], expected 4 axes"),
    (lambda: F.conv2d(X[:, :3], W), "has 3 channels"),
    (lambda: F.conv2d(X, W, C), "bias has shape"),
    (lambda: F.conv2d(X, W, stride=0), "stride is .*expected 1 or more"),
    (lambda: F.conv2d(X, W, stride=(1, 1, 1)), "expected one value, or 2"),
    (lambda: F.conv2d(X, W, padding=-1), "padding is .*expected 0 or more"),
    (lambda: F.conv2d(X, W, dilation=3), "does not fit"),
    (lambda: F.conv2d(X, W, groups=3), "groups is 3"),
    (lambda: F.conv2d(X, W, padding="full"), "'same' or 'valid'"),
    (lambda: F.conv2d(X, W, stride=2, padding="same"), "expected 1 with padding 'same'"),
    (lambda: F.conv_transpose2d(X[:, :3], W, padding="same"), "expected numbers"),
    (lambda: F.conv_transpose2d(X[:, :3], W, padding=4), "size of the output"),
    (lambda: F.conv_transpose2d(X[:, :3], W, output_padding=1), "output_padding is"),
    (lambda: F.max_pool2d(X, 0, 1), "kernel is"),
    (lambda: F.max_pool2d(X, 2, padding=2), "at most half"),
    (lambda: F.avg_pool2d(X, 2, divisor_override=0), "divisor is 0"),
    (lambda: F.adaptive_avg_pool2d(X, -1), "output_size is"),
    (lambda: F.lp_pool2d(X, 0, 2), "norm_type is 0"),
    (lambda: F.batch_norm(C, None, None), r"expected \[N, C"),
    (lambda: F.batch_norm(X, None, None), "running_mean is missing"),
    (lambda: F.batch_norm(C[None], None, None, training=True), "more than one value a channel"),
    (lambda: F.linear(X, W), r"weight has shape .*, expected 2 axes"),
    (lambda: F.layer_norm(X, [4]), r"normalized_shape is \[4\]"),
    (lambda: F.group_norm(X, 3), "groups is 3"),
    (lambda: F.interpolate(X), "either size or scale_factor"),
    (lambda: F.interpolate(X, 2, 2.0), "either size or scale_factor"),
    (lambda: F.interpolate(X, 2, align_corners=False), "align_corners"),
    (lambda: F.interpolate(X, 2, recompute_scale_factor=True), "recompute_scale_factor"),
    (lambda: F.interpolate(X, scale_factor=0.1), "size of the output"),
    (lambda: F.interpolate(X.byte(), 2), "x is u8, expected f32"),
    (lambda: F.permute_copy(X, (0, 1, 2, -2)), "each of 4 axes once"),
    (lambda: ops.roi_align(X[0], ROIS, 2), "input has shape"),
    (lambda: ops.roi_align(X, ROIS[:, 1:], 2), r"expected \[boxes, 5\]"),
    (lambda: ops.roi_align(X, [ROIS], 2), r"expected \[L, 4\]"),
    (lambda: ops.roi_align(X, rois_with(0, 2), 2), "row 1 of rois names image 2"),
    (lambda: ops.roi_pool(X, rois_with(0, 0.5), 2), "row 1 of rois names image 0.5"),
    (lambda: ops.roi_pool(X, rois_with(3, math.nan), 2), "row 1 of rois has the corners"),
    (lambda: ops.ps_roi_pool(X, ROIS, 3), "has 4 channels"),
    (lambda: ops.ps_roi_pool(X, ROIS, 0), "output_size is"),
    (lambda: ops.deform_roi_pool(X, ROIS, X, 2), "offsets has shape"),
    (lambda: ops.deform_ps_roi_pool(X, ROIS, None, 2, group_size=0), "group_size is"),
    (lambda: ops.deform_conv2d(X, X, W), "offsets has shape"),
    (lambda: ops.nms(ROIS, C[:2], 0.5), r"expected \[R, 4\]"),
]
MISTYPED = [
    (lambda: F.conv2d(X.numpy(), W), "input is a ndarray, expected a tensor"),
    (lambda: F.conv2d(X, W.float()), "weight is torch.float32, but input is torch.float64"),
    (lambda: F.conv2d(X, W, C[:3].float()), "bias is torch.float32"),
    (lambda: ops.roi_align(X, ROIS.tolist(), 2), "expected a tensor or a list of them"),
    (lambda: accelerate(F.conv2d), "expected a module"),
]
OFF_SCHEMA = [
    (lambda: F.conv2d(X, W.numpy()), "type 'Tensor' for argument 'w'"),
    (lambda: F.conv2d(X, W, stride=1.5), "for argument 'stride'"),
    (lambda: F.conv_transpose2d(X[:, :3], W, output_padding=None), "argument 'output_padding'"),
]
UNSUPPORTED = [
    (lambda: F.interpolate(X, 2, mode="lanczos"), "mode is 'lanczos'"),
    (lambda: F.grid_sample(X[None], torch.zeros(1, 1, 1, 1, 3)), "expected 4 axes"),
    (lambda: F.interpolate(X, 2, mode="linear"), "mode 'linear' takes"),
    (lambda: F.conv2d(X.cdouble(), W.cdouble()), "torch.complex128"),
    (lambda: F.avg_pool2d(X.to_sparse(), 2), "[Ss]parse"),
]


@pytest.mark.parametrize(
    ("kind", "call", "message"),
    [(ValueError, *case) for case in INVALID]
    + [(RuntimeError, *case) for case in OFF_SCHEMA]
    + [(TypeError, *case) for case in MISTYPED]
    + [(NotImplementedError, *case) for case in UNSUPPORTED],
)
def test_refusal(kind, call, message):
    for _ in range(2):
        with pytest.raises(kind, match=message) as raised:
            call()
        assert isinstance(raised.value, RuntimeError)


def test_a_refused_batch_leaves_the_running_statistics():
    mean, variance = torch.zeros(4), torch.ones(4)
    with pytest.raises(ValueError, match="more than one value"):
        F.batch_norm(torch.ones(1, 4), mean, variance, training=True)
    assert mean.tolist() == [0] * 4 and variance.tolist() == [1] * 4

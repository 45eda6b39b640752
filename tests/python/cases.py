"""A problem for each differentiable operator, and what PyTorch calls it."""

import dataclasses
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
import torchvision.ops as V

import gradine as gr

_random = np.random.default_rng(0)


def normal(*shape):
    return _random.normal(size=shape)


def positive(*shape):
    return _random.uniform(0.1, 0.9, shape)


@dataclasses.dataclass
class Case:
    op: str
    inputs: dict
    options: dict
    #: Takes the inputs as tensors, in their order.
    peer: Callable
    #: The inputs that get no gradient.
    fixed: tuple = (
        "rois",
        "labels",
        "indices",
        "state",
        "running_mean",
        "running_variance",
        "weight",
    )

    @property
    def variables(self):
        return [name for name in self.inputs if name not in self.fixed]

    def expected(self):
        """PyTorch's result, a gradient that arrives at it, and the gradients by input."""
        tensors = {
            name: torch.tensor(array, requires_grad=name in self.variables)
            for name, array in self.inputs.items()
        }
        y = self.peer(*tensors.values())
        dy = np.random.default_rng(1).normal(size=y.shape)
        slopes = torch.autograd.grad(
            y, [tensors[each] for each in self.variables], torch.tensor(dy)
        )
        return y.detach().numpy(), dy, dict(zip(self.variables, slopes, strict=True))


def assert_close(actual, expected):
    assert np.shape(actual) == tuple(expected.shape)
    np.testing.assert_allclose(actual, np.asarray(expected), rtol=1e-10, atol=1e-11)


X = {"x": 3 * normal(2, 4, 7, 6)}
AB = {"a": positive(2, 3, 4), "b": positive(3, 1)}
SIGNED = {"a": 3 * normal(2, 3, 4), "b": normal(3, 1)}
AFFINE = {**X, "scale": normal(4), "bias": normal(4)}
PREDICTION = {"prediction": positive(3, 5), "target": positive(3, 5)}
ROIS = {**X, "rois": np.array([[0, 1.2, 0.6, 8.4, 9.1], [1, 2.4, 3.3, 9.8, 11.6]])}
BINS = {"output_size": 2, "spatial_scale": 0.5}
STATE = np.array([7, 0])


def _dropped(x):
    kept = gr.ops.dropout(np.ones(x.shape), STATE, probability=0.25).y != 0
    assert 0.65 < kept.mean() < 0.85
    return x * torch.tensor(kept) / 0.75


def _moved_bins(x, rois, offsets):
    """Each bin is the same bin of the box that its offset has moved."""
    bins = torch.empty(len(rois), x.shape[1], 2, 2, dtype=x.dtype)
    for r, (image, x1, y1, x2, y2) in enumerate(rois):
        size = torch.stack([x2 - x1, y2 - y1]) * 0.5
        for i, j in np.ndindex(2, 2):
            centre = torch.stack([x1, y1]) * 0.5 - 0.5 + size * torch.tensor([j + 0.5, i + 0.5]) / 2
            bins[r, :, i, j] = _sample(x[int(image)], centre + 0.1 * size * offsets[r, :, i, j])
    return bins


def _moved_parts(x, rois, offsets):
    """One sample a bin, at its corner, in a box of whole pixels."""
    bins = torch.empty(len(rois), x.shape[1], 2, 2, dtype=x.dtype)
    for r, roi in enumerate(rois):
        begin, end = roi[1:3].round() * 0.5 - 0.5, (roi[3:].round() + 1) * 0.5 - 0.5
        for i, j in np.ndindex(2, 2):
            place = torch.tensor([j, i]) / 2 + 0.1 * offsets[r, :, i, j]
            bins[r, :, i, j] = _sample(x[int(roi[0])], begin + (end - begin) * place)
    return bins


def _sample(image, point):
    grid = 2 * point / torch.tensor([image.shape[2] - 1, image.shape[1] - 1]) - 1
    return F.grid_sample(image[None], grid.view(1, 1, 1, 2), align_corners=True).flatten()


def _boxes(*shape):
    corners = positive(*shape, 2)
    return np.concatenate([corners, corners + positive(*shape, 2)], -1)


def _dice(p, t):
    return (1 - (2 * (p * t).sum(1) + 0.5) / (p.sum(1) + t.sum(1) + 0.5)).mean()


def _one_level(value, shapes, starts, locations, weights):
    """Of one head."""
    image = value[:, :, 0].transpose(1, 2).unflatten(2, shapes[0].tolist())
    samples = F.grid_sample(image, 2 * locations[:, :, 0, 0] - 1, align_corners=False)
    return torch.einsum("ndqp,nqp->nqd", samples, weights[:, :, 0, 0])


_SAME_NAME = ["relu", "relu6", "sigmoid", "tanh", "silu"]
_OFFSETS = {**ROIS, "offsets": positive(2, 2, 2, 2)}
_ELEMENTS = {**X, "indices": _random.integers(0, 7, (2, 3, 9, 6))}
_TUPLES = {**X, "indices": np.array([[1, 3], [0, -1], [1, 3]])}

#: These have no gradient or two results, and test_selection.py has their cases.
SELECTIONS = {
    *("floor", "ceil", "round", "trunc", "floor_divide", "is_nan", "is_inf"),
    *("equal", "not_equal", "less", "less_equal", "greater", "greater_equal"),
    *("logical_and", "logical_or", "logical_xor", "logical_not", "any", "all"),
    *("argmax", "argmin", "argsort", "sort", "topk"),
}

CASES = [
    *(Case(op, X, {}, getattr(F, op)) for op in _SAME_NAME),
    *(Case(op, X, {}, getattr(torch, op)) for op in ["neg", "abs", "exp", "erf"]),
    *(Case(op, X, {}, getattr(torch, op)) for op in ["sin", "cos"]),
    *(Case(op, {"x": positive(9)}, {}, getattr(torch, op)) for op in ["log", "sqrt"]),
    *(
        Case(op, AB, {}, getattr(torch, op))
        for op in ["add", "sub", "mul", "div", "pow", "maximum", "minimum"]
    ),
    *(Case(op, SIGNED, {}, getattr(torch, op)) for op in ["remainder", "fmod"]),
    Case("where", {"condition": normal(3, 4) > 0, **AB}, {}, torch.where, ("condition",)),
    Case("hard_sigmoid", X, {}, lambda x: F.relu6(x + 3) / 6),
    Case("hard_swish", X, {}, F.hardswish),
    Case("leaky_relu", X, {"slope": 0.2}, lambda x: F.leaky_relu(x, 0.2)),
    Case("gelu", X, {"form": "tanh"}, lambda x: F.gelu(x, approximate="tanh")),
    Case("clip", X, {"min": -1}, lambda x: x.clamp(min=-1)),
    Case("prelu", {**X, "slope": normal(4)}, {}, F.prelu),
    Case(
        "conv",
        {**X, "w": normal(6, 2, 3, 2), "bias": normal(6)},
        {"stride": (2, 1), "padding": [(1, 2), (0, 1)], "groups": 2},
        lambda x, w, b: F.conv2d(F.pad(x, (0, 1, 1, 2)), w, b, (2, 1), groups=2),
    ),
    Case(
        "conv_transpose",
        {**X, "w": normal(4, 3, 3, 3), "bias": normal(3)},
        {"stride": 2, "padding": 1, "output_padding": (1, 0)},
        lambda *xs: F.conv_transpose2d(*xs, 2, 1, (1, 0)),
    ),
    Case(
        "deform_conv2d",
        {
            **X,
            "offsets": normal(2, 8, 5, 4),
            "mask": normal(2, 4, 5, 4),
            "w": normal(3, 4, 2, 2),
            "bias": normal(3),
        },
        {"dilation": 2},
        lambda x, offsets, mask, w, b: V.deform_conv2d(x, offsets, w, b, dilation=2, mask=mask),
    ),
    Case(
        "grid_sample",
        {**X, "grid": normal(2, 3, 5, 2)},
        {"mode": "bicubic", "padding_mode": "border"},
        lambda *xs: F.grid_sample(*xs, "bicubic", "border", align_corners=False),
    ),
    Case(
        "ms_deform_attn",
        {
            "value": normal(2, 12, 1, 5),
            "spatial_shapes": np.array([[3, 4]]),
            "level_start_index": np.array([0]),
            "sampling_locations": positive(2, 6, 1, 1, 3, 2),
            "attention_weights": normal(2, 6, 1, 1, 3),
        },
        {},
        _one_level,
        fixed=("spatial_shapes", "level_start_index"),
    ),
    Case(
        "scaled_dot_product_attention",
        {"q": normal(2, 3, 4), "k": normal(2, 5, 4), "v": normal(2, 5, 6), "mask": normal(3, 5)},
        {"scale": 0.3},
        lambda *xs: F.scaled_dot_product_attention(*xs, scale=0.3),
    ),
    Case("matmul", {"a": normal(2, 3, 4), "b": normal(4, 5)}, {}, torch.matmul),
    Case("linear", {**X, "w": normal(3, 6), "bias": normal(3)}, {}, F.linear),
    Case(
        "max_pool",
        X,
        {"kernel": 3, "stride": 2, "round_up": True},
        lambda x: F.max_pool2d(x, 3, 2, ceil_mode=True),
    ),
    Case("max_pool", X, {"output_size": (3, 2)}, lambda x: F.adaptive_max_pool2d(x, (3, 2))),
    Case(
        "avg_pool",
        X,
        {"kernel": 3, "padding": 1, "count_padding": False},
        lambda x: F.avg_pool2d(x, 3, padding=1, count_include_pad=False),
    ),
    Case(
        "resize",
        X,
        {"scale": (2, 1.5), "mode": "linear"},
        lambda x: F.interpolate(x, scale_factor=(2, 1.5), mode="bilinear"),
    ),
    Case(
        "batch_norm",
        AFFINE,
        {"training": True},
        lambda x, *affine: F.batch_norm(x, None, None, *affine, training=True),
    ),
    Case(
        "batch_norm",
        {**AFFINE, "running_mean": normal(4), "running_variance": positive(4)},
        {"training": False},
        lambda x, scale, bias, *running: F.batch_norm(x, *running, scale, bias),
    ),
    Case("group_norm", AFFINE, {"groups": 2}, lambda x, *affine: F.group_norm(x, 2, *affine)),
    Case(
        "layer_norm",
        {**X, "scale": normal(6), "bias": normal(6)},
        {"epsilon": 0.1},
        lambda x, *affine: F.layer_norm(x, (6,), *affine, 0.1),
    ),
    Case(
        "rms_norm",
        {**X, "scale": normal(7, 6)},
        {"axis": 2, "epsilon": 0.1},
        lambda x, scale: F.rms_norm(x, (7, 6), scale, 0.1),
    ),
    Case(
        "local_response_norm",
        X,
        {"size": 4, "alpha": 0.5, "k": 2},
        lambda x: F.local_response_norm(x, 4, 0.5, k=2),
    ),
    Case("dropout", {**X, "state": STATE}, {"probability": 0.25}, lambda x, state: _dropped(x)),
    Case("softmax", X, {"axis": 1}, lambda x: x.softmax(1)),
    Case("log_softmax", X, {}, lambda x: x.log_softmax(-1)),
    Case(
        "cross_entropy",
        {"logits": normal(3, 5), "labels": np.array([4, -100, 0])},
        {"label_smoothing": 0.125},
        lambda *xs: F.cross_entropy(*xs, label_smoothing=0.125),
    ),
    Case(
        "cross_entropy",
        {"logits": X["x"], "labels": _random.integers(0, 5, (2, 7, 6)), "weight": positive(4)},
        {"label_smoothing": 0.125, "ignore_index": 4},
        lambda *xs: F.cross_entropy(*xs, label_smoothing=0.125, ignore_index=4),
    ),
    Case(
        "sigmoid_focal_loss",
        {"prediction": 3 * normal(3, 5), "target": positive(3, 5)},
        {"gamma": 1.5},
        lambda *xs: V.sigmoid_focal_loss(*xs, gamma=1.5),
    ),
    Case("dice_loss", PREDICTION, {"smoothing": 0.5}, _dice),
    *(
        Case(op, {"a": _boxes(5), "b": _boxes(7)}, {}, getattr(V, op))
        for op in ["box_iou", "generalized_box_iou"]
    ),
    Case(
        "generalized_box_iou_loss",
        {"a": _boxes(2, 9), "b": _boxes(2, 9)},
        {"reduction": "mean"},
        lambda *xs: V.generalized_box_iou_loss(*xs, reduction="mean"),
    ),
    Case(
        "smooth_l1_loss",
        PREDICTION,
        {"beta": 0.2, "reduction": "none"},
        lambda *xs: F.smooth_l1_loss(*xs, beta=0.2, reduction="none"),
    ),
    *(
        Case(op, PREDICTION, {}, getattr(F, op))
        for op in ["mse_loss", "binary_cross_entropy", "binary_cross_entropy_with_logits"]
    ),
    Case(
        "roi_align",
        ROIS,
        {**BINS, "aligned": True},
        lambda *xs: V.roi_align(*xs, **BINS, aligned=True),
    ),
    *(
        Case(op, ROIS, BINS, lambda *xs, op=op: getattr(V, op)(*xs, **BINS))
        for op in ["roi_pool", "ps_roi_align", "ps_roi_pool"]
    ),
    Case("deform_roi_pool", _OFFSETS, {**BINS, "sampling_ratio": 1}, _moved_bins),
    Case("deform_ps_roi_pool", _OFFSETS, BINS, _moved_parts),
    Case("permute", X, {"order": (0, 2, -1, 1)}, lambda x: x.permute(0, 2, 3, 1)),
    Case("reshape", X, {"shape": (8, -1)}, lambda x: x.reshape(8, -1)),
    Case("slice", X, {"axes": (1, 3), "begin": 1, "step": (1, 2)}, lambda x: x[:, 1:, :, 1::2]),
    Case(
        "pad",
        X,
        {"before": (1, 2), "after": 1, "mode": "reflect"},
        lambda x: F.pad(x, (2, 1, 1, 1), "reflect"),
    ),
    Case("gather", {**X, "indices": np.array([3, 0, 3])}, {"axis": 1}, lambda x, i: x[:, i]),
    Case("gather_elements", _ELEMENTS, {"axis": 2}, lambda x, i: x.gather(2, i)),
    Case("gather_nd", _TUPLES, {}, lambda x, i: x[i[:, 0], i[:, 1]]),
    Case(
        "scatter_elements",
        {**_ELEMENTS, "updates": normal(2, 3, 9, 6)},
        {"axis": 2, "reduction": "mul"},
        lambda x, i, updates: x.scatter_reduce(2, i, updates, "prod"),
    ),
    Case(
        "scatter_nd",
        {**_TUPLES, "updates": normal(3, 7, 6)},
        {"reduction": "add"},
        lambda x, i, updates: x.index_put((i[:, 0], i[:, 1]), updates, accumulate=True),
    ),
    Case("cumsum", X, {"axis": 2}, lambda x: x.cumsum(2)),
    Case("min", X, {"axes": (1, 2)}, lambda x: x.amin((1, 2))),
    Case("sum", X, {"axes": (0, -1)}, lambda x: x.sum((0, -1))),
    Case("mean", X, {}, torch.mean),
    Case("max", X, {"axes": 2, "keep_dims": True}, lambda x: x.amax(2, keepdim=True)),
]

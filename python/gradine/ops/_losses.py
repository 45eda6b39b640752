"""Softmax and losses. The `dy` of a loss's backward call has the shape of the loss."""

from typing import NamedTuple

from .._types import Array, Reduction, Result
from ._call import Out, kernel

__all__ = [
    "LossGradients",
    "binary_cross_entropy",
    "binary_cross_entropy_backward",
    "binary_cross_entropy_with_logits",
    "binary_cross_entropy_with_logits_backward",
    "cross_entropy",
    "cross_entropy_backward",
    "log_softmax",
    "log_softmax_backward",
    "mse_loss",
    "mse_loss_backward",
    "smooth_l1_loss",
    "smooth_l1_loss_backward",
    "softmax",
    "softmax_backward",
]


class LossGradients(NamedTuple):
    dprediction: Result
    dtarget: Result


@kernel
def softmax(x: Array, axis: int = -1, *, y: Out = None) -> Result:
    """eˣ over its sum along `axis`, without overflow."""


@kernel
def softmax_backward(y: Array, dy: Array, axis: int = -1, *, dx: Out = None) -> Result:
    """The gradient of `softmax`, from its result."""


@kernel
def log_softmax(x: Array, axis: int = -1, *, y: Out = None) -> Result:
    """The logarithm of `softmax`."""


@kernel
def log_softmax_backward(y: Array, dy: Array, axis: int = -1, *, dx: Out = None) -> Result:
    """The gradient of `log_softmax`, from its result."""


@kernel
def cross_entropy(
    logits: Array,
    labels: Array,
    *,
    loss: Out = None,
    label_smoothing: float = 0.0,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Result:
    """The loss of `logits`, [N, C, spatial...], for integer `labels`, [N, spatial...].

    A sample labelled `ignore_index` has no loss, and does not count in the mean.
    """


@kernel
def cross_entropy_backward(
    logits: Array,
    labels: Array,
    dloss: Array | float = 1.0,
    *,
    dlogits: Out = None,
    label_smoothing: float = 0.0,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Result:
    """The gradient of `cross_entropy`."""


@kernel
def mse_loss(
    prediction: Array, target: Array, *, y: Out = None, reduction: Reduction = "mean"
) -> Result:
    """(prediction - target)²."""


@kernel
def mse_loss_backward(
    prediction: Array,
    target: Array,
    dy: Array | float = 1.0,
    *,
    dprediction: Out = True,
    dtarget: Out = None,
    reduction: Reduction = "mean",
) -> LossGradients:
    """The gradients of `mse_loss`."""


@kernel
def smooth_l1_loss(
    prediction: Array,
    target: Array,
    *,
    y: Out = None,
    reduction: Reduction = "mean",
    beta: float = 1.0,
) -> Result:
    """With d = |prediction - target|: d² / (2·beta) below beta, and d - beta / 2 from there on."""


@kernel
def smooth_l1_loss_backward(
    prediction: Array,
    target: Array,
    dy: Array | float = 1.0,
    *,
    dprediction: Out = True,
    dtarget: Out = None,
    reduction: Reduction = "mean",
    beta: float = 1.0,
) -> LossGradients:
    """The gradients of `smooth_l1_loss`."""


@kernel
def binary_cross_entropy(
    prediction: Array, target: Array, *, y: Out = None, reduction: Reduction = "mean"
) -> Result:
    """-t·ln p - (1 - t)·ln(1 - p), for a prediction p and a target t from 0 to 1."""


@kernel
def binary_cross_entropy_backward(
    prediction: Array,
    target: Array,
    dy: Array | float = 1.0,
    *,
    dprediction: Out = True,
    dtarget: Out = None,
    reduction: Reduction = "mean",
) -> LossGradients:
    """The gradients of `binary_cross_entropy`."""


@kernel
def binary_cross_entropy_with_logits(
    prediction: Array, target: Array, *, y: Out = None, reduction: Reduction = "mean"
) -> Result:
    """`binary_cross_entropy` of sigmoid(prediction), without overflow."""


@kernel
def binary_cross_entropy_with_logits_backward(
    prediction: Array,
    target: Array,
    dy: Array | float = 1.0,
    *,
    dprediction: Out = True,
    dtarget: Out = None,
    reduction: Reduction = "mean",
) -> LossGradients:
    """The gradients of `binary_cross_entropy_with_logits`."""

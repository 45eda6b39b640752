"""Softmax and losses. A reduced loss is an f32 scalar at every precision, or f64 for f64 data."""

from .._types import Reduction
from .._var import Operand, Var, expression

__all__ = [
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "log_softmax",
    "mse_loss",
    "smooth_l1_loss",
    "softmax",
]


@expression
def softmax(x: Operand, axis: int = -1) -> Var:
    """eˣ over its sum along `axis`, without overflow."""


@expression
def log_softmax(x: Operand, axis: int = -1) -> Var:
    """The logarithm of `softmax`."""


@expression
def cross_entropy(
    logits: Operand,
    labels: Operand,
    *,
    label_smoothing: float = 0.0,
    ignore_index: int = -100,
    reduction: Reduction = "mean",
) -> Var:
    """The loss of `logits`, [N, C, spatial...], for integer `labels`, [N, spatial...].

    A label that is neither a class nor `ignore_index` is a ValueError when the loss is read.
    """


@expression
def mse_loss(prediction: Operand, target: Operand, *, reduction: Reduction = "mean") -> Var:
    """(prediction - target)²."""


@expression
def smooth_l1_loss(
    prediction: Operand, target: Operand, *, reduction: Reduction = "mean", beta: float = 1.0
) -> Var:
    """With d = |prediction - target|: d² / (2·beta) below beta, and d - beta / 2 from there on."""


@expression
def binary_cross_entropy(
    prediction: Operand, target: Operand, *, reduction: Reduction = "mean"
) -> Var:
    """-t·ln p - (1 - t)·ln(1 - p), for a prediction p and a target t from 0 to 1."""


@expression
def binary_cross_entropy_with_logits(
    prediction: Operand, target: Operand, *, reduction: Reduction = "mean"
) -> Var:
    """`binary_cross_entropy` of sigmoid(prediction), without overflow."""

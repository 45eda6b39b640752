"""Normalisation and dropout.

y = (x - mean) / sqrt(variance + epsilon)·scale + bias, with the biased variance. A backward call
takes the `mean` and the `inverse_deviation` that its forward call gave.
"""

from typing import NamedTuple

from .._types import Array, Result
from ._call import Out, kernel

__all__ = [
    "BatchNormalized",
    "Dropped",
    "NormGradients",
    "Normalized",
    "batch_norm",
    "batch_norm_backward",
    "dropout",
    "dropout_backward",
    "group_norm",
    "group_norm_backward",
    "layer_norm",
    "layer_norm_backward",
]


class Normalized(NamedTuple):
    y: Result
    mean: Result
    inverse_deviation: Result


class BatchNormalized(NamedTuple):
    y: Result
    mean: Result
    inverse_deviation: Result
    next_mean: Result
    next_variance: Result


class NormGradients(NamedTuple):
    dx: Result
    dscale: Result
    dbias: Result


class Dropped(NamedTuple):
    y: Result
    next_state: Result


@kernel
def batch_norm(
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    running_mean: Array | None = None,
    running_variance: Array | None = None,
    *,
    y: Out = None,
    mean: Out = None,
    inverse_deviation: Out = None,
    next_mean: Out = None,
    next_variance: Out = None,
    training: bool = False,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
) -> BatchNormalized:
    """Normalises each channel of `x`, [N, C, spatial...]. All else but `y` is [C].

    In `training` the statistics are the batch's, and otherwise the running ones. `next_mean` and
    `next_variance` are the running statistics after this batch, and may be those very arrays.
    """


@kernel
def batch_norm_backward(
    x: Array,
    dy: Array,
    scale: Array | None,
    mean: Array,
    inverse_deviation: Array,
    *,
    dx: Out = True,
    dscale: Out = None,
    dbias: Out = None,
    training: bool,
    momentum: float = 0.1,
    epsilon: float = 1e-5,
) -> NormGradients:
    """The gradients of `batch_norm`, given its `mean`, `inverse_deviation` and options."""


@kernel
def group_norm(
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    *,
    y: Out = None,
    mean: Out = None,
    inverse_deviation: Out = None,
    groups: int = 1,
    epsilon: float = 1e-5,
) -> Normalized:
    """Normalises each sample's groups of channels. The statistics are [N, groups]."""


@kernel
def group_norm_backward(
    x: Array,
    dy: Array,
    scale: Array | None,
    mean: Array,
    inverse_deviation: Array,
    *,
    dx: Out = True,
    dscale: Out = None,
    dbias: Out = None,
    groups: int = 1,
    epsilon: float = 1e-5,
) -> NormGradients:
    """The gradients of `group_norm`, given its `mean`, `inverse_deviation` and options."""


@kernel
def layer_norm(
    x: Array,
    scale: Array | None = None,
    bias: Array | None = None,
    *,
    y: Out = None,
    mean: Out = None,
    inverse_deviation: Out = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Normalized:
    """Normalises over the axes from `axis` on, whose extents `scale` and `bias` have."""


@kernel
def layer_norm_backward(
    x: Array,
    dy: Array,
    scale: Array | None,
    mean: Array,
    inverse_deviation: Array,
    *,
    dx: Out = True,
    dscale: Out = None,
    dbias: Out = None,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> NormGradients:
    """The gradients of `layer_norm`, given its `mean`, `inverse_deviation` and options."""


@kernel
def dropout(
    x: Array,
    state: Array,
    *,
    y: Out = None,
    next_state: Out = None,
    probability: float = 0.5,
    stream: int = 0,
) -> Dropped:
    """Zeroes each element with this probability, and divides the others by 1 - probability.

    `state` is the i64 pair (seed, counter), which decides what is dropped. `next_state` gets
    (seed, counter + 1), and may be `state` itself. One state has another mask in each `stream`.
    """


@kernel
def dropout_backward(
    dy: Array, state: Array, *, dx: Out = None, probability: float = 0.5, stream: int = 0
) -> Result:
    """The gradient of `dropout`. `state` holds what it held before the forward pass."""

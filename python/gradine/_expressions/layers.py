"""Convolution, products, pooling, resizing, normalisation and dropout."""

from .. import _core
from .._declaration import spelt
from .._types import Interpolation, Ints, Padding, Scales, Ties
from .._var import Operand, Var, build, expression, to_var

__all__ = [
    "avg_pool",
    "batch_norm",
    "conv",
    "conv_transpose",
    "deform_conv2d",
    "dropout",
    "group_norm",
    "layer_norm",
    "linear",
    "matmul",
    "max_pool",
    "max_pool_with_positions",
    "resize",
]


@expression
def conv(
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Var:
    """Convolves `x`, [N, C, spatial...], over one, two or three spatial axes.

    `w` is [O, C/G, kernel...] or [G, O/G, C/G, kernel...] for G groups, and `bias` is [O].
    """


@expression
def conv_transpose(
    x: Operand,
    w: Operand,
    bias: Operand | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_padding: Ints = 0,
) -> Var:
    """The transposed convolution. `w` is [C, O/G, kernel...] or [G, C/G, O/G, kernel...]."""


@expression
def deform_conv2d(
    x: Operand,
    offsets: Operand,
    mask: Operand | None,
    w: Operand,
    bias: Operand | None = None,
    *,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
) -> Var:
    """Convolves with every tap moved by its offset. `ops.deform_conv2d` has the shapes."""


@expression
def matmul(a: Operand, b: Operand) -> Var:
    """[..., M, K] times [..., K, N], as NumPy's."""


@expression
def linear(x: Operand, w: Operand, bias: Operand | None = None) -> Var:
    """x·wᵀ + bias, for `x` [..., I], `w` [O, I] and `bias` [O]."""


@expression
def max_pool(
    x: Operand,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dilation: Ints = 1,
    round_up: bool = False,
    output_size: Ints | None = None,
    ties: Ties = "first",
) -> Var:
    """The maximum of each window. The gradient goes to the first of tied elements, or to all.

    The stride is the kernel unless it is given. `round_up` keeps a last, partial window.
    `output_size`, in place of a kernel, pools adaptively: 1 is global pooling.
    """


def max_pool_with_positions(
    x: Operand,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dilation: Ints = 1,
    round_up: bool = False,
    output_size: Ints | None = None,
) -> tuple[Var, Var]:
    """The result of `max_pool`, and the position of each maximum in its flattened plane."""
    window = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    options = spelt({**window, "round_up": round_up, "output_size": output_size})
    y, positions = build(
        lambda x: _core.max_pool_with_positions(x, options), to_var(x, "max_pool: x")
    )
    return y, positions


@expression
def avg_pool(
    x: Operand,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    round_up: bool = False,
    output_size: Ints | None = None,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Var:
    """The mean of each window. The windows are those of `max_pool`.

    A sum is divided by `divisor`, or else by the size of its window, with or without the padding.
    """


@expression
def resize(
    x: Operand,
    *,
    size: Ints | None = None,
    scale: Scales | None = None,
    mode: Interpolation = "nearest",
    align_corners: bool = False,
) -> Var:
    """Resamples the spatial axes of `x`, [N, C, spatial...], to `size` or by `scale`."""


@expression
def batch_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    running_mean: Operand | None = None,
    running_variance: Operand | None = None,
    *,
    training: bool = False,
    epsilon: float = 1e-5,
) -> Var:
    """Normalises each channel: in `training` by the batch's statistics, else by the running ones.

    Reading never changes the running statistics. `ops.batch_norm` gives their next values.
    """


@expression
def group_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    *,
    groups: int = 1,
    epsilon: float = 1e-5,
) -> Var:
    """Normalises each sample's groups of channels. `scale` and `bias` are [C]."""


@expression
def layer_norm(
    x: Operand,
    scale: Operand | None = None,
    bias: Operand | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
) -> Var:
    """Normalises over the axes from `axis` on, whose extents `scale` and `bias` have."""


@expression
def dropout(x: Operand, state: Operand, *, probability: float = 0.5) -> Var:
    """Zeroes each element with this probability, and divides the others by 1 - probability.

    `state` is the i64 pair (seed, counter). Write another counter to drop other elements.
    Expressions that share one `Var` for their state each have a mask of their own.
    """

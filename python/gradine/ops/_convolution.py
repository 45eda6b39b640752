"""Convolutions and matrix products."""

from typing import NamedTuple

from .._types import Array, Ints, Padding, Result
from ._call import Out, kernel

__all__ = [
    "DeformConvGradients",
    "LinearGradients",
    "MatmulGradients",
    "WeightGradients",
    "conv",
    "conv_backward_data",
    "conv_backward_weights",
    "conv_transpose",
    "conv_transpose_backward_data",
    "conv_transpose_backward_weights",
    "deform_conv2d",
    "deform_conv2d_backward",
    "linear",
    "linear_backward",
    "matmul",
    "matmul_backward",
]


class WeightGradients(NamedTuple):
    dw: Result
    dbias: Result


class DeformConvGradients(NamedTuple):
    dx: Result
    doffsets: Result
    dmask: Result
    dw: Result
    dbias: Result


class MatmulGradients(NamedTuple):
    da: Result
    db: Result


class LinearGradients(NamedTuple):
    dx: Result
    dw: Result
    dbias: Result


@kernel
def conv(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    y: Out = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Result:
    """Convolves `x`, [N, C, spatial...], over one, two or three spatial axes.

    `w` is [O, C/G, kernel...] or [G, O/G, C/G, kernel...] for G groups, and `bias` is [O].
    """


@kernel
def conv_backward_data(
    dy: Array,
    w: Array,
    *,
    dx: Out,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> Result:
    """The gradient of `conv` for `x`. `dx` needs a shape."""


@kernel
def conv_backward_weights(
    x: Array,
    dy: Array,
    *,
    dw: Out,
    dbias: Out = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
) -> WeightGradients:
    """The gradients of `conv` for `w` and `bias`. Either may be skipped, and `dw` needs a shape."""


@kernel
def conv_transpose(
    x: Array,
    w: Array,
    bias: Array | None = None,
    *,
    y: Out = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_padding: Ints = 0,
) -> Result:
    """The transposed convolution. `w` is [C, O/G, kernel...] or [G, C/G, O/G, kernel...].

    `output_padding`, which is less than the stride or the dilation, lengthens the result.
    """


@kernel
def conv_transpose_backward_data(
    dy: Array,
    w: Array,
    *,
    dx: Out,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_padding: Ints = 0,
) -> Result:
    """The gradient of `conv_transpose` for `x`. `dx` needs a shape."""


@kernel
def conv_transpose_backward_weights(
    x: Array,
    dy: Array,
    *,
    dw: Out,
    dbias: Out = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
    groups: int = 1,
    output_padding: Ints = 0,
) -> WeightGradients:
    """The gradients of `conv_transpose` for `w` and `bias`. `dw` needs a shape."""


@kernel
def deform_conv2d(
    x: Array,
    offsets: Array,
    mask: Array | None,
    w: Array,
    bias: Array | None = None,
    *,
    y: Out = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
) -> Result:
    """Convolves `x`, [N, C, H, W], with every tap of every output pixel moved by its offset.

    `w` is [O, C/G, KH, KW]. For D offset groups, `offsets` is [N, D·KH·KW·2, OH, OW], down before
    across, and `mask`, which scales each sample, is [N, D·KH·KW, OH, OW].
    """


@kernel
def deform_conv2d_backward(
    x: Array,
    offsets: Array,
    mask: Array | None,
    w: Array,
    dy: Array,
    *,
    dx: Out = True,
    doffsets: Out = True,
    dmask: Out = None,
    dw: Out = True,
    dbias: Out = None,
    stride: Ints = 1,
    padding: Padding = 0,
    dilation: Ints = 1,
) -> DeformConvGradients:
    """The gradients of `deform_conv2d`. Each may be skipped, and its work with it."""


@kernel
def matmul(a: Array, b: Array, *, y: Out = None) -> Result:
    """[..., M, K] times [..., K, N], as NumPy's."""


@kernel
def matmul_backward(
    a: Array, b: Array, dy: Array, *, da: Out = True, db: Out = True
) -> MatmulGradients:
    """The gradients of `matmul`."""


@kernel
def linear(x: Array, w: Array, bias: Array | None = None, *, y: Out = None) -> Result:
    """x·wᵀ + bias, for `x` [..., I], `w` [O, I] and `bias` [O]."""


@kernel
def linear_backward(
    x: Array, w: Array, dy: Array, *, dx: Out = True, dw: Out = True, dbias: Out = None
) -> LinearGradients:
    """The gradients of `linear`."""

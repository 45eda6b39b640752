"""Pooling and resizing of [N, C, spatial...] arrays, over one, two or three spatial axes."""

from typing import NamedTuple

from .._types import Array, Interpolation, Ints, Padding, Result, Scales, Ties
from ._call import Out, kernel

__all__ = [
    "Maxima",
    "avg_pool",
    "avg_pool_backward",
    "max_pool",
    "max_pool_backward",
    "max_pool_backward_saved",
    "resize",
    "resize_backward",
]


class Maxima(NamedTuple):
    y: Result
    positions: Result


@kernel
def max_pool(
    x: Array,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    y: Out = None,
    positions: Out = None,
    dilation: Ints = 1,
    round_up: bool = False,
    output_size: Ints | None = None,
    ties: Ties = "first",
) -> Maxima:
    """The maximum of each window, and if asked its position in the flattened plane. NaN wins.

    The stride is the kernel unless it is given. `round_up` keeps a last, partial window.
    `output_size`, in place of a kernel, pools adaptively.
    """


@kernel
def max_pool_backward(
    x: Array,
    y: Array | None,
    dy: Array,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dx: Out = None,
    dilation: Ints = 1,
    round_up: bool = False,
    output_size: Ints | None = None,
    ties: Ties = "first",
) -> Result:
    """The gradient of `max_pool`. It goes to the first of tied elements, or in full to all.

    `y` is the forward result, which saves a pass where all ties count.
    """


@kernel
def max_pool_backward_saved(
    positions: Array,
    dy: Array,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dx: Out,
    dilation: Ints = 1,
    round_up: bool = False,
    output_size: Ints | None = None,
    ties: Ties = "first",
) -> Result:
    """The same from the saved positions, which is fastest. `dx` needs a shape."""


@kernel
def avg_pool(
    x: Array,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    y: Out = None,
    round_up: bool = False,
    output_size: Ints | None = None,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Result:
    """The mean of each window. The windows are those of `max_pool`.

    A sum is divided by `divisor`, or else by the size of its window, with or without the padding.
    """


@kernel
def avg_pool_backward(
    dy: Array,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dx: Out,
    round_up: bool = False,
    output_size: Ints | None = None,
    count_padding: bool = True,
    divisor: int | None = None,
) -> Result:
    """The gradient of `avg_pool`. `dx` needs a shape."""


@kernel
def resize(
    x: Array,
    *,
    y: Out = None,
    size: Ints | None = None,
    scale: Scales | None = None,
    mode: Interpolation = "nearest",
    align_corners: bool = False,
) -> Result:
    """Resamples to `size`, or by `scale`, or else to the shape of `y`."""


@kernel
def resize_backward(
    dy: Array,
    *,
    dx: Out,
    size: Ints | None = None,
    scale: Scales | None = None,
    mode: Interpolation = "nearest",
    align_corners: bool = False,
) -> Result:
    """The gradient of `resize`. `dx` needs a shape."""

"""The poolings under PyTorch's names and signatures."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradine.torch._arguments import Ints
from gradine.torch._pool import adaptive, averages, maxima, sliding

# None keeps the input's extent.
Sizes = int | Sequence[int | None]


def max_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As ``torch.nn.functional.max_pool1d``."""
    window = sliding(1, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(1, input, window, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As ``torch.nn.functional.max_pool2d``."""
    window = sliding(2, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(2, input, window, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    dilation: Ints = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """As ``torch.nn.functional.max_pool3d``."""
    window = sliding(3, kernel_size, stride, padding, dilation, ceil_mode)
    return maxima(3, input, window, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As ``torch.nn.functional.avg_pool1d``."""
    window = sliding(1, kernel_size, stride, padding, 1, ceil_mode)
    return averages(1, input, window, count_include_pad)


def avg_pool2d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As ``torch.nn.functional.avg_pool2d``."""
    window = sliding(2, kernel_size, stride, padding, 1, ceil_mode)
    return averages(2, input, window, count_include_pad, divisor_override)


def avg_pool3d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """As ``torch.nn.functional.avg_pool3d``."""
    window = sliding(3, kernel_size, stride, padding, 1, ceil_mode)
    return averages(3, input, window, count_include_pad, divisor_override)


def adaptive_max_pool1d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """As ``torch.nn.functional.adaptive_max_pool1d``."""
    return maxima(1, input, adaptive(1, input, output_size), return_indices)


def adaptive_max_pool2d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """As ``torch.nn.functional.adaptive_max_pool2d``."""
    return maxima(2, input, adaptive(2, input, output_size), return_indices)


def adaptive_max_pool3d(input: Tensor, output_size: Sizes, return_indices: bool = False) -> Any:
    """As ``torch.nn.functional.adaptive_max_pool3d``."""
    return maxima(3, input, adaptive(3, input, output_size), return_indices)


def adaptive_avg_pool1d(input: Tensor, output_size: Sizes) -> Tensor:
    """As ``torch.nn.functional.adaptive_avg_pool1d``."""
    return averages(1, input, adaptive(1, input, output_size))


def adaptive_avg_pool2d(input: Tensor, output_size: Sizes) -> Tensor:
    """As ``torch.nn.functional.adaptive_avg_pool2d``."""
    return averages(2, input, adaptive(2, input, output_size))


def adaptive_avg_pool3d(input: Tensor, output_size: Sizes) -> Tensor:
    """As ``torch.nn.functional.adaptive_avg_pool3d``."""
    return averages(3, input, adaptive(3, input, output_size))


def lp_pool(
    axes: int, x: Tensor, p: float, kernel: Ints, stride: Ints | None, ceil_mode: bool
) -> Tensor:
    """The p-norm of each window. As in PyTorch, a clipped window is scaled up to a whole one."""
    if p == 0:
        raise ValueError("lp_pool: norm_type is 0, expected any other number")
    window = sliding(axes, kernel, stride, 0, 1, ceil_mode)
    if math.isinf(p):
        sign = math.copysign(1, p)
        return sign * maxima(axes, sign * x.abs(), window, False)
    means = averages(axes, x.pow(p), window)
    # The root has no slope at 0, where the gradient is taken to be 0.
    return (means.masked_fill(means == 0, 0) * math.prod(window[1])).pow(1 / p)


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """As ``torch.nn.functional.lp_pool1d``."""
    return lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """As ``torch.nn.functional.lp_pool2d``."""
    return lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Ints,
    stride: Ints | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """As ``torch.nn.functional.lp_pool3d``."""
    return lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)

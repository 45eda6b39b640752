"""The poolings under PyTorch's names and signatures."""

import math
from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradine.torch._arguments import Ints
from gradine.torch._errors import InvalidArgument
from gradine.torch._pool import adaptive, averages, maxima, sliding

# None keeps the input's extent.
Sizes = int | Sequence[int | None]


class Poolings:
    """Each method is its namesake in ``torch.nn.functional``, over so many spatial axes."""

    def __init__(self, axes: int) -> None:
        self.axes = axes

    def max_pool(
        self,
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        dilation: Ints = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        """The largest value of each window."""
        window = sliding(self.axes, kernel_size, stride, padding, dilation, ceil_mode)
        return maxima(self.axes, input, window, return_indices)

    def avg_pool(
        self,
        input: Tensor,
        kernel_size: Ints,
        stride: Ints | None = None,
        padding: Ints = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        """The mean of each window."""
        window = sliding(self.axes, kernel_size, stride, padding, 1, ceil_mode)
        return averages(self.axes, input, window, count_include_pad, divisor_override)

    def adaptive_max_pool(
        self, input: Tensor, output_size: Sizes, return_indices: bool = False
    ) -> Any:
        """The largest value of each of the windows that give this size."""
        return maxima(self.axes, input, adaptive(self.axes, input, output_size), return_indices)

    def adaptive_avg_pool(self, input: Tensor, output_size: Sizes) -> Tensor:
        """The mean of each of the windows that give this size."""
        return averages(self.axes, input, adaptive(self.axes, input, output_size))

    def lp_pool(
        self,
        input: Tensor,
        norm_type: float,
        kernel_size: Ints,
        stride: Ints | None = None,
        ceil_mode: bool = False,
    ) -> Tensor:
        """The norm of each window. As in PyTorch, a clipped window is scaled up to a whole one."""
        if norm_type == 0:
            raise InvalidArgument("lp_pool: norm_type is 0, expected any other number")
        window = sliding(self.axes, kernel_size, stride, 0, 1, ceil_mode)
        if math.isinf(norm_type):
            sign = math.copysign(1, norm_type)
            return sign * maxima(self.axes, sign * input.abs(), window, False)
        means = averages(self.axes, input.pow(norm_type), window)
        # The root has no slope at 0, where the gradient is taken to be 0.
        return (means.masked_fill(means == 0, 0) * math.prod(window[1])).pow(1 / norm_type)


def avg_pool1d(
    input: Tensor,
    kernel_size: Ints,
    stride: Ints | None = None,
    padding: Ints = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """As ``torch.nn.functional.avg_pool1d``, which has no ``divisor_override``."""
    return Poolings(1).avg_pool(input, kernel_size, stride, padding, ceil_mode, count_include_pad)

"""The forward pass of each kind of layer, for any number of spatial axes.

Each is mixed into a subclass of PyTorch's layer, whose attributes it reads.
"""

from typing import Any

from torch import Tensor, nn

from gradine.torch._conv import Convolutions
from gradine.torch._linear import linear
from gradine.torch._norm import batch_norm
from gradine.torch._poolings import Poolings
from gradine.torch._resize import interpolate
from gradine.torch._sample_norms import group_norm, layer_norm


class Conv:
    def _conv_forward(self: Any, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding = self.padding
        if self.padding_mode != "zeros":
            sides = self._reversed_padding_repeated_twice
            input, padding = nn.functional.pad(input, sides, self.padding_mode), 0
        window = self.stride, padding, self.dilation, self.groups
        return Convolutions(self._axes).conv(input, weight, bias, *window)


class ConvTranspose:
    def forward(self: Any, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        geometry = self.stride, self.padding, self.kernel_size, self._axes, self.dilation
        output_padding = self._output_padding(input, output_size, *geometry)
        window = self.stride, self.padding, output_padding, self.groups, self.dilation
        return Convolutions(self._axes).conv_transpose(input, self.weight, self.bias, *window)


class MaxPool:
    def forward(self: Any, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return Poolings(self._axes).max_pool(input, *window, self.return_indices)


class AvgPool:
    def forward(self: Any, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        divisor = self.divisor_override if self._axes > 1 else None
        return Poolings(self._axes).avg_pool(input, *window, self.count_include_pad, divisor)


class LPPool:
    def forward(self: Any, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.ceil_mode
        return Poolings(self._axes).lp_pool(input, self.norm_type, *window)


class AdaptiveMaxPool:
    def forward(self: Any, input: Tensor) -> Any:
        return Poolings(self._axes).adaptive_max_pool(input, self.output_size, self.return_indices)


class AdaptiveAvgPool:
    def forward(self: Any, input: Tensor) -> Tensor:
        return Poolings(self._axes).adaptive_avg_pool(input, self.output_size)


class BatchNorm:
    def forward(self: Any, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        statistics = self.running_mean, self.running_var
        momentum = self.momentum or 0.0
        if self.training and not self.track_running_stats:
            statistics = None, None
        elif self.training and (batches := self.num_batches_tracked) is not None:
            batches.add_(1)
            if self.momentum is None:
                momentum = 1 / float(batches)  # Every batch so far weighs the same.
        from_batch = self.training or (statistics[0] is None and statistics[1] is None)
        affine = self.weight, self.bias
        return batch_norm(input, *statistics, *affine, from_batch, momentum, self.eps)


class GroupNorm:
    def forward(self: Any, input: Tensor) -> Tensor:
        return group_norm(input, self.num_groups, self.weight, self.bias, self.eps)


class LayerNorm:
    def forward(self: Any, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)


class Linear:
    def forward(self: Any, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)


class Upsample:
    def forward(self: Any, input: Tensor) -> Tensor:
        options = self.mode, self.align_corners, self.recompute_scale_factor
        return interpolate(input, self.size, self.scale_factor, *options)

"""The layers that the library has.

As in PyTorch, weights and biases start uniform within ±1/sqrt(inputs to one output), and those of a
normalisation as ones and zeros.
"""

import math

from .. import _core, _tensor
from .._expressions import _generated as ops
from .._types import DType, Ints, Padding, Result, Shape, dtype_name, extents
from .._var import Operand, Var, parameter, to_var
from ._layer import Layer


class Initializer:
    """Draws the first values of parameters. The same seed gives the same model."""

    def __init__(self, seed: int = 0, dtype: DType = "f32") -> None:
        self._handle = _core.Initializer(seed, dtype_name(dtype))

    def uniform(self, shape: Shape, bound: float) -> Result:
        """An array with values from `-bound` to `bound`."""
        return _tensor.to_result(self._handle.uniform(extents(shape, "uniform: shape"), bound))

    def filled(self, shape: Shape, value: float) -> Result:
        """An array of one value, which draws nothing."""
        return _tensor.to_result(self._handle.filled(extents(shape, "filled: shape"), value))


def _drawn(init: Initializer, shape: Shape, biases: int | None) -> tuple[Var, Var | None]:
    """Weights [A, B, kernel...], and so many biases."""
    bound = 1 / math.sqrt(max(math.prod(shape[1:]), 1))
    weight = parameter(init.uniform(shape, bound))
    return weight, None if biases is None else parameter(init.uniform([biases], bound))


def _filters(layer: str, outer: int, inner: int, groups: int, kernel: Shape) -> Shape:
    if groups < 1 or outer % groups or inner % groups:
        raise ValueError(
            f"{layer}: groups is {groups}, which does not divide both {outer} and {inner} channels"
        )
    return [outer, inner // groups, *extents(kernel, f"{layer}: kernel")]


def _affine(init: Initializer, shape: Shape) -> tuple[Var, Var]:
    return parameter(init.filled(shape, 1)), parameter(init.filled(shape, 0))


class Linear(Layer):
    """`linear`, with a `weight` [outputs, inputs] and a `bias`, which may be None."""

    def __init__(self, init: Initializer, inputs: int, outputs: int, *, bias: bool = True) -> None:
        self.weight, self.bias = _drawn(init, [outputs, inputs], outputs if bias else None)

    def forward(self, x: Operand) -> Var:
        """From [..., inputs] to [..., outputs]."""
        return ops.linear(x, self.weight, self.bias)


class Conv(Layer):
    """`conv`, with a `weight` [out_channels, in_channels / groups, kernel...] and a `bias`.

    `kernel` has one extent for each spatial axis, such as (3, 3).
    """

    def __init__(
        self,
        init: Initializer,
        in_channels: int,
        out_channels: int,
        kernel: Shape,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        shape = _filters("Conv", out_channels, in_channels, groups, kernel)
        self.weight, self.bias = _drawn(init, shape, out_channels if bias else None)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups

    def forward(self, x: Operand) -> Var:
        """From [N, in_channels, spatial...] to [N, out_channels, spatial...]."""
        return ops.conv(
            x,
            self.weight,
            self.bias,
            stride=self.stride,
            padding=self.padding,
            dilation=self.dilation,
            groups=self.groups,
        )


class ConvTranspose(Layer):
    """As `Conv` for `conv_transpose`, with a weight [in_channels, out_channels / groups, ...]."""

    def __init__(
        self,
        init: Initializer,
        in_channels: int,
        out_channels: int,
        kernel: Shape,
        *,
        stride: Ints = 1,
        padding: Padding = 0,
        output_padding: Ints = 0,
        dilation: Ints = 1,
        groups: int = 1,
        bias: bool = True,
    ) -> None:
        shape = _filters("ConvTranspose", in_channels, out_channels, groups, kernel)
        self.weight, self.bias = _drawn(init, shape, out_channels if bias else None)
        self.stride, self.padding, self.dilation, self.groups = stride, padding, dilation, groups
        self.output_padding = output_padding

    def forward(self, x: Operand) -> Var:
        """From [N, in_channels, spatial...] to [N, out_channels, spatial...]."""
        return ops.conv_transpose(
            x,
            self.weight,
            self.bias,
            stride=self.stride,
            padding=self.padding,
            output_padding=self.output_padding,
            dilation=self.dilation,
            groups=self.groups,
        )


class BatchNorm(Layer):
    """`batch_norm`, with a `weight`, a `bias`, a `running_mean` and a `running_var`."""

    running_mean: Var
    running_var: Var

    def __init__(
        self, init: Initializer, channels: int, *, momentum: float = 0.1, epsilon: float = 1e-5
    ) -> None:
        self.weight, self.bias = _affine(init, [channels])
        self.add_state("running_mean", init.filled([channels], 0))
        self.add_state("running_var", init.filled([channels], 1))
        self.momentum, self.epsilon = momentum, epsilon

    def forward(self, x: Operand) -> Var:
        """In training mode, by the batch's statistics, which a step adds to the running ones."""
        return ops.batch_norm(
            x,
            self.weight,
            self.bias,
            self.running_mean,
            self.running_var,
            training=self.training,
            momentum=self.momentum,
            epsilon=self.epsilon,
        )


class GroupNorm(Layer):
    """`group_norm`, with a `weight` and a `bias` for each channel."""

    def __init__(
        self, init: Initializer, channels: int, *, groups: int = 1, epsilon: float = 1e-5
    ) -> None:
        self.weight, self.bias = _affine(init, [channels])
        self.groups, self.epsilon = groups, epsilon

    def forward(self, x: Operand) -> Var:
        """`x` is [N, channels, spatial...]."""
        return ops.group_norm(x, self.weight, self.bias, groups=self.groups, epsilon=self.epsilon)


class LayerNorm(Layer):
    """`layer_norm` of the last axes, with a `weight` and a `bias` of their `shape`."""

    def __init__(self, init: Initializer, shape: Shape, *, epsilon: float = 1e-5) -> None:
        self.weight, self.bias = _affine(init, shape)
        self.axis, self.epsilon = -len(shape), epsilon

    def forward(self, x: Operand) -> Var:
        """`x` ends with the layer's shape."""
        return ops.layer_norm(x, self.weight, self.bias, axis=self.axis, epsilon=self.epsilon)


class RmsNorm(Layer):
    """`rms_norm` of the last axes, with a `weight` of their `shape`."""

    def __init__(self, init: Initializer, shape: Shape, *, epsilon: float = 1e-5) -> None:
        self.weight = parameter(init.filled(shape, 1))
        self.axis, self.epsilon = -len(shape), epsilon

    def forward(self, x: Operand) -> Var:
        """`x` ends with the layer's shape."""
        return ops.rms_norm(x, self.weight, axis=self.axis, epsilon=self.epsilon)


class Dropout(Layer):
    """`dropout`, or in evaluation mode nothing. Its state is its `generator`."""

    generator: Var

    def __init__(self, init: Initializer, probability: float = 0.5) -> None:
        self.add_state("generator", _tensor.to_result(init._handle.dropout_state()))
        self.probability = probability

    def forward(self, x: Operand) -> Var:
        """Each use, and each step, has a mask of its own."""
        if not self.training:
            return to_var(x, "Dropout: x")
        return ops.dropout(x, self.generator, probability=self.probability)

"""Convolution and transposed convolution."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import (
    Ints,
    check_at_least,
    check_rank,
    check_types,
    empty,
    empty_if,
    is_batched,
    is_channels_last,
    per_axis,
    window_extents,
)
from gradine.torch._autograd import Pullback
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import define
from gradine.torch._precision import as_factors

# A `padding` of None means "same". Only a transposed convolution has an `output_padding`.
_WINDOW = "int[] stride, int[]? padding, int[] dilation, int groups, int[]? output_padding"

# A copy of fewer elements takes less time than one more call.
_FEWEST_TO_SHARE = 1 << 15


def _problem(
    stride: Any, padding: Any, dilation: Any, groups: int, output_padding: Any
) -> tuple[str, dict[str, Any]]:
    """The forward kernel, and the options of all three passes."""
    return "conv" if output_padding is None else "conv_transpose", {
        "stride": stride,
        "padding": padding or "same",
        "dilation": dilation,
        "groups": groups,
        "output_padding": output_padding,
    }


def _result_shape(
    x: Tensor, w: Tensor, stride: Any, padding: Any, dilation: Any, groups: int, output_padding: Any
) -> list[int]:
    x_shape, w_shape = x.shape, w.shape
    if padding is None:
        return [x_shape[0], w_shape[0], *x_shape[2:]]
    if output_padding is None:
        extents = window_extents("conv", x, w_shape[2:], stride, padding, dilation)
        return [x_shape[0], w_shape[0], *extents]
    axes = zip(x_shape[2:], w_shape[2:], stride, padding, dilation, output_padding, strict=True)
    extents = [(n - 1) * s - 2 * p + (k - 1) * d + 1 + extra for n, k, s, p, d, extra in axes]
    check_at_least("conv_transpose", "the size of the output", extents, 1)
    check_at_least("conv_transpose", "groups", [groups], 1)
    return [x_shape[0], w_shape[1] * groups, *extents]


def _gradient(
    needs: Sequence[bool], y: Tensor, x: Tensor, w: Tensor, bias: Any, _: bool, *window: Any
) -> Pullback:
    # A frozen layer keeps no activation alive.
    like_x = x.shape, is_channels_last(x)
    saved = x if needs[1] else None, w
    return saved, lambda dy, x, w: _backward(dy, x, w, *like_x, needs[:3], *window)


@define(
    f"conv(Tensor x, Tensor w, Tensor? bias, bool channels_last, {_WINDOW}) -> Tensor",
    _gradient,
    autocast=lambda x: torch.get_autocast_dtype(x.device.type),
)
def _forward(
    run: Run, x: Tensor, w: Tensor, bias: Tensor | None, channels_last: bool, *window: Any
) -> Tensor:
    kernel, options = _problem(*window)
    check_rank(kernel, "weight", w, x.dim())
    check_types(kernel, x, weight=w, bias=bias)
    channels_last = channels_last or is_channels_last(x) or is_channels_last(w)
    y = empty(x, _result_shape(x, w, *window), channels_last)
    run(kernel, (x, w, bias), (y,), **options)
    return y


def _with_channels_last(run: Run, dy: Tensor) -> Tensor:
    """`dy` in the layout that the CPU kernels compute in, at any rank."""
    if dy.is_cuda or dy.numel() < _FEWEST_TO_SHARE or (pixels := dy.movedim(1, -1)).is_contiguous():
        return dy
    converted = dy.new_empty(pixels.shape).movedim(-1, 1)
    run("reorder", (dy,), (converted,))
    return converted


@define(
    "conv_backward(Tensor dy, Tensor? x, Tensor w, SymInt[] x_shape, bool channels_last, "
    f"bool[3] needs, {_WINDOW}) -> (Tensor?, Tensor?, Tensor?)"
)
def _backward(
    run: Run,
    dy: Tensor,
    x: Tensor | None,
    w: Tensor,
    x_shape: Sequence[int],
    channels_last: bool,
    needs: Sequence[bool],
    *window: Any,
) -> Tensors:
    kernel, options = _problem(*window)
    dx = empty(dy, x_shape, channels_last) if needs[0] else None
    dw = empty_if(w, needs[1])
    dbias = dy.new_empty(dy.shape[1]) if needs[2] else None
    if needs[0] and (needs[1] or needs[2]):
        dy = _with_channels_last(run, dy)
    if needs[0]:
        run(kernel + "_backward_data", (dy, w), (dx,), **options)
    if needs[1] or needs[2]:
        # dbias alone does not depend on x.
        run(kernel + "_backward_weights", (dy if x is None else x, dy), (dw, dbias), **options)
    return dx, dw, dbias


def _padding(op: str, padding: Ints | str, stride: list[int], transposed: bool) -> list[int] | None:
    axes = len(stride)
    if not isinstance(padding, str):
        return per_axis(op, "padding", padding, axes)
    if transposed or padding not in ("same", "valid"):
        names = "" if transposed else ", 'same' or 'valid'"
        raise InvalidArgument(f"{op}: padding is {padding!r}, expected numbers{names}")
    if padding == "same" and stride != [1] * axes:
        raise InvalidArgument(f"{op}: stride is {stride}, expected 1 with padding 'same'")
    return None if padding == "same" else [0] * axes


class Convolutions:
    """Each method is its namesake in ``torch.nn.functional``, over so many spatial axes.

    With `channels_last`, results have that format whatever their operands have.
    """

    def __init__(self, axes: int, channels_last: bool = False) -> None:
        self.axes = axes
        self.channels_last = channels_last

    def conv(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Ints | str = 0,
        dilation: Ints = 1,
        groups: int = 1,
    ) -> Tensor:
        """Convolves ``input`` with ``weight``."""
        return self._apply("conv", input, weight, bias, stride, padding, dilation, groups, None)

    def conv_transpose(
        self,
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        dilation: Ints = 1,
    ) -> Tensor:
        """The transposed convolution of ``input`` with ``weight``."""
        extra = per_axis("conv_transpose", "output_padding", output_padding, self.axes)
        window = stride, padding, dilation, groups, extra
        return self._apply("conv_transpose", input, weight, bias, *window)

    def _apply(self, op: str, x: Tensor, w: Tensor, bias: Tensor | None, *given: Any) -> Tensor:
        stride, padding, dilation, groups, output_padding = given
        stride = per_axis(op, "stride", stride, self.axes)
        padding = _padding(op, padding, stride, output_padding is not None)
        dilation = per_axis(op, "dilation", dilation, self.axes)
        window = stride, padding, dilation, groups, output_padding
        x, w, bias = as_factors(x, w, bias)
        if is_batched(op, x, self.axes):
            return _forward(x, w, bias, self.channels_last, *window)
        return _forward(x.unsqueeze(0), w, bias, False, *window).squeeze(0)

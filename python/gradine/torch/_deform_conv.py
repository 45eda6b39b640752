"""Deformable convolution."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradine.torch._arguments import (
    Ints,
    check_rank,
    empty,
    empty_if,
    is_channels_last,
    per_axis,
    window_extents,
)
from gradine.torch._autograd import Pullback
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import define

_OP = "deform_conv2d"
_INPUTS = "Tensor x, Tensor offset, Tensor? mask, Tensor w"
_WINDOW = "int[2] stride, int[2] padding, int[2] dilation"


def _options(stride: Any, padding: Any, dilation: Any) -> dict[str, Any]:
    return {"stride": stride, "padding": padding, "dilation": dilation}


def _gradient(needs: Sequence[bool], y: Tensor, *args: Any) -> Pullback:
    rest = needs[:5], *args[5:]
    return args[:4], lambda dy, *saved: _backward(dy, *saved, *rest)


@define(f"deform_conv2d({_INPUTS}, Tensor? bias, {_WINDOW}) -> Tensor", _gradient)
def _forward(
    run: Run, x: Tensor, offset: Tensor, mask: Any, w: Tensor, bias: Any, *window: Any
) -> Tensor:
    check_rank(_OP, "input", x, 4)
    check_rank(_OP, "weight", w, 4)
    extents = window_extents(_OP, x, w.shape[2:], *window)
    y = empty(x, (x.shape[0], w.shape[0], *extents), is_channels_last(x))
    run(_OP, (x, offset, mask, w, bias), (y,), **_options(*window))
    return y


@define(
    f"deform_conv2d_backward(Tensor dy, {_INPUTS}, bool[] needs, {_WINDOW}) "
    "-> (Tensor?, Tensor?, Tensor?, Tensor?, Tensor?)"
)
def _backward(run: Run, dy: Tensor, *args: Any) -> Tensors:
    x, offset, mask, w, needs, *window = args
    dbias = w.new_empty(w.shape[0]) if needs[4] else None
    gradients = *map(empty_if, (x, offset, mask, w), needs), dbias
    run("deform_conv2d_backward", (x, offset, mask, w, dy), gradients, **_options(*window))
    return gradients


def deform_conv2d(
    input: Tensor,
    offset: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Ints = (1, 1),
    padding: Ints = (0, 0),
    dilation: Ints = (1, 1),
    mask: Tensor | None = None,
) -> Tensor:
    """As ``torchvision.ops.deform_conv2d``."""
    window = [per_axis(_OP, *option, 2) for option in _options(stride, padding, dilation).items()]
    return _forward(input, offset, mask, weight, bias, *window)

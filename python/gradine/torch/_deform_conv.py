"""Deformable convolution."""

from collections.abc import Sequence
from typing import Any

from torch import Tensor

from gradine.torch._arguments import (
    Ints,
    check_rank,
    empty,
    is_channels_last,
    per_axis,
    window_extents,
)
from gradine.torch._schema import from_schema

_OP = "deform_conv2d"


def _allocate(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    x, _, _, w, _ = inputs
    check_rank(_OP, "input", x, 4)
    check_rank(_OP, "weight", w, 4)
    stride, padding, dilation = (per_axis(_OP, *option, 2) for option in options.items())
    extents = window_extents(_OP, x, w.shape[2:], stride, padding, dilation)
    return [empty(x, (x.shape[0], w.shape[0], *extents), is_channels_last(x))]


_deform_conv2d = from_schema(_OP, _allocate)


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
    window = (
        per_axis(_OP, "stride", stride, 2),
        per_axis(_OP, "padding", padding, 2),
        per_axis(_OP, "dilation", dilation, 2),
    )
    return _deform_conv2d(input, offset, mask, weight, bias, *window)

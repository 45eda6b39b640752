"""The operators behind all poolings."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import (
    Ints,
    check_at_least,
    empty,
    is_batched,
    is_channels_last,
    per_axis,
    window_extents,
)
from gradine.torch._autograd import Pullback
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import Run
from gradine.torch._library import define

# Adaptive pooling has an `output_size` and empty lists for the rest; sliding pooling the reverse.
_WINDOW = (
    "SymInt[] output_size, SymInt[] kernel, SymInt[] stride, int[] padding, int[] dilation, "
    "bool ceil_mode"
)
_DIVISOR = "bool count_include_pad, int? divisor_override"
_LIKE_X = "SymInt[] x_shape, bool channels_last"

Window = tuple[list[int], list[int], list[int], list[int], list[int], bool]


def sliding(
    axes: int, kernel: Ints, stride: Ints | None, padding: Ints, dilation: Ints, ceil_mode: bool
) -> Window:
    if stride is None or (isinstance(stride, (tuple, list)) and not stride):
        stride = kernel
    return (
        [],
        per_axis("pool", "kernel_size", kernel, axes),
        per_axis("pool", "stride", stride, axes),
        per_axis("pool", "padding", padding, axes),
        per_axis("pool", "dilation", dilation, axes),
        ceil_mode,
    )


def adaptive(axes: int, x: Tensor, output_size: int | Sequence[int | None]) -> Window:
    """A size of None keeps the input's."""
    is_batched("adaptive_pool", x, axes)
    sizes = per_axis("adaptive_pool", "output_size", output_size, axes)
    sizes = [x.shape[i - axes] if size is None else size for i, size in enumerate(sizes)]
    return sizes, [], [], [], [], False


def _options(
    output_size: Any, kernel: Any, stride: Any, padding: Any, dilation: Any, ceil_mode: bool
) -> dict[str, Any]:
    if output_size:
        return {"output_size": output_size}
    options = {"kernel": kernel, "stride": stride, "padding": padding, "round_up": ceil_mode}
    # Average pooling has no such option.
    return options if dilation == [1] * len(kernel) else {**options, "dilation": dilation}


def _pooled(op: str, x: Tensor, output_size: Sequence[int], *sliding_window: Any) -> Tensor:
    if output_size:
        check_at_least(op, "output_size", output_size, 0)
        return empty(x, (*x.shape[:2], *output_size), is_channels_last(x))
    kernel, _, padding = sliding_window[:3]
    for k, p in zip(kernel, padding, strict=True):
        if 2 * p > k:
            raise InvalidArgument(f"{op}: padding is {padding}, expected at most half of {kernel}")
    return empty(x, (*x.shape[:2], *window_extents(op, x, *sliding_window)), is_channels_last(x))


def _autocast(x: Tensor) -> torch.dtype | None:
    """PyTorch's rule: on the CPU, three axes are pooled in float32."""
    return torch.float32 if x.dim() == 5 and not x.is_cuda else None


def _max_gradient(needs: Any, result: Any, x: Tensor, _: Any, *window: Any) -> Pullback:
    like_x = x.shape, is_channels_last(x)
    saved = x if result[1] is None else result[1]
    return (saved,), lambda dy, saved: (max_pool_backward(dy, saved, *like_x, *window),)


@define(
    f"max_pool(Tensor x, ScalarType? index_type, {_WINDOW}) -> (Tensor, Tensor?)",
    _max_gradient,
    _autocast,
)
def max_pool(
    run: Run, x: Tensor, index_type: torch.dtype | None, *window: Any
) -> tuple[Tensor, Tensor | None]:
    y = _pooled("max_pool", x, *window)
    indices = None if index_type is None else torch.empty_like(y, dtype=index_type)
    run("max_pool", (x,), (y, indices), **_options(*window))
    return y, indices


@define(f"max_pool_backward(Tensor dy, Tensor x_or_indices, {_LIKE_X}, {_WINDOW}) -> Tensor")
def max_pool_backward(
    run: Run, dy: Tensor, saved: Tensor, x_shape: Sequence[int], channels_last: bool, *window: Any
) -> Tensor:
    dx = empty(dy, x_shape, channels_last)
    if saved.is_floating_point():
        run("max_pool_backward", (saved, None, dy), (dx,), **_options(*window))
    else:
        run("max_pool_backward_saved", (saved, dy), (dx,), **_options(*window))
    return dx


def _average_gradient(needs: Any, y: Tensor, x: Tensor, *options: Any) -> Pullback:
    like_x = x.shape, is_channels_last(x)
    return (), lambda dy: (avg_pool_backward(dy, *like_x, *options),)


def _average_options(count_include_pad: bool, divisor: int | None, *window: Any) -> dict[str, Any]:
    return {"count_padding": count_include_pad, "divisor": divisor, **_options(*window)}


@define(f"avg_pool(Tensor x, {_DIVISOR}, {_WINDOW}) -> Tensor", _average_gradient, _autocast)
def avg_pool(run: Run, x: Tensor, *options: Any) -> Tensor:
    y = _pooled("avg_pool", x, *options[2:])
    run("avg_pool", (x,), (y,), **_average_options(*options))
    return y


@define(f"avg_pool_backward(Tensor dy, {_LIKE_X}, {_DIVISOR}, {_WINDOW}) -> Tensor")
def avg_pool_backward(
    run: Run, dy: Tensor, x_shape: Sequence[int], channels_last: bool, *options: Any
) -> Tensor:
    dx = empty(dy, x_shape, channels_last)
    run("avg_pool_backward", (dy,), (dx,), **_average_options(*options))
    return dx


def maxima(axes: int, x: Tensor, window: Window, return_indices: bool) -> Any:
    """Max pooling with or without a batch axis: the values, or those and their indices."""
    if not is_batched("max_pool", x, axes):
        result = maxima(axes, x.unsqueeze(0), window, return_indices)
        return (result[0].squeeze(0), result[1].squeeze(0)) if return_indices else result.squeeze(0)
    if return_indices:
        return max_pool(x, torch.int64, *window)
    if not (x.requires_grad and torch.is_grad_enabled()):
        return max_pool(x, None, *window)[0]
    return max_pool(x, torch.int32 if x.numel() < 2**31 else torch.int64, *window)[0]


def averages(
    axes: int, x: Tensor, window: Window, count_include_pad: bool = True, divisor: int | None = None
) -> Tensor:
    """Average pooling with or without a batch axis."""
    if is_batched("avg_pool", x, axes):
        return avg_pool(x, count_include_pad, divisor, *window)
    return avg_pool(x.unsqueeze(0), count_include_pad, divisor, *window).squeeze(0)

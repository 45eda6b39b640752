"""PyTorch's conventions for options, batch axes and memory formats."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gradine.torch._errors import InvalidArgument, WrongType

Ints = int | Sequence[int]

_CHANNELS_LAST = {4: torch.channels_last, 5: torch.channels_last_3d}


def per_axis(op: str, name: str, value: Any, axes: int) -> list[Any]:
    """One value for each spatial axis, from a number, or from a sequence of one or of `axes`."""
    if isinstance(value, int):
        return [value] * axes
    if not isinstance(value, (tuple, list)):
        is_array = isinstance(value, (np.ndarray, Tensor))
        return per_axis(op, name, value.tolist(), axes) if is_array else [value] * axes
    if len(value) == axes:
        return list(value)
    if len(value) != 1:
        raise InvalidArgument(f"{op}: {name} is {value}, expected one value, or {axes}")
    return [value[0]] * axes


def is_batched(op: str, x: Tensor, axes: int) -> bool:
    if not isinstance(x, Tensor):
        raise WrongType(f"{op}: input is a {type(x).__name__}, expected a tensor")
    rank = x.dim()
    if rank != axes + 1 and rank != axes + 2:
        raise InvalidArgument(
            f"{op}: input has shape {list(x.shape)}, "
            f"expected {axes + 2} axes, or {axes + 1} without a batch"
        )
    return rank == axes + 2


def check_rank(op: str, name: str, tensor: Tensor, rank: int) -> None:
    if tensor.dim() != rank:
        raise InvalidArgument(f"{op}: {name} has shape {list(tensor.shape)}, expected {rank} axes")


def check_types(op: str, x: Tensor, **parameters: Tensor | None) -> None:
    for name, parameter in parameters.items():
        if parameter is not None and parameter.dtype != x.dtype:
            raise WrongType(f"{op}: {name} is {parameter.dtype}, but input is {x.dtype}")


def autocast_type(x: Tensor) -> torch.dtype | None:
    """The type in which autocast would multiply `x`, or None if it leaves `x` alone."""
    device = "cuda" if x.is_cuda else "cpu"
    is_cast = torch.is_autocast_enabled(device) and x.is_floating_point()
    return torch.get_autocast_dtype(device) if is_cast and x.dtype != torch.float64 else None


def check_at_least(op: str, name: str, values: Sequence[int], lowest: int) -> None:
    for value in values:
        if value < lowest:
            raise InvalidArgument(f"{op}: {name} is {list(values)}, expected {lowest} or more")


def window_extents(
    op: str,
    x: Tensor,
    kernel: Sequence[int],
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    ceil_mode: bool = False,
) -> list[int]:
    """How many windows fit along each spatial axis. As in PyTorch, there must be one."""
    check_at_least(op, "stride", stride, 1)
    extents = []
    for n, k, s, p, d in zip(x.shape[2:], kernel, stride, padding, dilation, strict=True):
        room = n + 2 * p - (k - 1) * d - 1
        if ceil_mode:
            # The last window may overhang, but starts before the end padding.
            room = torch.sym_min(room + s - 1, n + p - 1)
        if room < 0:
            raise InvalidArgument(
                f"{op}: kernel {list(kernel)} at dilation {list(dilation)} does not fit "
                f"the input's extents {list(x.shape[2:])} with padding {list(padding)}"
            )
        extents.append(room // s + 1)
    return extents


def is_channels_last(tensor: Tensor) -> bool:
    """Goes by the strides, as PyTorch does, so that the format outlives an axis of extent 1."""
    strides = tensor.stride()
    return len(strides) in _CHANNELS_LAST and bool(0 < strides[1] < strides[2] <= strides[0])


def empty(
    like: Tensor, shape: Sequence[int], channels_last: bool, dtype: torch.dtype | None = None
) -> Tensor:
    """On the device of `like`, and by default of its type."""
    memory_format = _CHANNELS_LAST[len(shape)] if channels_last else None
    return torch.empty(
        shape, dtype=dtype or like.dtype, device=like.device, memory_format=memory_format
    )


def empty_if(like: Tensor | None, needed: bool) -> Tensor | None:
    """An optional result. Keeping the strides saves autograd a copy into `.grad`."""
    return torch.empty_like(like) if needed and like is not None else None

"""Layer, group, instance and RMS norm, which take their statistics from each sample alone."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import autocast_type, empty, is_channels_last
from gradine.torch._errors import InvalidArgument
from gradine.torch._schema import from_schema


def _statistics(x: Tensor, shape: Sequence[int], count: int) -> list[Tensor]:
    dtype = torch.promote_types(x.dtype, torch.float32)
    return [x.new_empty(shape, dtype=dtype) for _ in range(count)]


def _allocate_rows(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    """RMS norm has neither the input `bias` nor the output `mean`."""
    x = inputs[0]
    return [x.new_empty(x.shape), *_statistics(x, x.shape[: options["axis"]], len(inputs) - 1)]


def _allocate_groups(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    x, groups = inputs[0], options["groups"]
    if x.dim() < 2 or groups < 1:
        raise InvalidArgument(
            f"group_norm: input has shape {list(x.shape)} and groups is {groups}, "
            "expected [N, C, ...] and 1 or more"
        )
    return [empty(x, x.shape, is_channels_last(x)), *_statistics(x, (x.shape[0], groups), 2)]


_layer_norm = from_schema("layer_norm", _allocate_rows)
_rms_norm = from_schema("rms_norm", _allocate_rows)
_group_norm = from_schema("group_norm", _allocate_groups)


def _autocast(x: Tensor) -> Tensor:
    """PyTorch's rule: CUDA normalises in float32, and the CPU in the type that it is given."""
    return x.float() if x.is_cuda and autocast_type(x) else x


def _first_axis(op: str, x: Tensor, normalized_shape: Sequence[int]) -> int:
    axis = -len(normalized_shape)
    if axis == 0 or tuple(x.shape[axis:]) != tuple(normalized_shape):
        raise InvalidArgument(
            f"{op}: normalized_shape is {list(normalized_shape)}, "
            f"expected one or more of the last extents of the input's {list(x.shape)}"
        )
    return axis


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """As ``torch.nn.functional.layer_norm``."""
    axis = _first_axis("layer_norm", input, normalized_shape)
    return _layer_norm(_autocast(input), weight, bias, axis, eps)


def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """As ``torch.nn.functional.rms_norm``, for float32 and float64."""
    if input.element_size() < 4 or (weight is not None and weight.dtype != input.dtype):
        raise NotImplementedError("rms_norm: PyTorch's rules for 16-bit types vary by version")
    axis = _first_axis("rms_norm", input, normalized_shape)
    return _rms_norm(input, weight, axis, torch.finfo(input.dtype).eps if eps is None else eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-05,
) -> Tensor:
    """As ``torch.nn.functional.group_norm``."""
    if input.dim() > 5:
        return group_norm(input.flatten(2), num_groups, weight, bias, eps).view(input.shape)
    return _group_norm(_autocast(input), weight, bias, num_groups, eps)

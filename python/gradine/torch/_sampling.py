"""Sampling at given points."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import check_rank, empty, is_channels_last
from gradine.torch._schema import from_schema


def _sampled(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    x, grid = inputs
    if x.dim() == 5:
        raise NotImplementedError(f"grid_sample: input has shape {list(x.shape)}, expected 4 axes")
    check_rank("grid_sample", "input", x, 4)
    check_rank("grid_sample", "grid", grid, 4)
    return [empty(x, (*x.shape[:2], *grid.shape[1:3]), is_channels_last(x))]


def _attended(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    value, _, _, locations, _ = inputs
    check_rank("ms_deform_attn", "value", value, 4)
    check_rank("ms_deform_attn", "sampling_locations", locations, 6)
    images, _, heads, channels = value.shape
    return [empty(value, (images, locations.shape[1], heads * channels), False)]


_grid_sample = from_schema("grid_sample", _sampled)
_ms_deform_attn = from_schema("ms_deform_attn", _attended)


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """As ``torch.nn.functional.grid_sample``, for images of two axes."""
    if torch.is_autocast_enabled("cuda" if input.is_cuda else "cpu"):
        # PyTorch's rule.
        input = input.to(
            torch.promote_types(input.dtype, grid.dtype if input.is_cuda else torch.float32)
        )
    return _grid_sample(input, grid, mode, padding_mode, bool(align_corners))


def ms_deform_attn(
    value: Tensor,
    spatial_shapes: Tensor | Sequence[Sequence[int]],
    level_start_index: Tensor | Sequence[int],
    sampling_locations: Tensor,
    attention_weights: Tensor,
) -> Tensor:
    """Multi-scale deformable attention, as in Deformable DETR.

    ``value`` is [N, S, M, D], in which level l is ``spatial_shapes[l]`` = (H, W) pixels from
    ``level_start_index[l]``. ``sampling_locations`` is [N, Q, M, L, P, 2], as (x, y) from 0 to 1,
    and ``attention_weights`` is [N, Q, M, L, P]. The result is [N, Q, M·D].
    """
    shapes = torch.as_tensor(spatial_shapes, device=value.device)
    starts = torch.as_tensor(level_start_index, device=value.device)
    return _ms_deform_attn(value, shapes, starts, sampling_locations, attention_weights)

"""Interpolation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import Ints, check_at_least, empty, is_channels_last, per_axis
from gradine.torch._autograd import Pullback
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import Run
from gradine.torch._library import define
from gradine.torch._pool import adaptive, averages

_OPTIONS = "float[]? scales, str mode, bool align_corners, bool antialias"
# The modes that interpolate, and the spatial axes of each.
_AXES = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}
MODES = ("nearest", "nearest-exact", "area", *_AXES)


def _options(
    x: Tensor, y: Tensor, scales: Any, mode: str, align_corners: bool, antialias: bool
) -> dict[str, Any]:
    if scales and mode == "nearest" and len(scales) == 2:
        # PyTorch's 2-D kernels copy or repeat an axis whose extent stays or doubles.
        axes = zip(scales, x.shape[2:], y.shape[2:], strict=True)
        scales = [m // n if n > 0 and m in (n, 2 * n) else scale for scale, n, m in axes]
    return {"scale": scales, "mode": mode, "align_corners": align_corners, "antialias": antialias}


def _gradient(needs: Any, y: Tensor, x: Tensor, size: Any, *options: Any) -> Pullback:
    like_x = x.shape, is_channels_last(x)
    return (), lambda dy: (_backward(dy, *like_x, *options),)


@define(
    f"resize(Tensor x, SymInt[] size, {_OPTIONS}) -> Tensor",
    _gradient,
    autocast=lambda x: torch.float32 if x.is_cuda else None,  # PyTorch's rule
)
def _forward(run: Run, x: Tensor, size: Sequence[int], *options: Any) -> Tensor:
    check_at_least("interpolate", "the size of the output", size, 1)
    y = empty(x, (*x.shape[:2], *size), is_channels_last(x))
    run("resize", (x,), (y,), **_options(x, y, *options))
    return y


@define(f"resize_backward(Tensor dy, SymInt[] x_shape, bool channels_last, {_OPTIONS}) -> Tensor")
def _backward(
    run: Run, dy: Tensor, x_shape: Sequence[int], channels_last: bool, *options: Any
) -> Tensor:
    dx = empty(dy, x_shape, channels_last)
    run("resize_backward", (dy,), (dx,), **_options(dx, dy, *options))
    return dx


def _check_mode(x: Tensor, mode: str, align_corners: bool | None, antialias: bool) -> None:
    if mode not in MODES:
        raise NotImplementedError(f"interpolate: mode is {mode!r}, expected one of {MODES}")
    if align_corners is not None and mode not in _AXES:
        raise InvalidArgument(
            f"interpolate: align_corners is set, but mode {mode!r} does not interpolate"
        )
    if antialias and mode not in ("bilinear", "bicubic"):
        raise InvalidArgument(
            f"interpolate: antialias is set, but mode is {mode!r}, expected 'bilinear' or 'bicubic'"
        )
    axes = x.dim() - 2
    if not 1 <= axes <= 3 or axes != _AXES.get(mode, axes):
        raise NotImplementedError(
            f"interpolate: input has shape {list(x.shape)}, but mode {mode!r} takes "
            f"[N, C] and {_AXES.get(mode, '1 to 3')} more axes"
        )


def interpolate(
    input: Tensor,
    size: Ints | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """As ``torch.nn.functional.interpolate``, in the nearest, linear, bicubic and area modes."""
    _check_mode(input, mode, align_corners, antialias)
    if (size is None) == (scale_factor is None):
        raise InvalidArgument("interpolate: expected either size or scale_factor, and not both")
    if size is not None and recompute_scale_factor:
        raise InvalidArgument("interpolate: recompute_scale_factor is set, but so is size")

    axes = input.dim() - 2
    scales = None
    if size is None:
        factors = per_axis("interpolate", "scale_factor", scale_factor, axes)
        size = [torch.sym_int(input.shape[2 + i] * factors[i]) for i in range(axes)]
        scales = None if recompute_scale_factor else factors
    size = per_axis("interpolate", "size", size, axes)
    if mode == "area":
        return averages(axes, input, adaptive(axes, input, size))
    kernel_mode = mode.removeprefix("bi").removeprefix("tri").replace("-", "_")
    return _forward(input, size, scales, kernel_mode, bool(align_corners), bool(antialias))

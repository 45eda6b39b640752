"""Stands in for ``torch.nn.functional``, with the same signatures. Other names are passed on."""

from typing import Any

import torch

from gradine.torch._attention import scaled_dot_product_attention
from gradine.torch._conv import Convolutions
from gradine.torch._linear import linear
from gradine.torch._norm import batch_norm
from gradine.torch._passing_on import other_names, passed_on
from gradine.torch._permute import permute_copy
from gradine.torch._poolings import Poolings, avg_pool1d
from gradine.torch._resize import interpolate
from gradine.torch._sample_norms import group_norm, layer_norm
from gradine.torch._sampling import grid_sample

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool2d",
    "adaptive_max_pool3d",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "batch_norm",
    "conv1d",
    "conv2d",
    "conv3d",
    "conv_transpose1d",
    "conv_transpose2d",
    "conv_transpose3d",
    "grid_sample",
    "group_norm",
    "interpolate",
    "layer_norm",
    "linear",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool2d",
    "max_pool3d",
    "permute_copy",
    "scaled_dot_product_attention",
]
__all__ += other_names(torch.nn.functional, __all__)


def __getattr__(name: str) -> Any:
    return passed_on(__name__, torch.nn.functional, name)


_AXES = 1, 2, 3
conv1d, conv2d, conv3d = (Convolutions(axes).conv for axes in _AXES)
conv_transpose1d, conv_transpose2d, conv_transpose3d = (
    Convolutions(axes).conv_transpose for axes in _AXES
)
max_pool1d, max_pool2d, max_pool3d = (Poolings(axes).max_pool for axes in _AXES)
avg_pool2d, avg_pool3d = Poolings(2).avg_pool, Poolings(3).avg_pool
lp_pool1d, lp_pool2d, lp_pool3d = (Poolings(axes).lp_pool for axes in _AXES)
adaptive_max_pool1d, adaptive_max_pool2d, adaptive_max_pool3d = (
    Poolings(axes).adaptive_max_pool for axes in _AXES
)
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = (
    Poolings(axes).adaptive_avg_pool for axes in _AXES
)

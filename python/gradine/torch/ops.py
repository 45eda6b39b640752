"""Stands in for ``torchvision.ops``, with the same signatures, and adds deformable operators.

Only the subclasses of torchvision's layers need torchvision, and import it when first used.
"""

from typing import TYPE_CHECKING, Any

from gradine.torch._deform_conv import deform_conv2d
from gradine.torch._deform_layers import DeformPSRoIPool, DeformRoIPool
from gradine.torch._nms import batched_nms, nms
from gradine.torch._roi import (
    deform_ps_roi_pool,
    deform_roi_pool,
    ps_roi_align,
    ps_roi_pool,
    roi_align,
    roi_pool,
)
from gradine.torch._sampling import ms_deform_attn

if TYPE_CHECKING:
    from gradine.torch._vision_layers import (
        DeformConv2d,
        FrozenBatchNorm2d,
        MultiScaleRoIAlign,
        PSRoIAlign,
        PSRoIPool,
        RoIAlign,
        RoIPool,
    )

__all__ = [
    "DeformConv2d",
    "DeformPSRoIPool",
    "DeformRoIPool",
    "FrozenBatchNorm2d",
    "MultiScaleRoIAlign",
    "PSRoIAlign",
    "PSRoIPool",
    "RoIAlign",
    "RoIPool",
    "batched_nms",
    "deform_conv2d",
    "deform_ps_roi_pool",
    "deform_roi_pool",
    "ms_deform_attn",
    "nms",
    "ps_roi_align",
    "ps_roi_pool",
    "roi_align",
    "roi_pool",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gradine.torch import _vision_layers

    return getattr(_vision_layers, name)

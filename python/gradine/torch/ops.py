"""Stands in for ``torchvision.ops``, with the same signatures, and adds deformable operators.

Only the subclasses of torchvision's layers, and the other names that are passed on, need
torchvision. They import it when first used.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from gradine.torch._deform_conv import deform_conv2d
from gradine.torch._deform_layers import DeformPSRoIPool, DeformRoIPool
from gradine.torch._nms import batched_nms, nms
from gradine.torch._passing_on import passed_on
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
    if name in __all__:
        return getattr(import_module("gradine.torch._vision_layers"), name)
    if name.startswith("_") or not find_spec("torchvision"):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return passed_on(__name__, import_module("torchvision.ops"), name)

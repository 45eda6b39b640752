"""The deformable poolings as modules. Their offsets come from layers of the caller's."""

from dataclasses import dataclass, fields
from typing import Any

from torch import Tensor, nn

from gradine.torch._arguments import Ints
from gradine.torch._roi import Boxes, deform_ps_roi_pool, deform_roi_pool


@dataclass(eq=False, repr=False)
class _Pooling(nn.Module):
    """A module whose fields are the options of a function."""

    output_size: Ints
    spatial_scale: float = 1.0

    def __post_init__(self) -> None:
        super().__init__()

    def _options(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._options().items())


@dataclass(eq=False, repr=False)
class DeformRoIPool(_Pooling):
    """See ``deform_roi_pool``."""

    sampling_ratio: int = 0
    gamma: float = 0.1

    def forward(self, input: Tensor, rois: Boxes, offsets: Tensor | None = None) -> Tensor:
        return deform_roi_pool(input, rois, offsets, **self._options())


@dataclass(eq=False, repr=False)
class DeformPSRoIPool(_Pooling):
    """See ``deform_ps_roi_pool``."""

    group_size: int = 1
    part_size: int | None = None
    sample_per_part: int = 1
    trans_std: float = 0.1

    def forward(self, input: Tensor, rois: Boxes, offsets: Tensor | None = None) -> Tensor:
        return deform_ps_roi_pool(input, rois, offsets, **self._options())

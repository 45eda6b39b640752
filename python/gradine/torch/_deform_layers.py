"""The deformable poolings as modules. Their offsets come from layers of the caller's."""

from typing import Any

from torch import Tensor, nn

from gradine.torch._arguments import Ints
from gradine.torch._roi import Boxes, deform_ps_roi_pool, deform_roi_pool


class _Pooling(nn.Module):
    """Keeps the options of a function as attributes."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self._option_names = tuple(options)
        for name, value in options.items():
            setattr(self, name, value)

    def _options(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self._option_names}

    def extra_repr(self) -> str:
        return ", ".join(f"{name}={value}" for name, value in self._options().items())


class DeformRoIPool(_Pooling):
    """See ``deform_roi_pool``."""

    def __init__(
        self,
        output_size: Ints,
        spatial_scale: float = 1.0,
        sampling_ratio: int = 0,
        gamma: float = 0.1,
    ) -> None:
        super().__init__(
            output_size=output_size,
            spatial_scale=spatial_scale,
            sampling_ratio=sampling_ratio,
            gamma=gamma,
        )

    def forward(self, input: Tensor, rois: Boxes, offsets: Tensor | None = None) -> Tensor:
        return deform_roi_pool(input, rois, offsets, **self._options())


class DeformPSRoIPool(_Pooling):
    """See ``deform_ps_roi_pool``."""

    def __init__(
        self,
        output_size: Ints,
        spatial_scale: float = 1.0,
        group_size: int = 1,
        part_size: int | None = None,
        sample_per_part: int = 1,
        trans_std: float = 0.1,
    ) -> None:
        super().__init__(
            output_size=output_size,
            spatial_scale=spatial_scale,
            group_size=group_size,
            part_size=part_size,
            sample_per_part=sample_per_part,
            trans_std=trans_std,
        )

    def forward(self, input: Tensor, rois: Boxes, offsets: Tensor | None = None) -> Tensor:
        return deform_ps_roi_pool(input, rois, offsets, **self._options())

"""torchvision's layers on our kernels. Each replaces only the forward pass of its base class."""

from typing import Any

import torch
from torch import Tensor
from torchvision import ops as vision
from torchvision.ops.poolers import _setup_scales

from gradine.torch._deform_conv import deform_conv2d
from gradine.torch._norm import batch_norm
from gradine.torch._roi import Boxes, as_rois, ps_roi_align, ps_roi_pool, roi_align, roi_pool


class RoIAlign(vision.RoIAlign):
    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        options = self.output_size, self.spatial_scale, self.sampling_ratio, self.aligned
        return roi_align(input, rois, *options)


class RoIPool(vision.RoIPool):
    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return roi_pool(input, rois, self.output_size, self.spatial_scale)


class PSRoIAlign(vision.PSRoIAlign):
    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return ps_roi_align(input, rois, self.output_size, self.spatial_scale, self.sampling_ratio)


class PSRoIPool(vision.PSRoIPool):
    def forward(self, input: Tensor, rois: Boxes) -> Tensor:
        return ps_roi_pool(input, rois, self.output_size, self.spatial_scale)


class DeformConv2d(vision.DeformConv2d):
    def forward(self, input: Tensor, offset: Tensor, mask: Tensor | None = None) -> Tensor:
        window = self.stride, self.padding, self.dilation
        return deform_conv2d(input, offset, self.weight, self.bias, *window, mask)


class FrozenBatchNorm2d(vision.FrozenBatchNorm2d):
    """One pass over the data, where torchvision multiplies and then adds."""

    def forward(self, x: Tensor) -> Tensor:
        # That arithmetic widens 16-bit data to the type of the buffers, also under autocast.
        x = x.to(torch.promote_types(x.dtype, self.weight.dtype))
        statistics = self.running_mean, self.running_var
        return batch_norm(x, *statistics, self.weight, self.bias, eps=self.eps)


class MultiScaleRoIAlign(vision.MultiScaleRoIAlign):
    """The result is contiguous whatever the features' format, as torchvision's is."""

    scales: Any

    def forward(
        self, x: dict[str, Tensor], boxes: list[Tensor], image_shapes: list[tuple[int, int]]
    ) -> Tensor:
        features = [feature for name, feature in x.items() if name in self.featmap_names]
        if self.scales is None:
            self.scales, self.map_levels = _setup_scales(
                features, image_shapes, self.canonical_scale, self.canonical_level
            )
        rois = as_rois(boxes)

        def pool(level: int, rois: Tensor) -> Tensor:
            options = self.output_size, self.scales[level], self.sampling_ratio
            return roi_align(features[level], rois, *options)

        if len(features) == 1:
            return pool(0, rois).contiguous()
        levels = self.map_levels(boxes)
        rows = [torch.where(levels == level)[0] for level in range(len(features))]
        pooled = torch.cat([pool(level, rois[own]) for level, own in enumerate(rows)])
        # A box of negative area has no level, and gets zeros.
        result = features[0].new_zeros(rois.shape[0], *pooled.shape[1:])
        return result.index_put_((torch.cat(rows),), pooled.to(result.dtype))

"""Stands in for ``torch.nn``, whose other names it passes on.

Each layer here is a subclass of PyTorch's with another forward pass.
"""

import sys
from typing import Any

from torch import nn

from gradine.torch import _forwards, functional
from gradine.torch._passing_on import other_names, passed_on

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "BatchNorm1d",
    "BatchNorm2d",
    "BatchNorm3d",
    "Conv1d",
    "Conv2d",
    "Conv3d",
    "ConvTranspose1d",
    "ConvTranspose2d",
    "ConvTranspose3d",
    "GroupNorm",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "LayerNorm",
    "Linear",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "Upsample",
    "UpsamplingBilinear2d",
    "UpsamplingNearest2d",
]
__all__ += other_names(nn, __all__)
# For `import gradine.torch.nn.functional as F`.
sys.modules[__name__ + ".functional"] = functional


def __getattr__(name: str) -> Any:
    return passed_on(__name__, nn, name)


class Conv1d(_forwards.Conv, nn.Conv1d):
    _axes = 1


class Conv2d(_forwards.Conv, nn.Conv2d):
    _axes = 2


class Conv3d(_forwards.Conv, nn.Conv3d):
    _axes = 3


class ConvTranspose1d(_forwards.ConvTranspose, nn.ConvTranspose1d):
    _axes = 1


class ConvTranspose2d(_forwards.ConvTranspose, nn.ConvTranspose2d):
    _axes = 2


class ConvTranspose3d(_forwards.ConvTranspose, nn.ConvTranspose3d):
    _axes = 3


class MaxPool1d(_forwards.MaxPool, nn.MaxPool1d):
    _axes = 1


class MaxPool2d(_forwards.MaxPool, nn.MaxPool2d):
    _axes = 2


class MaxPool3d(_forwards.MaxPool, nn.MaxPool3d):
    _axes = 3


class AvgPool1d(_forwards.AvgPool, nn.AvgPool1d):
    _axes = 1


class AvgPool2d(_forwards.AvgPool, nn.AvgPool2d):
    _axes = 2


class AvgPool3d(_forwards.AvgPool, nn.AvgPool3d):
    _axes = 3


class LPPool1d(_forwards.LPPool, nn.LPPool1d):
    _axes = 1


class LPPool2d(_forwards.LPPool, nn.LPPool2d):
    _axes = 2


class LPPool3d(_forwards.LPPool, nn.LPPool3d):
    _axes = 3


class AdaptiveMaxPool1d(_forwards.AdaptiveMaxPool, nn.AdaptiveMaxPool1d):
    _axes = 1


class AdaptiveMaxPool2d(_forwards.AdaptiveMaxPool, nn.AdaptiveMaxPool2d):
    _axes = 2


class AdaptiveMaxPool3d(_forwards.AdaptiveMaxPool, nn.AdaptiveMaxPool3d):
    _axes = 3


class AdaptiveAvgPool1d(_forwards.AdaptiveAvgPool, nn.AdaptiveAvgPool1d):
    _axes = 1


class AdaptiveAvgPool2d(_forwards.AdaptiveAvgPool, nn.AdaptiveAvgPool2d):
    _axes = 2


class AdaptiveAvgPool3d(_forwards.AdaptiveAvgPool, nn.AdaptiveAvgPool3d):
    _axes = 3


class BatchNorm1d(_forwards.BatchNorm, nn.BatchNorm1d): ...


class BatchNorm2d(_forwards.BatchNorm, nn.BatchNorm2d): ...


class BatchNorm3d(_forwards.BatchNorm, nn.BatchNorm3d): ...


class GroupNorm(_forwards.GroupNorm, nn.GroupNorm): ...


class LayerNorm(_forwards.LayerNorm, nn.LayerNorm): ...


class Linear(_forwards.Linear, nn.Linear): ...


class Upsample(_forwards.Upsample, nn.Upsample): ...


class UpsamplingBilinear2d(_forwards.Upsample, nn.UpsamplingBilinear2d): ...


class UpsamplingNearest2d(_forwards.Upsample, nn.UpsamplingNearest2d): ...

"""The names that models refer to which were pickled after `accelerate` in version 0.1."""

from typing import Any

import torch
from torch import Tensor, nn
from torchvision.models.detection import FCOS, RetinaNet
from torchvision.models.detection.roi_heads import RoIHeads
from torchvision.models.detection.rpn import RegionProposalNetwork
from torchvision.models.detection.ssd import SSD
from torchvision.ops import FeaturePyramidNetwork

__all__ = ["FCOS", "SSD", "FeaturePyramidNetwork", "RegionProposalNetwork", "RetinaNet", "RoIHeads"]


def _as_channels_last(images: Any) -> Any:
    fits = isinstance(images, Tensor) and images.dim() == 4 and images.is_cpu
    return images.contiguous(memory_format=torch.channels_last) if fits else images


def _before_classifier(model: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(_as_channels_last, args))


def _after_transform(transform: nn.Module, args: Any, result: Any) -> None:
    batch, _ = result
    batch.tensors = _as_channels_last(batch.tensors)

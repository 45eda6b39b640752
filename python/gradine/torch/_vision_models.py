"""What `accelerate` knows of torchvision's models. Pickles refer to the names here."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torchvision import models
from torchvision import ops as vision
from torchvision.models import detection
from torchvision.models.detection import roi_heads, rpn

from gradine.torch import functional, ops


def _roi_align(x: Tensor, rois: Tensor, scale: float, h: int, w: int, *sampling: Any) -> Tensor:
    return ops.roi_align(x, rois, (h, w), scale, *sampling).contiguous()


def _interpolate(x: Tensor, **options: Any) -> Tensor:
    """Keypoint heads interpolate too, but in a mode that we lack."""
    ours = options["mode"] == "nearest" and x.is_floating_point()
    return (functional if ours else nn.functional).interpolate(x, **options)


_REPLACEMENTS: dict[Any, Callable[..., Any]] = {
    torch.ops.torchvision.roi_align: _roi_align,
    torch.ops.torchvision.nms: ops.nms,
    nn.functional.interpolate: _interpolate,
    nn.functional.max_pool2d: functional.max_pool2d,
}


class _Replacing(TorchFunctionMode):
    """Replaces calls on this thread alone, so that other models keep PyTorch's kernels."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _REPLACEMENTS.get(func, func)(*args, **(kwargs or {}))


class _CallsFunctions(nn.Module):
    """For modules that call operators as functions, where there is no layer to swap."""

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        with _Replacing():
            return super().forward(*args, **kwargs)


class _SuppressesBoxes(nn.Module):
    """For one-stage detectors, which call `batched_nms` themselves."""

    def postprocess_detections(self, *args: Any, **kwargs: Any) -> Any:
        with _Replacing():
            return super().postprocess_detections(*args, **kwargs)


class FeaturePyramidNetwork(_CallsFunctions, vision.FeaturePyramidNetwork): ...


class RegionProposalNetwork(_CallsFunctions, rpn.RegionProposalNetwork): ...


class RoIHeads(_CallsFunctions, roi_heads.RoIHeads): ...


class FCOS(_SuppressesBoxes, detection.FCOS): ...


class RetinaNet(_SuppressesBoxes, detection.RetinaNet): ...


class SSD(_SuppressesBoxes, detection.ssd.SSD): ...


LAYERS = [
    ops.DeformConv2d,
    ops.FrozenBatchNorm2d,
    ops.MultiScaleRoIAlign,
    ops.PSRoIAlign,
    ops.PSRoIPool,
    ops.RoIAlign,
    ops.RoIPool,
    FeaturePyramidNetwork,
    RegionProposalNetwork,
    RoIHeads,
    FCOS,
    RetinaNet,
    SSD,
]

# These give scores or boxes, so no result shows the memory format that they compute in.
_CLASSIFIERS = (
    models.AlexNet,
    models.DenseNet,
    models.MNASNet,
    models.MobileNetV2,
    models.MobileNetV3,
    models.EfficientNet,
    models.ConvNeXt,
    models.RegNet,
    models.ResNet,
    models.VGG,
)
_DETECTORS = (detection.FasterRCNN, detection.FCOS, detection.RetinaNet, detection.ssd.SSD)
_KNOWN_PACKAGES = ("torch.nn.modules.", "torchvision.", "gradine.torch.")


def _as_channels_last(images: Any) -> Any:
    fits = isinstance(images, Tensor) and images.dim() == 4 and images.is_cpu
    return images.contiguous(memory_format=torch.channels_last) if fits else images


def _before_classifier(model: nn.Module, args: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple(map(_as_channels_last, args))


def _after_transform(transform: nn.Module, args: Any, result: Any) -> None:
    batch, _ = result
    batch.tensors = _as_channels_last(batch.tensors)


def compute_channels_last(model: nn.Module) -> bool:
    """Has a model convert its images once, in place of every convolution, and says if it does.

    Code from elsewhere may rely on contiguous activations, so a model with any is left alone.
    """
    if not isinstance(model, _CLASSIFIERS + _DETECTORS):
        return False
    if not all(type(module).__module__.startswith(_KNOWN_PACKAGES) for module in model.modules()):
        return False
    if isinstance(model, _DETECTORS):
        if _after_transform not in model.transform._forward_hooks.values():
            model.transform.register_forward_hook(_after_transform)
    elif _before_classifier not in model._forward_pre_hooks.values():
        model.register_forward_pre_hook(_before_classifier)
    return True

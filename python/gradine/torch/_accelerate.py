"""Moves an existing model onto our kernels."""

import sys
from collections import Counter
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import torch
from torch.nn import Module

from gradine.torch import _forwards, nn
from gradine.torch._resize import MODES

_CONVOLUTIONS = (_forwards.Conv, _forwards.ConvTranspose)


@dataclass
class Report:
    """What ``accelerate`` did. Keys are the names of ``named_modules()``; printing sums it up."""

    swapped: dict[str, str] = field(default_factory=dict)
    """The modules that run on our kernels, and the class of each."""
    left: dict[str, str] = field(default_factory=dict)
    """The layers that stay as they are, each with its class and the reason."""
    channels_last: list[str] = field(default_factory=list)
    """The models that now compute channels-last on the CPU."""

    def __str__(self) -> str:
        lines = []
        for verb, layers in ("swapped", self.swapped), ("left", self.left):
            counts = Counter(layers.values()).most_common()
            lines += [f"{verb:7} {count:4} {kind}" for kind, count in counts]
        lines += [f"{name or 'the model'} computes channels-last" for name in self.channels_last]
        return "\n".join(lines)


def _vision() -> Any:
    """None unless torchvision is in use: it is optional, and slow to import."""
    if "torchvision" not in sys.modules:
        return None
    from gradine.torch import _vision_models

    return _vision_models


def _replacements() -> dict[type, type]:
    """From their classes, and from our own, to ours. Theirs is the last base of each."""
    layers = [getattr(nn, name) for name in nn.__all__] + (_vision().LAYERS if _vision() else [])
    return {source: layer for layer in layers for source in (layer.__bases__[-1], layer)}


def _obstacle(module: Module, leaves_cuda: bool) -> str | None:
    """Why a module of a class that we have must stay as it is."""
    if "forward" in vars(module):
        return "its forward was replaced"
    if isinstance(module, torch.nn.Upsample) and module.mode not in MODES:
        return f"mode {module.mode!r} is not supported"
    for tensor in chain(module.parameters(recurse=False), module.buffers(recurse=False)):
        if tensor.is_complex() or tensor.device.type not in ("cpu", "cuda", "meta"):
            return f"{tensor.dtype} on {tensor.device.type} is not supported"
        if leaves_cuda and tensor.is_cuda:
            return "dense convolution on CUDA"
    return None


def _swap(module: Module, layer: type, cuda_convolutions: bool) -> str | None:
    """Gives `module` the class `layer`, or says why not."""
    is_convolution = issubclass(layer, _CONVOLUTIONS)
    leaves_cuda = is_convolution and module.groups == 1 and not cuda_convolutions
    if type(module) is not layer:
        if obstacle := _obstacle(module, leaves_cuda):
            return obstacle
        module.__class__ = layer
        if leaves_cuda:
            vars(module)["_leaves_cuda"] = True
    elif cuda_convolutions:
        vars(module).pop("_leaves_cuda", None)
    return None


def accelerate(
    model: Module, *, cuda_convolutions: bool = False, channels_last: bool = True
) -> Report:
    """Swaps the layers of ``model`` for ours, in place, and reports what it swapped and left.

    Each module changes only its class, to a subclass. So parameters, ``state_dict`` keys, hooks and
    optimisers stay valid, and the model still pickles. Subclasses of a layer are left alone.

    Args:
        model: Any module. It may be a single layer.
        cuda_convolutions: Also take over dense convolutions on CUDA, where both PyTorch and we
            call cuDNN.
        channels_last: On the CPU, let torchvision's own classifiers and detectors keep their
            activations channels-last. Their inputs, results and parameters keep their formats.
    """
    if not isinstance(model, Module):
        raise TypeError(f"accelerate: model is a {type(model).__name__}, expected a module")
    replacements = _replacements()
    report = Report()
    for name, module in model.named_modules():
        if layer := replacements.get(type(module)):
            obstacle = _swap(module, layer, cuda_convolutions)
        elif isinstance(module, tuple(replacements)):
            obstacle = "a subclass may compute something else"
        elif next(module.children(), None) is None:
            obstacle = "no such layer in Gradine"
        else:
            continue
        if obstacle:
            report.left[name] = f"{type(module).__name__}: {obstacle}"
        else:
            report.swapped[name] = type(module).__name__
    if channels_last and (vision := _vision()):
        modules = model.named_modules()
        report.channels_last = [name for name, m in modules if vision.compute_channels_last(m)]
    return report

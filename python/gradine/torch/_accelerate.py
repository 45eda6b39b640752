"""Runs an existing model on our kernels, and undoes that."""

import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from itertools import chain
from typing import Any, TypeAlias

import torch
from torch.nn import Module

from gradine._types import Precision
from gradine.torch import _module_call, nn
from gradine.torch._errors import InvalidArgument, WrongType
from gradine.torch._precision import checked_precision
from gradine.torch._redirection import Settings
from gradine.torch._replacements import replacement_for
from gradine.torch._report import Report
from gradine.torch._resize import MODES

Excluded: TypeAlias = str | Module | type | Callable[..., Any]

_INSTANCE_NORMS = torch.nn.InstanceNorm1d, torch.nn.InstanceNorm2d, torch.nn.InstanceNorm3d
_VISION_LAYERS = (
    *("DeformConv2d", "FrozenBatchNorm2d", "MultiScaleRoIAlign"),
    *("PSRoIAlign", "PSRoIPool", "RoIAlign", "RoIPool"),
)


def _known_layers() -> tuple[type, ...]:
    """The classes whose forward pass calls a function that is redirected."""
    layers = [
        getattr(torch.nn, name) for name in vars(nn) if name[0].isupper() and name in nn.__all__
    ]
    layers += [*_INSTANCE_NORMS, torch.nn.RMSNorm]
    if vision := sys.modules.get("torchvision.ops"):  # It is optional, and slow to import.
        layers += [getattr(vision, name) for name in _VISION_LAYERS]
    return tuple(layers)


def _obstacle(module: Module, cuda_convolutions: bool) -> str | None:
    """Why the calls of a known layer will go to PyTorch, as far as that shows before it runs."""
    if isinstance(module, torch.nn.Upsample) and module.mode not in MODES:
        return f"mode {module.mode!r} is not supported"
    is_dense = isinstance(module, torch.nn.modules.conv._ConvNd) and module.groups == 1
    for tensor in chain(module.parameters(recurse=False), module.buffers(recurse=False)):
        if tensor.is_complex() or tensor.device.type not in ("cpu", "cuda", "meta"):
            return f"{tensor.dtype} on {tensor.device.type} is not supported"
        if tensor.is_cuda and is_dense and not cuda_convolutions:
            return "dense convolution on CUDA"
    return None


def _is_compiled(module: Module) -> bool:
    wrapper = getattr(sys.modules.get("torch._dynamo"), "OptimizedModule", torch.jit.ScriptModule)
    return isinstance(module, (torch.jit.ScriptModule, wrapper)) or bool(module._compiled_call_impl)


def _select(model: Module, exclude: Iterable[Excluded]) -> tuple[list[Module], frozenset[str]]:
    """The modules, and the names of the functions, that `exclude` stands for."""
    if isinstance(exclude, (str, Module)) or not isinstance(exclude, Iterable):
        raise WrongType(f"accelerate: exclude is a {type(exclude).__name__}, expected a list")
    by_name = dict(model.named_modules(remove_duplicate=False))
    modules, functions = [], set()
    for item in exclude:
        if isinstance(item, str) and item in by_name:
            modules.append(by_name[item])
        elif isinstance(item, Module) and any(item is each for each in by_name.values()):
            modules.append(item)
        elif isinstance(item, type) and issubclass(item, Module):
            modules += [each for each in by_name.values() if isinstance(each, item)]
        elif callable(item) and (replacement := replacement_for(item)):
            functions.add(replacement.name)
        else:
            raise InvalidArgument(
                f"accelerate: exclude has {item!r}, expected a module of the model, its name or "
                "its class, or a function of torch.nn.functional that Gradine has"
            )
    return modules, frozenset(functions)


def _check_model(function: str, model: Module) -> None:
    if not isinstance(model, Module):
        raise WrongType(f"{function}: model is a {type(model).__name__}, expected a module")


def accelerate(
    model: Module,
    *,
    precision: Precision | None = None,
    exclude: Iterable[Excluded] = (),
    cuda_convolutions: bool = False,
    channels_last: bool = True,
) -> Report:
    """Has ``model`` run on our kernels, in place, and returns a report that its runs add to.

    While one of its modules is being called, PyTorch's functions are redirected on that thread.
    Classes, parameters, hooks and optimisers stay as they are. A second call replaces the first.

    Args:
        model: Any module. It may be a single layer.
        precision: As in ``gradine.scope``, which decides if this is None. "f16" and "bf16" run the
            model under autocast, and widen its results again.
        exclude: What stays PyTorch's: modules with all that they hold, given as themselves, by
            name or by class, and functions of ``torch.nn.functional``.
        cuda_convolutions: Also take over dense convolutions on CUDA, where both PyTorch and we
            call cuDNN.
        channels_last: On the CPU, keep activations channels-last between the layers. Inputs,
            results, parameters and what hooks see keep their formats.
    """
    _check_model("accelerate", model)
    precision = checked_precision(precision)
    excluded, functions = _select(model, exclude)
    reasons = {id(m): "excluded" for m in chain.from_iterable(map(Module.modules, excluded))}
    for compiled in filter(_is_compiled, model.modules()):
        reasons |= {id(module): "compiled" for module in compiled.modules()}

    report = Report(channels_last=[""] if channels_last and id(model) not in reasons else [])
    ours = Settings(report, precision, functions, cuda_convolutions, channels_last)
    theirs = replace(ours, is_excluded=True)
    known = _known_layers()
    for name, module in model.named_modules():
        reason = reasons.get(id(module))
        _module_call.install(module, theirs if reason else ours)
        if isinstance(module, known):
            reason = reason or _obstacle(module, cuda_convolutions)
        elif next(module.children(), None) is None:
            reason = reason or "no such layer in Gradine"
        else:
            continue
        if reason:
            report.left[name] = f"{type(module).__name__}: {reason}"
        else:
            report.swapped[name] = type(module).__name__
    return report


def restore(model: Module) -> None:
    """Undoes ``accelerate`` for ``model`` and all that it holds, and leaves no trace."""
    _check_model("restore", model)
    for module in model.modules():
        _module_call.uninstall(module)

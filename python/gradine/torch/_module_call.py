"""Turns redirection on for as long as a module of an accelerated model is being called.

`Module.__call__` looks `_call_impl` up on the instance, so an attribute of that name wraps the
call and leaves the class, `forward` and the hooks alone. Hooks would not serve: TorchScript
compiles them, and after a KeyboardInterrupt the second of a pair never runs.
"""

import sys
import weakref
from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.nn import Module
from torch.nn.modules import module as registry

from gradine.torch import _formats
from gradine.torch._precision import at_precision
from gradine.torch._redirection import Redirection, Settings, innermost, transform_at_work
from gradine.torch._replacements import forward_for


def _is_hooked(module: Module) -> bool:
    return bool(
        module._forward_hooks
        or module._forward_pre_hooks
        or module._backward_hooks
        or module._backward_pre_hooks
        or registry._global_forward_hooks
        or registry._global_forward_pre_hooks
        or registry._global_backward_hooks
        or registry._global_backward_pre_hooks
    )


def _has_fused_inference(module: Module) -> bool:
    """Whether PyTorch may take a path of its own, whose results differ at padded tokens."""
    is_encoder = isinstance(module, (torch.nn.TransformerEncoder, torch.nn.TransformerEncoderLayer))
    return is_encoder and not module.training and not torch.is_grad_enabled()


def _map_tensors(function: Callable[[Tensor], Tensor], value: Any, depth: int = 4) -> Any:
    """Containers that can change are changed in place, since their owner may hold on to them."""
    if isinstance(value, Tensor):
        return function(value)
    if depth == 0 or isinstance(value, (Module, type)) or callable(value):
        return value
    if isinstance(value, tuple):
        items = [_map_tensors(function, item, depth - 1) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return getattr(value, "_make", type(value))(items)
    slots: Any = value if isinstance(value, (list, dict)) else getattr(value, "__dict__", {})
    for key, old in list(enumerate(slots) if isinstance(slots, list) else slots.items()):
        if (new := _map_tensors(function, old, depth - 1)) is not old:
            slots[key] = new
    return value


def _run(module: Module, args: Any, kwargs: Any, redirection: Redirection | None) -> Any:
    """Calls a module, or if nothing observes the difference, our version of its `forward`."""
    layer: Any = type(module)
    forward = redirection and forward_for(layer)
    if redirection and forward and "forward" not in vars(module) and not _is_hooked(module):
        return redirection.call_layer(forward, module, args, kwargs)
    return layer._call_impl(module, *args, **kwargs)


class ModuleCall:
    """Stands in for one module's `_call_impl`."""

    def __init__(self, module: Module | None, settings: Settings) -> None:
        # A strong reference would leave the model's memory to the cycle collector.
        self.module: Callable[[], Any] = type(None) if module is None else weakref.ref(module)
        self.settings = settings

    def __reduce__(self) -> tuple[Any, ...]:
        # A graph module pickles its attributes before it exists, so they cannot refer to it.
        module = self.module()
        is_graph = isinstance(module, torch.fx.GraphModule)
        return ModuleCall, (None if is_graph else module, self.settings)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        module = self.module()
        if torch.compiler.is_dynamo_compiling():
            return type(module)._call_impl(module, *args, **kwargs)
        # A shallow copy, such as a replica of DataParallel's, shares this object with its original.
        caller = sys._getframe(1).f_locals.get("self")
        if caller is not module and getattr(caller, "_call_impl", None) is self:
            module = caller
        outer = innermost()
        is_hooked = _is_hooked(module)
        is_edge = is_hooked or _has_fused_inference(module)
        if outer and not is_edge and outer.extends_to(self.settings):
            return _run(module, args, kwargs, outer)
        with outer.suspended() if outer else nullcontext():
            return self._enter(module, args, kwargs, outer, is_hooked)

    def _enter(
        self, module: Module, args: Any, kwargs: Any, outer: Redirection | None, is_hooked: bool
    ) -> Any:
        """A call at the edge of what is redirected, where tensors have PyTorch's formats."""
        settings = self.settings
        if transform := transform_at_work():
            settings.report.passed[f"whole modules: {transform}"] += 1
            return _run(module, args, kwargs, None)
        copies = outer.copies if outer else _formats.Copies()

        def at_edge(x: Tensor) -> Tensor:
            _formats.convert_in_place([x])
            x = copies.as_in_pytorch(x)
            if settings.channels_last:
                _formats.keep_gradient_contiguous(x)
            return x

        args, kwargs = _map_tensors(at_edge, (args, kwargs))
        if settings.is_excluded or _has_fused_inference(module):
            result = _run(module, args, kwargs, None)
            for x in args:
                copies.synchronize(x)
            return result

        is_inner = outer is not None and outer.settings is settings
        with at_precision(None if is_inner else settings.precision) as narrow:
            with Redirection(settings, copies, is_hooked) as redirection:
                result = _run(module, args, kwargs, redirection)
        result = _map_tensors(at_edge, result)
        if outer is None:
            # What a model notes down in an attribute, or in a container that it was given.
            _map_tensors(at_edge, (args, kwargs))
            attributes = (vars(each).values() for each in module.modules())
            _formats.convert_in_place([x for xs in attributes for x in xs if type(x) is Tensor])
        if narrow and not any(p.dtype == narrow for p in module.parameters()):
            result = _map_tensors(lambda y: y.float() if y.dtype == narrow else y, result)
        return result


def install(module: Module, settings: Settings) -> None:
    vars(module)["_call_impl"] = ModuleCall(module, settings)


def uninstall(module: Module) -> None:
    if isinstance(vars(module).get("_call_impl"), ModuleCall):
        del vars(module)["_call_impl"]

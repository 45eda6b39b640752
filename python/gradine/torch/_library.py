"""Registers operators as ``torch.ops.gradine``, with fake tensors, autograd and autocast."""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradine.torch._launch import Body, Tensors, launch

# What to save, and the function from (dy, *saved) to the gradients of the leading arguments.
Pullback = tuple[Tensors, Callable[..., Tensors]]
# Takes (which arguments need gradients, the result, *the arguments).
Gradient = Callable[..., Pullback]
# Takes the first argument, and gives the type for the floating tensors, or None to leave them.
Autocast = Callable[[Tensor], torch.dtype | None]

_library = torch.library.Library("gradine", "DEF")
# A result's memory format follows its operands', so the compiler must keep theirs.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order)
_DEVICES = ("CPU", "CUDA")
# With these, nothing lies between autograd and the kernel, and a second dispatch can be saved.
_PLAIN_KEYS = {
    torch.DispatchKeySet(getattr(torch.DispatchKey, device))
    .add(getattr(torch.DispatchKey, "Autograd" + device))
    .raw_repr()
    for device in _DEVICES
}


def define(
    schema: str, gradient: Gradient | None = None, autocast: Autocast | None = None
) -> Callable[[Body], Any]:
    """Turns a body into the operator of this schema, whose first argument is a tensor.

    Only the first result is differentiable. Without a `gradient`, none is.
    """

    def register(body: Body) -> Any:
        name = schema.partition("(")[0]
        _library.define(schema, tags=_TAGS)
        op = getattr(torch.ops.gradine, name).default
        torch.library.register_fake(op, partial(body, lambda *_, **__: None), lib=_library)
        autograd = _autograd_kernel(name, op, body, gradient)
        _library.impl(name, autograd, "Autograd", with_keyset=True)
        for device in _DEVICES:
            _library.impl(name, partial(launch, body), device)
            if autocast:
                _library.impl(name, partial(_autocast_kernel, op, autocast), "Autocast" + device)
        return op

    return register


def _autocast_kernel(op: Any, autocast: Autocast, *args: Any) -> Any:
    dtype = autocast(args[0])

    def cast(arg: Any) -> Any:
        floating = isinstance(arg, Tensor) and arg.is_floating_point()
        return arg.to(dtype) if dtype and floating and arg.dtype != torch.float64 else arg

    with torch.autocast(args[0].device.type, enabled=False):
        return op(*map(cast, args))


def _autograd_kernel(
    name: str, op: Any, body: Body, gradient: Gradient | None
) -> Callable[..., Any]:
    """Unlike `torch.library.register_autograd`, never drops a forward-mode tangent in silence."""

    def refuse(what: str, *_: object) -> Any:
        raise NotImplementedError(f"gradine::{name} does not support {what}")

    def compute(keys: Any, *args: Any) -> Any:
        if keys.raw_repr() in _PLAIN_KEYS:
            return launch(body, *args)
        with torch._C._AutoDispatchBelowAutograd():
            return op.redispatch(keys & torch._C._after_autograd_keyset, *args)

    def forward(ctx: Any, keys: Any, *args: Any) -> Any:
        result = compute(keys, *args)
        ctx.set_materialize_grads(False)
        if gradient:
            saved, ctx.pullback = gradient(ctx.needs_input_grad[1:], result, *args)
            ctx.save_for_backward(*saved)
            if isinstance(result, tuple):
                ctx.mark_non_differentiable(*[t for t in result[1:] if t is not None])
        return result

    def backward(ctx: Any, dy: Tensor | None, *_: Tensor | None) -> tuple[Tensor | None, ...]:
        if not gradient:
            refuse("double backward: it has no gradient of its own")
        gradients = () if dy is None else ctx.pullback(dy, *ctx.saved_tensors)
        return None, *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients) - 1)

    methods = {"forward": forward, "backward": backward}
    methods["jvp"] = partial(refuse, "forward-mode differentiation")
    # The class's name is that of the `grad_fn`.
    node: Any = type(
        "Gradine" + name.title().replace("_", ""),
        (torch.autograd.Function,),
        {key: staticmethod(method) for key, method in methods.items()},
    )

    def kernel(keys: Any, *args: Any) -> Any:
        recorded = torch.is_grad_enabled() and torch._C._any_requires_grad(*args)
        if not recorded and forward_ad._current_level < 0:
            return compute(keys, *args)
        if torch._C._are_functorch_transforms_active():
            refuse("differentiation by torch.func; use torch.autograd")
        return node.apply(keys, *args)

    return kernel

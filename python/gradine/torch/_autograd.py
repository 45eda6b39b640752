"""Puts operators into autograd's graph, and refuses the kinds of differentiation that we lack.

`torch.library.register_autograd` is slower, and drops forward-mode tangents in silence.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradine.torch._launch import Tensors

# What to save, and the function from (dy, *saved) to the gradients of the leading tensors.
Pullback = tuple[Tensors, Callable[..., Tensors]]
# Takes (which tensors need gradients, the results, *the arguments). Only the first result has one.
Gradient = Callable[..., Pullback]
# From the arguments to the results.
Compute = Callable[[Sequence[Any]], Any]
# That, the arguments, and a list for the results that have no gradient and go around the graph.
_Call: TypeAlias = tuple[Compute, Sequence[Any], list[Tensor | None]]


def _refuse(name: str, what: str, *_: object) -> Any:
    raise NotImplementedError(f"gradine::{name} does not support {what}")


def _forward(gradient: Gradient, ctx: Any, call: _Call, *_: Tensor | None) -> Tensor:
    compute, args, by_products = call
    y = results = compute(args)
    saved, ctx.pullback = gradient(ctx.needs_input_grad[1:], results, *args)
    ctx.save_for_backward(*saved)
    if type(results) is tuple:
        y, *by_products[:] = results
    return y


def _backward(ctx: Any, dy: Tensor) -> Tensors:
    gradients = ctx.pullback(dy, *ctx.saved_tensors)
    return None, *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients) - 1)


def with_autograd(
    name: str, tensor_count: int, gradient: Gradient | None
) -> Callable[[Compute, Sequence[Any]], Any]:
    """A function that computes a call, and records it if a gradient may be asked for."""
    methods: dict[str, Callable[..., Any]] = {
        "forward": lambda ctx, call, *_: call[0](call[1]),
        "backward": partial(_refuse, name, "double backward: it has no gradient of its own"),
        "jvp": partial(_refuse, name, "forward-mode differentiation"),
    }
    if gradient:
        methods.update(forward=partial(_forward, gradient), backward=_backward)
    # Users see the class's name in `grad_fn`.
    node: Any = type(
        "Gradine" + name.title().replace("_", ""),
        (torch.autograd.Function,),
        {key: staticmethod(method) for key, method in methods.items()},
    )

    def differentiably(compute: Compute, args: Sequence[Any]) -> Any:
        tensors = args[:tensor_count]
        recorded = torch.is_grad_enabled() and torch._C._any_requires_grad(*tensors)
        if not recorded and forward_ad._current_level < 0:
            return compute(args)
        if torch._C._are_functorch_transforms_active():
            _refuse(name, "differentiation by torch.func; use torch.autograd")
        by_products: list[Tensor | None] = []
        result = node.apply((compute, args, by_products), *tensors)
        return (result, *by_products) if by_products else result

    return differentiably

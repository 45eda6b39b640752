"""Puts operators into autograd's graph, and refuses the kinds of differentiation that we lack.

`torch.library.register_autograd` is slower, and drops forward-mode tangents in silence.
"""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import torch
from torch import Tensor
from torch.autograd import forward_ad

from gradine import _scope
from gradine.torch._higher_order import pull_back, require_data
from gradine.torch._launch import Body, Tensors, recipe_for

# What to save, and the function from (dy, *saved) to the gradients of the leading tensors.
Pullback = tuple[Tensors, Callable[..., Tensors]]
# Takes (which tensors need gradients, the results, *the arguments). Only the first result has one.
Gradient = Callable[..., Pullback]
# From the arguments to the results.
Compute = Callable[[Sequence[Any]], Any]
# That, the arguments, and a list for the results that have no gradient and go around the graph.
_Call: TypeAlias = tuple[Compute, Sequence[Any], list[Tensor | None]]


def untraced(kernel: Callable[..., Any]) -> Callable[..., Any]:
    """Keeps the compiler out of a kernel's Python, without the seconds that importing it takes."""
    hidden = torch._disable_dynamo(kernel)
    return lambda *args: (hidden if "torch._dynamo" in sys.modules else kernel)(*args)


def _refuse(name: str, what: str, *_: object) -> Any:
    raise NotImplementedError(f"gradine::{name} does not support {what}")


def _forward(gradient: Gradient, ctx: Any, call: _Call, *_: Tensor | None) -> Tensor:
    compute, args, by_products = call
    y = results = compute(args)
    saved, ctx.pullback = gradient(ctx.needs_input_grad[1:], results, *args)
    ctx.save_for_backward(*saved)
    ctx.scope = _scope.innermost.get()
    if type(results) is tuple:
        y, *by_products[:] = results
    return y


def _backward(ctx: Any, dy: Tensor) -> Tensors:
    saved = ctx.saved_tensors
    if ctx.scope is _scope.innermost.get():
        gradients = ctx.pullback(dy, *saved)
    else:
        with _scope.entered(ctx.scope):
            gradients = ctx.pullback(dy, *saved)
    return None, *gradients, *[None] * (len(ctx.needs_input_grad) - len(gradients) - 1)


def _plain_forward(ctx: Any, call: _Call, *tensors: Tensor | None) -> Any:
    """For an operator that was given no gradient, as the backward operators are."""
    compute, args, _ = call
    ctx.options, ctx.scope = args[len(tensors) :], _scope.innermost.get()
    ctx.save_for_backward(*tensors)
    ctx.set_materialize_grads(False)
    return compute(args)


def _derived_backward(body: Body, ctx: Any, *dys: Tensor | None) -> Tensors:
    """The library differentiates the kernel calls of `body`, or says which one it cannot."""
    xs = ctx.saved_tensors
    require_data(xs)
    with _scope.entered(ctx.scope):
        recipe = recipe_for(body, len(xs), (*xs, *ctx.options))
        return None, *pull_back(recipe, ctx.needs_input_grad[1:], xs, dys)


def with_autograd(
    name: str, body: Body, tensor_count: int, gradient: Gradient | None
) -> Callable[[Compute, Sequence[Any]], Any]:
    """A function that computes a call, and records it if a gradient may be asked for."""
    methods: dict[str, Callable[..., Any]] = {
        "forward": _plain_forward,
        "backward": untraced(partial(_derived_backward, body)),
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

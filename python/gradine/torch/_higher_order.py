"""Gives the backward operators gradients of their own, of any order.

The kernel calls that an operator makes are turned into expressions, which the library
differentiates and compiles into a program.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake

from gradine import _core, _scope
from gradine.torch._launch import Recipe, Tensors, slot_for
from gradine.torch._program import TensorProgram, Vars


class Pullback(NamedTuple):
    """From the inputs of a function and its results' gradients, to the gradients of the inputs."""

    function: "Recipe | Pullback"
    #: Which inputs get one.
    needs: tuple[bool, ...]

    def expression(self, arguments: Vars) -> Vars:
        xs, dys = arguments[: len(self.needs)], arguments[len(self.needs) :]
        pairs = zip(self.function.expression(xs), dys, strict=True)
        seeds = [(y, dy) for y, dy in pairs if y is not None and dy is not None]
        # One root, whose gradient is that of each result.
        ys, given = zip(*seeds, strict=True)
        root = _core.with_gradient(ys[0], ys, lambda *_: given)
        wanted = [x for x, needed in zip(xs, self.needs, strict=True) if needed and x is not None]
        gradients = iter(_core.grad(root, wanted, given[0]))
        return [next(gradients) if needed else None for needed in self.needs]


class GradineHigherOrder(torch.autograd.Function):
    """Computes a pullback, whose own gradient is the next one."""

    @staticmethod
    def forward(ctx: Any, pullback: Pullback, *tensors: Any) -> Tensors:
        ctx.pullback, ctx.scope = pullback, _scope.innermost.get()
        ctx.save_for_backward(*tensors)
        ctx.set_materialize_grads(False)
        # A program serves one thread at a time, so it is taken out of its slot while it runs.
        slot = slot_for(pullback, tensors, ())
        with torch.cuda.device_of(tensors[0]):
            try:
                compiled = slot.pop()
            except IndexError:
                compiled = TensorProgram(pullback.expression, tensors)
            pairs = zip(tensors, pullback.needs, strict=False)
            results = tuple(torch.empty_like(x) if needed else None for x, needed in pairs)
            compiled.run(tensors, [y for y in results if y is not None])
        slot.append(compiled)
        return results

    @staticmethod
    def backward(ctx: Any, *dys: Tensor | None) -> Tensors:
        with _scope.entered(ctx.scope):
            return None, *pull_back(ctx.pullback, ctx.needs_input_grad[1:], ctx.saved_tensors, dys)


def require_data(tensors: Tensors) -> None:
    """A program is no operator of PyTorch's, so a tracer would take its results for constants."""
    is_traced = torch._C._get_dispatch_mode(torch._C._TorchDispatchModeKey.PROXY) is not None
    has_no_data = any(
        x is not None and (is_fake(x) or not torch._C._has_storage(x)) for x in tensors
    )
    if is_traced or has_no_data:
        raise NotImplementedError("gradine does not support tracing or batching a double backward")


def pull_back(function: Recipe | Pullback, needs: Sequence[bool], xs: Tensors, dys: Tensors) -> Any:
    """The gradients of the `xs` that need one, from those of the results of `function`."""
    if all(dy is None for dy in dys):
        return [None] * len(xs)
    require_data((*xs, *dys))
    return GradineHigherOrder.apply(Pullback(function, tuple(needs)), *xs, *dys)

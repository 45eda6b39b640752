"""Operators and gradients of your own."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from . import _core, _guard, _scope, _tensor
from ._types import DType, Shape, dtype_name, extents
from ._var import Operand, Var, build, to_var

__all__ = ["CustomOperator", "with_gradient"]

#: From the lists (xs, ys, dys), to a gradient or None for each of xs.
Gradient: TypeAlias = Callable[[list[Var], list[Var], list[Any]], Sequence[Operand | None] | Var]


@dataclasses.dataclass(frozen=True)
class CustomOperator:
    """An operator that your code computes, in expressions, programs and training steps alike.

    `forward(*xs)` takes NumPy arrays, with float32 in place of the 16-bit types, and returns an
    array, or a tuple of them. They must depend on the inputs alone, since results are cached.

    `gradient(xs, ys, dys)` takes lists of expressions: the inputs, the outputs and the outputs'
    gradients. It returns the gradient of each input, or None for zeros.

    `infer(*xs)` takes a pair (shape, dtype) for each input, and returns a list of such pairs, one
    for each output. Without it there is one output, like the first input.
    """

    name: str
    forward: Callable[..., Any]
    gradient: Gradient | None = None
    infer: Callable[..., Sequence[tuple[Shape, DType]]] | None = None

    def __call__(self, *xs: Operand) -> Any:
        """The expression of the one output, or a list of them if there are several."""
        name = f"custom:{self.name}"
        operands = [to_var(x, f"{name}: input {i}") for i, x in enumerate(xs)]
        forward = functools.partial(_forward, name, self.forward)
        gradient = self.gradient and _for_core(name, self.gradient, operands)
        infer = self.infer and functools.partial(_infer, name, self.infer)
        ys = build(
            lambda *xs: _core.apply_custom(self.name, xs, forward, gradient, infer), *operands
        )
        return ys[0] if len(ys) == 1 else ys


def with_gradient(y: Operand, xs: Sequence[Var], gradient: Gradient) -> Var:
    """The value of `y`, whose gradient goes to `xs` as `gradient` says, and not into `y`.

    `gradient` is as in `CustomOperator`. A straight-through estimator is
    `with_gradient(round(x), [x], lambda xs, ys, dys: dys)`.
    """
    if not isinstance(xs, Sequence):
        raise TypeError(f"with_gradient: xs is {type(xs).__name__}, expected a list of expressions")
    operands = [to_var(x, "with_gradient: an operand") for x in (y, *xs)]
    bound = _for_core("with_gradient", gradient, operands)
    return build(lambda y, *xs: _core.with_gradient(y, xs, bound), *operands)[0]


def _listed(results: Any) -> list[Any]:
    return list(results) if isinstance(results, tuple | list) else [results]


def _category(dtype: str) -> int:
    """Booleans, integers and floats. Each can hold the values of those before it."""
    return 2 if dtype in _tensor.FLOATS else int(dtype != "bool")


def _forward(
    name: str, forward: Callable[..., Any], xs: list[_core.Tensor], specs: list[_core.Spec]
) -> list[_core.Tensor]:
    results = _listed(forward(*map(_tensor.to_result, xs)))
    if len(results) != len(specs):
        raise ValueError(f"{name}: forward gave {len(results)} arrays, expected {len(specs)}")
    ys = []
    for i, (result, spec) in enumerate(zip(results, specs, strict=True)):
        ys.append(y := _tensor.from_values(result, f"{name}: output {i}", spec.dtype))
        if _category(y.dtype) > _category(spec.dtype):
            raise TypeError(f"{name}: output {i} is {y.dtype}, expected {spec.dtype}; give `infer`")
        if y.shape != spec.shape:
            raise ValueError(f"{name}: output {i} has shape {y.shape}, expected {spec.shape}")
    return ys


def _infer(name: str, infer: Callable[..., Any], xs: list[_core.Spec]) -> list[_core.Spec]:
    ys = infer(*[(x.shape, x.dtype) for x in xs])
    if not isinstance(ys, list) or not all(isinstance(y, tuple) and len(y) == 2 for y in ys):
        raise TypeError(f"{name}: infer gave {ys!r}, expected a list of pairs (shape, dtype)")
    return [_core.Spec(extents(shape, f"{name}: a shape"), dtype_name(t)) for shape, t in ys]


def _for_core(name: str, gradient: Gradient, operands: Sequence[Var]) -> Callable[..., Any]:
    """`gradient` as a function of the binding's handles."""
    # The operands themselves must not be kept: the node that holds this function holds them.
    graphs = [x._graph for x in operands[:1]]

    def call(*lists: list[_core.Var | None]) -> list[_core.Var | None]:
        arguments: list[Any] = [[x and Var(x, graphs[0]) for x in each] for each in lists]
        # Outside any scope of Python's, what is built has the operator's settings.
        token = _scope.innermost.set(None)
        try:
            with _guard.lent():
                given = _listed(gradient(*arguments))
                dxs = [None if x is None else to_var(x, f"{name}: a gradient") for x in given]
                with _guard.exclusive([*graphs, *(x._graph for x in dxs if x is not None)]):
                    return [None if x is None else x._handle for x in dxs]
        finally:
            _scope.innermost.reset(token)

    return call

"""Operators that move, cut, join and reduce. Negative axes count from the end."""

from collections.abc import Sequence

from .. import _core
from .._types import DType, Ints, PadMode, Shape, dtype_name, extents
from .._var import Operand, Var, build, constant, expression, to_var

__all__ = [
    "broadcast",
    "cast",
    "concat",
    "flatten",
    "gather",
    "max",
    "mean",
    "pad",
    "permute",
    "reshape",
    "slice",
    "split",
    "sum",
    "to_layout",
]


def to_layout(x: Operand, layout: str) -> Var:
    """The same values, stored in a layout such as "nhwc" or "nChw16c"."""
    return build(lambda x: _core.to_layout(x, layout), to_var(x, "to_layout: x"))[0]


def cast(x: Operand, dtype: DType) -> Var:
    """The same values in another type. Floats round to nearest even, and integers saturate."""
    return build(lambda x: _core.cast(x, dtype_name(dtype)), to_var(x, "cast: x"))[0]


def permute(x: Operand, order: Sequence[int]) -> Var:
    """Axis i of the result is axis `order[i]` of `x`."""
    order = extents(order, "permute: order")
    return build(lambda x: _core.permute(x, order), to_var(x, "permute: x"))[0]


def reshape(x: Operand, shape: Shape) -> Var:
    """The same elements in logical row-major order. One extent may be -1."""
    shape = extents(shape, "reshape: shape")
    return build(lambda x: _core.reshape(x, shape), to_var(x, "reshape: x"))[0]


def flatten(x: Operand, axis: int = 1) -> Var:
    """Merges the axes from `axis` on: [N, C, H, W] becomes [N, C·H·W]."""
    return build(lambda x: _core.flatten(x, axis), to_var(x, "flatten: x"))[0]


def broadcast(x: Operand, shape: Shape) -> Var:
    """Stretches `x` to `shape`, by NumPy's rule."""
    shape = extents(shape, "broadcast: shape")
    return build(lambda x: _core.broadcast(x, shape), to_var(x, "broadcast: x"))[0]


@expression
def slice(
    x: Operand,
    *,
    axes: Ints | None = None,
    begin: Ints | None = None,
    end: Ints | None = None,
    step: Ints = 1,
) -> Var:
    """`x[begin:end:step]` on each of `axes`, by default the first ones."""


def concat(xs: Sequence[Operand], axis: int = 0) -> Var:
    """Joins along `axis`, in a type that holds all."""
    operands = [to_var(x, f"concat: xs[{i}]") for i, x in enumerate(xs)]
    return build(lambda *xs: _core.concat(xs, axis), *operands)[0]


def split(x: Operand, axis: int = 0, *, sizes: Sequence[int] = (), parts: int = 0) -> list[Var]:
    """Cuts `x` into pieces of these `sizes`, or into `parts` of ceil(extent / parts)."""
    return build(lambda x: _core.split(x, axis, sizes, parts), to_var(x, "split: x"))


@expression
def pad(
    x: Operand,
    *,
    axes: Ints | None = None,
    before: Ints = 0,
    after: Ints = 0,
    mode: PadMode = "constant",
    value: float = 0.0,
) -> Var:
    """Adds elements on both sides of `axes`, by default the last ones. A negative count removes."""


def gather(x: Operand, indices: Operand, axis: int = 0) -> Var:
    """As NumPy's `take`: the axes of `indices` take the place of `axis`."""
    if isinstance(indices, int):
        indices = constant(indices, "i64")
    operands = to_var(x, "gather: x"), to_var(indices, "gather: indices")
    return build(lambda x, indices: _core.gather(x, indices, axis), *operands)[0]


@expression
def sum(x: Operand, axes: Ints | None = None, *, keep_dims: bool = False) -> Var:
    """The sum over `axes`. None, or an empty list, means all."""


@expression
def mean(x: Operand, axes: Ints | None = None, *, keep_dims: bool = False) -> Var:
    """The mean over `axes`. None, or an empty list, means all."""


@expression
def max(x: Operand, axes: Ints | None = None, *, keep_dims: bool = False) -> Var:
    """The maximum over `axes`, by default all. Tied elements share the gradient equally."""

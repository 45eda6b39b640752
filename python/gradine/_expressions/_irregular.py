"""The expressions whose form is not an operator's. python/generate.py writes all others."""

from collections.abc import Sequence

from .. import _core
from .._arguments import one_word, spelt
from .._types import DType, Ints, Padding, Shape, dtype_name, extents
from .._var import Operand, Var, build, constant, to_var

__all__ = [
    "broadcast",
    "cast",
    "concat",
    "einsum",
    "flatten",
    "gather",
    "max_pool_with_positions",
    "permute",
    "reshape",
    "split",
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


def concat(xs: Sequence[Operand], axis: int = 0) -> Var:
    """Joins along `axis`, in a type that holds all."""
    operands = [to_var(x, f"concat: xs[{i}]") for i, x in enumerate(xs)]
    return build(lambda *xs: _core.concat(xs, axis), *operands)[0]


def einsum(equation: str, *xs: Operand) -> Var:
    """The sum of products that `equation` spells, such as "bij,bjk->bik", as NumPy's."""
    options = {"equation": one_word(equation)}
    operands = [to_var(x, f"einsum: xs[{i}]") for i, x in enumerate(xs)]
    return build(lambda *xs: _core.apply("einsum", xs, options), *operands)[0]


def split(x: Operand, axis: int = 0, *, sizes: Sequence[int] = (), parts: int = 0) -> list[Var]:
    """Cuts `x` into pieces of these `sizes`, or into `parts` of ceil(extent / parts)."""
    return build(lambda x: _core.split(x, axis, sizes, parts), to_var(x, "split: x"))


def gather(x: Operand, indices: Operand, axis: int = 0) -> Var:
    """As NumPy's `take`: the axes of `indices` take the place of `axis`."""
    if isinstance(indices, int):
        indices = constant(indices, "i64")
    operands = to_var(x, "gather: x"), to_var(indices, "gather: indices")
    return build(lambda x, indices: _core.gather(x, indices, axis), *operands)[0]


def max_pool_with_positions(
    x: Operand,
    kernel: Ints | None = None,
    stride: Ints | None = None,
    padding: Padding = 0,
    *,
    dilation: Ints = 1,
    round_up: bool = False,
    output_size: Ints | None = None,
) -> tuple[Var, Var]:
    """The result of `max_pool`, and the position of each maximum in its flattened plane."""
    window = {"kernel": kernel, "stride": stride, "padding": padding, "dilation": dilation}
    options = spelt({**window, "round_up": round_up, "output_size": output_size})
    y, positions = build(
        lambda x: _core.max_pool_with_positions(x, options), to_var(x, "max_pool: x")
    )
    return y, positions

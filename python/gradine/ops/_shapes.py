"""Operators that move, cut, join and reduce. Negative axes count from the end."""

from collections.abc import Sequence

from .. import _core, _scope, _tensor
from .._types import Array, Ints, PadMode, Result, Shape
from ._call import Call, Out, kernel

__all__ = [
    "broadcast",
    "concat",
    "concat_backward",
    "gather",
    "gather_backward",
    "max",
    "max_backward",
    "mean",
    "mean_backward",
    "pad",
    "pad_backward",
    "permute",
    "reorder",
    "reshape",
    "slice",
    "slice_backward",
    "split",
    "sum",
    "sum_backward",
    "sum_to",
]


@kernel
def reorder(x: Array, y: Out) -> Result:
    """Copies `x` into the layout, the type and the device of `y`, rounding to nearest even."""


@kernel
def permute(x: Array, order: Sequence[int], *, y: Out = None) -> Result:
    """Copies `x` so that axis i of the result is its axis `order[i]`."""


@kernel
def reshape(x: Array, shape: Shape | None = None, *, y: Out = None, keep: int = 0) -> Result:
    """Copies `x`, in logical row-major order, to `shape` or else to the shape of `y`.

    One extent may be -1. The first `keep` axes of `x` go before `shape`.
    """


@kernel
def broadcast(x: Array, y: Out) -> Result:
    """Stretches `x` to the shape of `y`, by NumPy's rule."""


@kernel
def slice(
    x: Array,
    *,
    y: Out = None,
    axes: Ints | None = None,
    begin: Ints | None = None,
    end: Ints | None = None,
    step: Ints = 1,
) -> Result:
    """Copies `x[begin:end:step]` on each of `axes`, by default the first ones."""


@kernel
def slice_backward(
    dy: Array,
    *,
    dx: Out,
    axes: Ints | None = None,
    begin: Ints | None = None,
    end: Ints | None = None,
    step: Ints = 1,
) -> Result:
    """The gradient of `slice`. `dx` needs a shape."""


def _numbered(name: str, arrays: Sequence[Array]) -> dict[str, Array]:
    return {f"{name}[{i}]": array for i, array in enumerate(arrays)}


def concat(xs: Sequence[Array], axis: int = 0, *, y: Out = None) -> Result:
    """Joins arrays along `axis`, in a type that holds them all."""
    return Call("concat", _numbered("xs", xs), {"y": y}, {"axis": axis}).run()[0]


def concat_backward(dy: Array, earlier: Sequence[Array], axis: int = 0, *, dx: Out) -> Result:
    """The gradient of the input that came after `earlier`. `split` gives all at once."""
    inputs = {"dy": dy, **_numbered("earlier", earlier)}
    return Call("concat_backward", inputs, {"dx": dx}, {"axis": axis}).run()[0]


def split(x: Array, axis: int = 0, *, sizes: Sequence[int] = (), parts: int = 0) -> list[Result]:
    """Copies `x` into pieces of these `sizes`, or into `parts` of ceil(extent / parts)."""
    source = _tensor.to_handle(x, "split: x")
    pieces = _core.split_tensor(source, axis, sizes, parts, *_scope.current())
    return [_tensor.to_result(piece) for piece in pieces]


@kernel
def pad(
    x: Array,
    *,
    y: Out = None,
    axes: Ints | None = None,
    before: Ints = 0,
    after: Ints = 0,
    mode: PadMode = "constant",
    value: float = 0.0,
) -> Result:
    """Adds elements on both sides of `axes`, by default the last ones. A negative count removes."""


@kernel
def pad_backward(
    dy: Array,
    *,
    dx: Out,
    axes: Ints | None = None,
    before: Ints = 0,
    after: Ints = 0,
    mode: PadMode = "constant",
    value: float = 0.0,
) -> Result:
    """The gradient of `pad`. `dx` needs a shape."""


@kernel
def gather(x: Array, indices: Array, axis: int = 0, *, y: Out = None) -> Result:
    """As NumPy's `take`: the axes of `indices` take the place of `axis`."""


@kernel
def gather_backward(dy: Array, indices: Array, axis: int = 0, *, dx: Out) -> Result:
    """The gradient of `gather`. `dx` needs a shape."""


@kernel
def sum(x: Array, axes: Ints | None = None, *, y: Out = None, keep_dims: bool = False) -> Result:
    """The sum over `axes`. None, or an empty list, means all."""


@kernel
def sum_backward(
    dy: Array, axes: Ints | None = None, *, dx: Out, keep_dims: bool = False
) -> Result:
    """The gradient of `sum`. `dx` needs a shape."""


@kernel
def mean(x: Array, axes: Ints | None = None, *, y: Out = None, keep_dims: bool = False) -> Result:
    """The mean over `axes`. None, or an empty list, means all."""


@kernel
def mean_backward(
    dy: Array, axes: Ints | None = None, *, dx: Out, keep_dims: bool = False
) -> Result:
    """The gradient of `mean`. `dx` needs a shape."""


@kernel
def max(x: Array, axes: Ints | None = None, *, y: Out = None, keep_dims: bool = False) -> Result:
    """The maximum over `axes`. None, or an empty list, means all. NaN wins."""


@kernel
def max_backward(
    x: Array, dy: Array, axes: Ints | None = None, *, dx: Out = None, keep_dims: bool = False
) -> Result:
    """The gradient of `max`, which tied elements share equally."""


@kernel
def sum_to(x: Array, y: Out) -> Result:
    """Sums `x` down to the shape of `y`: the gradient of a broadcast."""

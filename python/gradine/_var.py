"""Expressions: their leaves, their values and their gradients."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _autograd, _core, _scope, _tensor
from ._arguments import check_present, spelt
from ._guard import Graph, exclusive
from ._types import Array, DType, Layout, Result, Shape, dtype_name, extents

__all__ = ["Var", "constant", "detach", "grad", "input", "parameter"]


class Var(_tensor.Described):
    """An expression: its shape is known at once, and its value is computed when it is read.

    The value stays cached until something that it depends on is written, bound or resized.
    The operators `+ - * / ** @` and `abs` build new expressions, and broadcast as NumPy's do.
    Only the package's functions make one, starting from `input`, `parameter` and `constant`.
    """

    __slots__ = ("_bound", "_graph", "_handle")
    # Makes NumPy leave `array + var` to us.
    __array_ufunc__ = None

    def __init__(self, handle: _core.Var, graph: Graph) -> None:
        self._handle = handle
        self._graph = graph
        self._bound: object = None

    def _spec(self) -> _core.Spec:
        with exclusive([self._graph]):
            return self._handle.spec()

    def read(self, dtype: DType = None) -> NDArray[Any]:
        """A copy of the value as a row-major NumPy array, of `dtype` or its own (f32 for bf16)."""
        with exclusive([self._graph]):
            return _tensor.read(self._handle.storage(), dtype)

    def storage(self) -> Result:
        """The value as it is stored: read-only, not a copy, and overwritten when recomputed."""
        with exclusive([self._graph]):
            return _tensor.to_result(self._handle.storage())

    def write(self, values: Array | ArrayLike) -> None:
        """Copies values of the same shape, in any type and layout, into an input or a parameter."""
        source = _tensor.from_values(values, "write: values", self.dtype)
        with exclusive([self._graph]):
            if source.shape != (shape := self._handle.spec().shape):
                raise ValueError(f"write: the values have shape {source.shape}, expected {shape}")
            written = {"write: the bound array": self._bound}
            _autograd.require_writable(written)
            _tensor.copy_into(source, self._handle.mutable_storage())
            _autograd.mark_written(written)

    def bind(self, array: Array) -> None:
        """Makes an array the storage of an input or a parameter, without a copy.

        An input takes the array's shape, type and strides. Bind again after changing the array.
        """
        storage = _tensor.borrow(array, "bind: array")
        with exclusive([self._graph]):
            self._handle.bind(storage)
            self._bound = _tensor.lender_of(array)

    def resize(self, shape: Shape) -> None:
        """Gives an input another shape, after which it must be written again."""
        with exclusive([self._graph]):
            before = self._handle.spec().shape
            self._handle.resize(extents(shape, "resize: shape"))
            if self._handle.spec().shape != before:
                self._bound = None

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("an expression is read as a copy; storage() gives a view")
        return np.asarray(self.read(), dtype)

    def __float__(self) -> float:
        return float(self.read("f64").item())

    def __neg__(self) -> "Var":
        return apply("neg", {"x": self})[0]

    def __abs__(self) -> "Var":
        return apply("abs", {"x": self})[0]

    def __add__(self, other: "Operand") -> "Var":
        return arithmetic("add", self, other)

    def __radd__(self, other: "Operand") -> "Var":
        return arithmetic("add", other, self)

    def __sub__(self, other: "Operand") -> "Var":
        return arithmetic("sub", self, other)

    def __rsub__(self, other: "Operand") -> "Var":
        return arithmetic("sub", other, self)

    def __mul__(self, other: "Operand") -> "Var":
        return arithmetic("mul", self, other)

    def __rmul__(self, other: "Operand") -> "Var":
        return arithmetic("mul", other, self)

    def __truediv__(self, other: "Operand") -> "Var":
        return arithmetic("div", self, other)

    def __rtruediv__(self, other: "Operand") -> "Var":
        return arithmetic("div", other, self)

    def __pow__(self, other: "Operand") -> "Var":
        return arithmetic("pow", self, other)

    def __rpow__(self, other: "Operand") -> "Var":
        return arithmetic("pow", other, self)

    def __matmul__(self, other: "Operand") -> "Var":
        return arithmetic("matmul", self, other)

    def __rmatmul__(self, other: "Operand") -> "Var":
        return arithmetic("matmul", other, self)


#: An array or a number is copied into a constant.
Operand: TypeAlias = Var | Array | float


def build(function: Callable[..., Any], *operands: Var | None) -> list[Var]:
    """Calls the binding on the operands' handles, in this thread's scope. Returns its results."""
    call = functools.partial(function, *(None if x is None else x._handle for x in operands))
    settings = _scope.innermost.get()
    with exclusive(x._graph for x in operands if x is not None) as graph:
        made = call() if settings is None else _core.within(call, *settings)
    return [Var(handle, graph) for handle in (made if isinstance(made, list) else [made])]


def to_var(operand: Operand, name: str) -> Var:
    if isinstance(operand, Var):
        return operand
    return _leaf(_core.constant, operand, None, name)


def apply(op: str, operands: dict[str, Any], options: dict[str, Any] | None = None) -> list[Var]:
    """The results of an operator. An operand that is None is left out."""
    check_present(op, operands)
    given = {
        name: to_var(x, f"{op}: {name}")
        for name, x in operands.items()
        if x is not None and not _tensor.is_number(x)
    }
    if numbers := {name: x for name, x in operands.items() if _tensor.is_number(x)}:
        dtype = _tensor.number_type([x.dtype for x in given.values()])
        given |= {name: constant(float(x), dtype) for name, x in numbers.items()}
    return build(lambda *xs: _core.apply(op, xs, spelt(options or {})), *map(given.get, operands))


def arithmetic(op: str, a: Operand, b: Operand) -> Var:
    """A binary operator, in which a number never changes the result's type."""
    if op != "matmul" and isinstance(a, Var) and _tensor.is_number(b):
        return build(lambda x: _core.number_right(op, x, float(b)), a)[0]
    if op != "matmul" and _tensor.is_number(a) and isinstance(b, Var):
        return build(lambda x: _core.number_left(op, float(a), x), b)[0]
    return apply(op, {"a": to_var(a, f"{op}: a"), "b": to_var(b, f"{op}: b")})[0]


def _leaf(
    make: Callable[[_core.Tensor], _core.Var], values: object, dtype: DType, name: str
) -> Var:
    wanted = None if dtype is None else dtype_name(dtype)
    source = _tensor.from_values(values, name, wanted)
    source = _tensor.converted(source, wanted or source.dtype, source.device)
    return build(lambda: make(source))[0]


def input(shape: Shape, dtype: DType = "f32", layout: Layout | None = None) -> Var:
    """A leaf that is written or bound before it is read, and may be resized."""
    spec = _core.Spec(extents(shape, "input: shape"), dtype_name(dtype), layout)
    return build(lambda: _core.input(spec))[0]


def constant(value: Array | ArrayLike, dtype: DType = None) -> Var:
    """A leaf that never changes, and keeps a copy of `value`.

    Without `dtype` an array keeps its type, a list of integers is i64, and other numbers are f32.
    """
    return _leaf(_core.constant, value, dtype, "constant: value")


def parameter(initial: Array | ArrayLike, dtype: DType = None) -> Var:
    """A leaf that may be written or bound, but keeps its shape. It starts as `constant` does."""
    return _leaf(_core.parameter, initial, dtype, "parameter: initial")


def detach(x: Operand) -> Var:
    """The same value, through which no gradient flows."""
    return build(_core.detach, to_var(x, "detach: x"))[0]


@overload
def grad(y: Var, x: Var, dy: Operand | None = None) -> Var: ...
@overload
def grad(y: Var, x: Sequence[Var], dy: Operand | None = None) -> list[Var]: ...
def grad(y: Var, x: Var | Sequence[Var], dy: Operand | None = None) -> Var | list[Var]:
    """The gradient of `y` with respect to `x`, as an expression shaped and stored like `x`.

    Several `x` give a list, and share their work. `dy` is the gradient that arrives at `y`, and
    may be left out if `y` has one element. The result has gradients in turn.
    """
    xs = x if isinstance(x, Sequence) else [x]
    for each in (y, *xs):
        if not isinstance(each, Var):
            raise TypeError(f"grad: got {type(each).__name__}, expected expressions for y and x")
    arriving = None if dy is None else to_var(dy, "grad: dy")
    slopes = build(lambda y, dy, *xs: _core.grad(y, xs, dy), y, arriving, *xs)
    return slopes[0] if isinstance(x, Var) else slopes

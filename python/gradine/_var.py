"""Expressions: their leaves, their values and their gradients."""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias, overload

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _autograd, _core, _scope, _tensor
from ._arguments import check_present, spelt
from ._guard import Graph, exclusive
from ._types import Array, DType, Ints, Layout, Result, Shape, dtype_name, extents

__all__ = ["Var", "constant", "detach", "grad", "input", "parameter"]

# These call a method of `Var`, or give nothing that has a gradient.
_NUMPY_FUNCTIONS = {
    *("all", "amax", "amin", "any", "argmax", "argmin", "max", "mean", "min", "sum"),
    *("allclose", "array_equal", "ndim", "shape", "size"),
}


class Var(_tensor.Described):
    """An expression: its shape is known at once, and its value is computed when it is read.

    The value stays cached until something that it depends on is written, bound or resized.
    Arithmetic, comparisons, `& | ^ ~` of booleans, indexing and the reductions build new
    expressions, by NumPy's rules. `bool`, `int`, `float` and `item` read a value of one element.
    Only the package's functions make one, starting from `input`, `parameter` and `constant`.
    """

    __slots__ = ("_bound", "_graph", "_handle")
    # Makes NumPy leave `array + var` to us.
    __array_ufunc__ = None
    # By identity, as for PyTorch's tensors, although `==` compares the elements.
    __hash__ = object.__hash__

    def __init__(self, handle: _core.Var, graph: Graph) -> None:
        self._handle = handle
        self._graph = graph
        self._bound: object = None

    def _spec(self) -> _core.Spec:
        with exclusive([self._graph]):
            return self._handle.spec()

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape)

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

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function.__name__ not in _NUMPY_FUNCTIONS:
            raise TypeError(
                f"numpy.{function.__name__} would read an expression and lose its gradient; "
                "use Gradine's function, or read() it first"
            )
        return function.__wrapped__(*args, **kwargs)

    def __format__(self, spec: str) -> str:
        return format(self.item(), spec) if spec else str(self)

    def reshape(self, *shape: Any) -> "Var":
        """The same elements at a shape that is a tuple or several numbers. One may be -1."""
        from ._expressions._irregular import reshape  # It is built on this module.

        return reshape(self, shape[0] if len(shape) == 1 and np.ndim(shape[0]) else shape)

    def transpose(self, *axes: Any) -> "Var":
        """The axes in this order, which is a tuple or several numbers, and by default reversed."""
        order = axes[0] if len(axes) == 1 else axes or range(self.ndim)[::-1]
        return apply("permute", {"x": self}, {"order": np.atleast_1d(order).tolist()})[0]

    @property
    def T(self) -> "Var":  # noqa: N802
        """The axes in reverse order."""
        return self.transpose() if self.ndim > 1 else self

    def item(self) -> float:
        """The value of an expression with one element, as a Python bool, int or float."""
        if self.size != 1:
            raise ValueError(
                f"an expression of shape {self.shape} is not one value; reduce it, as with any()"
            )
        value: float = self.read().item()
        return value

    def astype(self, dtype: DType) -> "Var":
        """The same values in another type, as from `cast`."""
        return build(lambda x: _core.cast(x, dtype_name(dtype)), self)[0]

    # NumPy's functions of these names call the methods, and pass `out=None`.
    def sum(
        self,
        axis: Ints | None = None,
        dtype: DType = None,
        out: None = None,
        *,
        keepdims: bool = False,
    ) -> "Var":
        """The sum over `axis`, by default all. Integers and booleans give i64."""
        return _reduced("sum", self, axis, keepdims, out, dtype)

    def mean(
        self,
        axis: Ints | None = None,
        dtype: DType = None,
        out: None = None,
        *,
        keepdims: bool = False,
    ) -> "Var":
        """The mean over `axis`, by default all. Integers and booleans give f32."""
        return _reduced("mean", self, axis, keepdims, out, dtype)

    def max(self, axis: Ints | None = None, out: None = None, *, keepdims: bool = False) -> "Var":
        """The maximum over `axis`, by default all. Tied elements share the gradient equally."""
        return _reduced("max", self, axis, keepdims, out)

    def min(self, axis: Ints | None = None, out: None = None, *, keepdims: bool = False) -> "Var":
        """The minimum over `axis`, by default all. Tied elements share the gradient equally."""
        return _reduced("min", self, axis, keepdims, out)

    def any(self, axis: Ints | None = None, out: None = None, *, keepdims: bool = False) -> "Var":
        """Whether any element along `axis`, by default all, is other than 0."""
        return _reduced("any", self, axis, keepdims, out)

    def all(self, axis: Ints | None = None, out: None = None, *, keepdims: bool = False) -> "Var":
        """Whether every element along `axis`, by default all, is other than 0."""
        return _reduced("all", self, axis, keepdims, out)

    def argmax(self, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> "Var":
        """The index of the first maximum along `axis`, or by default in row-major order."""
        return _reduced("argmax", self, axis, keepdims, out)

    def argmin(self, axis: int | None = None, out: None = None, *, keepdims: bool = False) -> "Var":
        """The index of the first minimum along `axis`, or by default in row-major order."""
        return _reduced("argmin", self, axis, keepdims, out)

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __bool__(self) -> bool:
        return bool(self.item())

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an expression without axes has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Var"]:
        return (self[i] for i in range(len(self)))

    def __getitem__(self, key: object) -> "Var":
        from ._indexing import indexed  # It is built on this module.

        return indexed(self, key)

    def __setitem__(self, key: object, value: object) -> None:
        raise TypeError(
            "an expression cannot be assigned to; make another with where() or scatter_nd()"
        )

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

    def __floordiv__(self, other: "Operand") -> "Var":
        return arithmetic("floor_divide", self, other)

    def __rfloordiv__(self, other: "Operand") -> "Var":
        return arithmetic("floor_divide", other, self)

    def __mod__(self, other: "Operand") -> "Var":
        return arithmetic("remainder", self, other)

    def __rmod__(self, other: "Operand") -> "Var":
        return arithmetic("remainder", other, self)

    def __pow__(self, other: "Operand") -> "Var":
        return arithmetic("pow", self, other)

    def __rpow__(self, other: "Operand") -> "Var":
        return arithmetic("pow", other, self)

    def __matmul__(self, other: "Operand") -> "Var":
        return arithmetic("matmul", self, other)

    def __rmatmul__(self, other: "Operand") -> "Var":
        return arithmetic("matmul", other, self)

    def __eq__(self, other: object) -> "Var":  # type: ignore[override]
        return _equality("equal", self, other)

    def __ne__(self, other: object) -> "Var":  # type: ignore[override]
        return _equality("not_equal", self, other)

    def __lt__(self, other: "Operand") -> "Var":
        return arithmetic("less", self, other)

    def __le__(self, other: "Operand") -> "Var":
        return arithmetic("less_equal", self, other)

    def __gt__(self, other: "Operand") -> "Var":
        return arithmetic("greater", self, other)

    def __ge__(self, other: "Operand") -> "Var":
        return arithmetic("greater_equal", self, other)

    def __invert__(self) -> "Var":
        return _logical("logical_not", x=self)

    def __and__(self, other: "Operand") -> "Var":
        return _logical("logical_and", a=self, b=other)

    def __or__(self, other: "Operand") -> "Var":
        return _logical("logical_or", a=self, b=other)

    def __xor__(self, other: "Operand") -> "Var":
        return _logical("logical_xor", a=self, b=other)

    __rand__, __ror__, __rxor__ = __and__, __or__, __xor__


#: An array or a number is copied into a constant.
Operand: TypeAlias = Var | Array | float


def build(function: Callable[..., Any], *operands: Var | None) -> list[Var]:
    """Calls the binding on the operands' handles, in this thread's scope. Returns its results."""
    call = functools.partial(function, *(None if x is None else x._handle for x in operands))
    settings = _scope.innermost.get()
    with exclusive(x._graph for x in operands if x is not None) as graph:
        made = call() if settings is None else _core.within(call, *settings)
    return [Var(handle, graph) for handle in (made if isinstance(made, list) else [made])]


def refuse_expressions(value: object, name: str) -> None:
    """An expression that is read into a constant would lose its gradient, and go stale."""
    if isinstance(value, Var):
        raise TypeError(f"{name} holds an expression; join those with concat(), or read() them")
    if isinstance(value, list | tuple):
        for item in value:
            refuse_expressions(item, name)


def to_var(operand: Operand, name: str) -> Var:
    if isinstance(operand, Var):
        return operand
    refuse_expressions(operand, name)
    return _leaf(_core.constant, operand, None, name)


def apply(op: str, operands: dict[str, Any], options: dict[str, Any] | None = None) -> list[Var]:
    """The results of an operator. An operand that is None is left out."""
    check_present(op, operands)
    for name, value in (options or {}).items():
        refuse_expressions(value, f"{op}: the option {name}")
    given = {
        name: to_var(x, f"{op}: {name}")
        for name, x in operands.items()
        if x is not None and not _tensor.is_number(x)
    }
    if numbers := {name: x for name, x in operands.items() if _tensor.is_number(x)}:
        others = [x.dtype for x in given.values()]
        for name, x in numbers.items():
            value = _tensor.from_number(op, x, others, "cpu")
            given[name] = build(functools.partial(_core.constant, value))[0]
    return build(lambda *xs: _core.apply(op, xs, spelt(options or {})), *map(given.get, operands))


def arithmetic(op: str, a: Operand, b: Operand) -> Var:
    """A binary operator, in which a number never changes a floating type."""
    if op in ("add", "sub", "mul", "div", "pow"):
        if _tensor.is_number(b) and isinstance(a, Var) and a.dtype in _tensor.FLOATS:
            return build(lambda x: _core.number_right(op, x, float(b)), a)[0]
        if _tensor.is_number(a) and isinstance(b, Var) and b.dtype in _tensor.FLOATS:
            return build(lambda x: _core.number_left(op, float(a), x), b)[0]
    return apply(op, {"a": a, "b": b})[0]


def _equality(op: str, a: Var, b: Any) -> Any:
    """Leaves what is no operand, such as None, to Python's comparison by identity."""
    is_operand = isinstance(b, Var | list | tuple | np.bool_) or hasattr(b, "__dlpack__")
    return arithmetic(op, a, b) if is_operand or _tensor.is_number(b) else NotImplemented


def _logical(op: str, **operands: Operand) -> Var:
    """To NumPy, `& | ^ ~` of integers work on their bits, which no operator here does."""
    masks = {name: to_var(x, f"{op}: {name}") for name, x in operands.items()}
    for mask in masks.values():
        if mask.dtype != "bool":
            raise TypeError(f"& | ^ ~ take booleans, got {mask.dtype}; compare it, or call {op}")
    return apply(op, masks)[0]


def _reduced(
    op: str, x: Var, axis: Ints | None, keepdims: bool, out: None, dtype: DType = None
) -> Var:
    if out is not None:
        raise TypeError(f"{op}: an expression takes no `out`")
    if dtype is not None:
        return _reduced(op, x.astype(dtype), axis, keepdims, out).astype(dtype)
    if isinstance(axis, Sequence) and not axis:  # To the library, no axes are all of them.
        x, axis, keepdims = apply("reshape", {"x": x}, {"keep": x.ndim, "shape": [1]})[0], -1, False
    name = "axis" if op.startswith("arg") else "axes"
    return apply(op, {"x": x}, {name: axis, "keep_dims": keepdims})[0]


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

    Without `dtype` an array keeps its type, booleans are bool, a list of integers is i64, and
    other numbers are f32.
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

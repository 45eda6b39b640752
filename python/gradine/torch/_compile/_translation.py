"""Turns the nodes of a graph into the library's expressions, at shapes that are known.

A translation raises an error for arguments that it lacks. `is_supported` tries it out, so that
neither its conditions nor the library's are written twice.
"""

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from itertools import accumulate
from typing import Any, TypeAlias

import numpy as np
import torch
from torch import Tensor
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx import Node, map_arg
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from gradine import _core
from gradine._core import Var
from gradine.torch._compile._examples import dense_strides, hint, hints, is_plain
from gradine.torch._errors import REFUSALS
from gradine.torch._launch import FLOATS, Tensors
from gradine.torch._library import BODIES
from gradine.torch._schema import OUR_TYPES, TORCH_TYPES

aten = torch.ops.aten
Function = Callable[..., Any]


class Expanded:
    """A broadcast that has not been made, since elementwise operators do not need it."""

    def __init__(self, var: Var, shape: Sequence[int]) -> None:
        self.var, self.shape = var, tuple(shape)


#: An expression, an `Expanded`, a number, or a list of those.
Value: TypeAlias = Any


def _shape(x: Value) -> tuple[int, ...]:
    return x.shape if isinstance(x, Expanded) else x.spec().shape


def dense(x: Value) -> Value:
    return _core.broadcast(x.var, x.shape) if isinstance(x, Expanded) else x


def _expanded(x: Var, shape: Sequence[int]) -> Value:
    return x if _shape(x) == tuple(shape) else Expanded(x, shape)


def _apply(op: str, *operands: Var, **options: Any) -> Var:
    return _core.apply(op, operands, options)[0]


def _kernel(op: str, x: Var, y: _core.Spec, **options: Any) -> Any:
    return _core.apply_kernel(op, [x], [y], options)[0]


def with_strides(x: Var, strides: Sequence[int] | None) -> Var:
    """None is row-major."""
    return _kernel("reorder", x, _core.Spec(_shape(x), x.spec().dtype, strides))


def _require(condition: bool) -> None:
    if not condition:
        raise NotImplementedError


# Views.


def _reshape(x: Var, shape: Sequence[int]) -> Var:
    return x if _shape(x) == tuple(shape) else _core.reshape(x, shape)


def _permute(x: Var, order: Sequence[int]) -> Var:
    """In a program this is a view. Its expression gets that layout too, for results to follow."""
    if len(order) < 2:
        return x
    spec = x.spec()
    shape, strides = ([each[axis] for axis in order] for each in (spec.shape, spec.strides))
    wanted = _core.Spec(shape, spec.dtype, dense_strides(shape, strides))
    return _kernel("permute", x, wanted, order=order)


def _transpose(x: Var, a: int = 0, b: int = -1) -> Var:
    order = list(range(len(_shape(x))))
    order[a], order[b] = order[b], order[a]
    return _permute(x, order)


def _unsqueeze(x: Var, dim: int) -> Var:
    shape = list(_shape(x))
    shape.insert(dim % (len(shape) + 1), 1)
    return _reshape(x, shape)


def _squeeze(x: Var, dim: int | Sequence[int] | None = None) -> Var:
    shape = _shape(x)
    given = range(len(shape)) if dim is None else [dim] if isinstance(dim, int) else dim
    axes = {axis % len(shape) for axis in given}
    return _reshape(x, [n for axis, n in enumerate(shape) if n != 1 or axis not in axes])


def _expand(x: Var, size: Sequence[int], implicit: bool = False) -> Value:
    padded = (1,) * (len(size) - len(_shape(x))) + _shape(x)
    shape = [old if new == -1 else new for old, new in zip(padded, size, strict=True)]
    return _expanded(_reshape(x, padded), shape)


def _slice(x: Var, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Var:
    extent = _shape(x)[dim]
    begin, end, _ = slice(start, end, step).indices(extent)
    if (begin, end, step) == (0, extent, 1):
        return x
    return _apply("slice", x, axes=[dim], begin=[begin], end=[max(begin, end)], step=[step])


def _select(x: Var, dim: int, index: int) -> Var:
    return _squeeze(_slice(x, dim, index, index + 1 or None), dim)


def _split(x: Var, sizes: int | Sequence[int], dim: int = 0) -> list[Var]:
    extent = _shape(x)[dim]
    ends = (
        [*range(sizes, extent, sizes), extent] if isinstance(sizes, int) else [*accumulate(sizes)]
    )
    return [_slice(x, dim, a, b) for a, b in zip([0, *ends], ends, strict=False)]


RESHAPES = aten.view.default, aten._unsafe_view.default
VIEWS: dict[Any, Function] = {
    **dict.fromkeys(RESHAPES, _reshape),
    aten.alias.default: lambda x: x,
    aten.detach.default: lambda x: x,
    aten.permute.default: _permute,
    aten.t.default: _transpose,
    aten.transpose.int: _transpose,
    aten.unsqueeze.default: _unsqueeze,
    aten.squeeze.default: _squeeze,
    aten.squeeze.dim: _squeeze,
    aten.squeeze.dims: _squeeze,
    aten.expand.default: _expand,
    aten.slice.Tensor: _slice,
    aten.select.int: _select,
    aten.split.Tensor: _split,
    aten.split_with_sizes.default: _split,
    aten.unbind.int: lambda x, dim=0: [_select(x, dim, i) for i in range(_shape(x)[dim])],
}

# Elementwise operators. Their floating operands arrive in the type of the result.


def _arithmetic(op: str, a: Value, b: Value, alpha: Any = 1) -> Var:
    if alpha != 1:
        b = _arithmetic("mul", b, alpha) if isinstance(b, Var) else b * alpha
    if not isinstance(b, Var):
        return _core.number_right(op, a, float(b))
    return _apply(op, a, b) if isinstance(a, Var) else _core.number_left(op, float(a), b)


def _power(x: Var, exponent: float) -> Var:
    _require(exponent in (2, 3))
    square = _apply("mul", x, x)
    return square if exponent == 2 else _apply("mul", square, x)


def _hardtanh(x: Var, low: float = -1, high: float = 1) -> Var:
    return _apply("relu6", x) if (low, high) == (0, 6) else _apply("clip", x, min=low, max=high)


def _gradient(op: str, dy: Var, saved: Var, **options: Any) -> Var:
    shape = np.broadcast_shapes(_shape(dy), _shape(saved))
    return _apply(op + "_backward", *(dense(_expanded(x, shape)) for x in (saved, dy)), **options)


def _clamp_gradient(op: str, bounds: Sequence[int], dy: Var, saved: Var, *given: Any) -> Var:
    """The library's `clip` has another gradient at its bounds than PyTorch's `hardtanh`."""
    _require(given == bounds)
    return _gradient(op, dy, saved)


def _gelu(x: Var, approximate: str = "none") -> Var:
    return _apply("gelu", x, form=_GELU_FORMS[approximate])


def _gelu_gradient(dy: Var, x: Var, approximate: str = "none") -> Var:
    return _gradient("gelu", dy, x, form=_GELU_FORMS[approximate])


def _leaky_gradient(dy: Var, saved: Var, slope: float, is_result: bool) -> Var:
    _require(slope >= 0 or not is_result)
    return _gradient("leaky_relu", dy, saved, slope=slope)


_GELU_FORMS = {"none": "erf", "tanh": "tanh"}
_UNARY = "abs", "cos", "erf", "exp", "log", "neg", "relu", "sigmoid", "silu", "sin", "sqrt", "tanh"
_ELEMENTWISE: dict[Any, Function] = {
    **{getattr(aten, op).default: partial(_apply, op) for op in _UNARY},
    **{
        getattr(getattr(aten, op), overload): partial(_arithmetic, op)
        for op in ("add", "sub", "mul", "div")
        for overload in ("Tensor", "Scalar")
    },
    aten.rsub.Scalar: lambda a, b, alpha=1: _arithmetic("sub", b, a, alpha),
    aten.reciprocal.default: lambda x: _arithmetic("div", 1, x),
    aten.rsqrt.default: lambda x: _arithmetic("div", 1, _apply("sqrt", x)),
    aten.pow.Tensor_Scalar: _power,
    aten.hardsigmoid.default: partial(_apply, "hard_sigmoid"),
    aten.hardswish.default: partial(_apply, "hard_swish"),
    aten.hardtanh.default: _hardtanh,
    aten.leaky_relu.default: lambda x, slope=0.01: _apply("leaky_relu", x, slope=slope),
    aten.gelu.default: _gelu,
    aten.gelu_backward.default: _gelu_gradient,
    aten.leaky_relu_backward.default: _leaky_gradient,
    aten.threshold_backward.default: partial(_clamp_gradient, "relu", (0,)),
    aten.hardtanh_backward.default: partial(_clamp_gradient, "relu6", (0, 6)),
    aten.hardsigmoid_backward.default: partial(_gradient, "hard_sigmoid"),
    aten.hardswish_backward.default: partial(_gradient, "hard_swish"),
    aten.sigmoid_backward.default: partial(_gradient, "sigmoid"),
    aten.silu_backward.default: partial(_gradient, "silu"),
    aten.tanh_backward.default: partial(_gradient, "tanh"),
    # Only the type changes. Whether the result is on the CPU is checked for every node.
    aten.clone.default: lambda x, **_: x,
    aten._to_copy.default: lambda x, **_: x,
}


def _elementwise(function: Function, dtype: str, *args: Value, **kwargs: Any) -> Value:
    shape = np.broadcast_shapes(*(_shape(x) for x in args if isinstance(x, (Var, Expanded))))

    def operand(x: Value) -> Value:
        x = x.var if isinstance(x, Expanded) else x
        if not isinstance(x, Var) or x.spec().dtype == dtype:
            return x
        # A number widens nothing, and is not rounded to 16 bits.
        is_number = shape and not _shape(x) and x.spec().dtype in ("f32", "f64")
        return x if is_number else _core.cast(x, dtype)

    return _expanded(function(*map(operand, args), **kwargs), shape)


# The others.


def _reduce(op: str, x: Var, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Var:
    _require(dtype is None)
    return _apply(op, x, axes=dim or None, keep_dims=keepdim)


def _softmax(op: str, x: Var, dim: int, half_to_float: bool) -> Var:
    return _apply(op, x, axis=dim)


def _softmax_gradient(op: str, dy: Var, y: Var, dim: int, input_dtype: torch.dtype) -> Var:
    return _apply(op + "_backward", y, dy, axis=dim)


def _pad(x: Var, pad: Sequence[int], value: float = 0) -> Var:
    _require(min(pad) >= 0)
    if not any(pad):
        return x
    axes = [-1 - i for i in range(len(pad) // 2)]
    return _apply("pad", x, axes=axes, before=pad[::2], after=pad[1::2], value=value)


def _slice_gradient(dy: Var, size: Sequence[int], dim: int, start: int, end: int, step: int) -> Var:
    _require(step == 1)
    before = slice(start, end).indices(size[dim])[0]
    after = size[dim] - before - _shape(dy)[dim]
    return _apply("pad", dy, axes=[dim], before=[before], after=[after]) if before or after else dy


def _select_gradient(dy: Var, size: Sequence[int], dim: int, index: int) -> Var:
    return _slice_gradient(_unsqueeze(dy, dim), size, dim, index, size[dim], 1)


def _roll(x: Var, shifts: Sequence[int], dims: Sequence[int]) -> Var:
    for shift, dim in zip(shifts, dims, strict=True):
        if cut := -shift % _shape(x)[dim]:
            x = _core.concat([_slice(x, dim, cut), _slice(x, dim, 0, cut)], dim)
    return x


_OTHERS: dict[Any, Function] = {
    aten.mm.default: partial(_apply, "matmul"),
    aten.bmm.default: partial(_apply, "matmul"),
    aten.sum.default: partial(_reduce, "sum"),
    aten.sum.dim_IntList: partial(_reduce, "sum"),
    aten.mean.default: partial(_reduce, "mean"),
    aten.mean.dim: partial(_reduce, "mean"),
    aten._softmax.default: partial(_softmax, "softmax"),
    aten._log_softmax.default: partial(_softmax, "log_softmax"),
    aten._softmax_backward_data.default: partial(_softmax_gradient, "softmax"),
    aten._log_softmax_backward_data.default: partial(_softmax_gradient, "log_softmax"),
    aten.cat.default: lambda xs, dim=0: _core.concat(xs, dim),
    aten.stack.default: lambda xs, dim=0: _core.concat([_unsqueeze(x, dim) for x in xs], dim),
    aten.constant_pad_nd.default: _pad,
    aten.slice_backward.default: _slice_gradient,
    aten.select_backward.default: _select_gradient,
    aten.roll.default: _roll,
}

# Our own operators.

# Kernels that are quickest channels-last, and whose first result has the axes of an image.
_IMAGE_KERNELS = (
    *("conv", "conv_backward_data", "conv_transpose", "conv_transpose_backward_data"),
    *("avg_pool_backward", "resize_backward"),
)


def _call_body(body: Function, *args: Value) -> Value:
    """Runs the function that describes an operator on tensors without data, and notes its calls."""
    known: dict[int, tuple[Tensor, Var | None]] = {}

    def stand_in(x: Var) -> Tensor:
        spec = x.spec()
        dtype = TORCH_TYPES[spec.dtype]
        tensor = torch.empty_strided(spec.shape, spec.strides, dtype=dtype, device="meta")
        known[id(tensor)] = tensor, x
        return tensor

    def expression(tensor: Tensor | None) -> Var | None:
        return None if tensor is None else known[id(tensor)][1]

    def request(kernel: str, y: Tensor | None) -> Any:
        if y is None:
            return None
        is_image = kernel in _IMAGE_KERNELS and y.dim() > 3
        layout = {4: "acdb", 5: "acdeb"}[y.dim()] if is_image else None
        return _core.make(
            y.shape, OUR_TYPES[y.dtype], y.stride() if kernel == "reorder" else layout
        )

    def run(kernel: str, inputs: Tensors, outputs: Tensors, /, **options: Any) -> None:
        requests = [request(kernel, y) for y in outputs]
        made = _core.apply_kernel(kernel, list(map(expression, inputs)), requests, options)
        known.update((id(y), (y, var)) for y, var in zip(outputs, made, strict=False))

    return tree_map(expression, body(run, *tree_map_only(Var, stand_in, args)))


def translate(node: Node, values: Mapping[Node, Value]) -> Value:
    args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
    if node.target is operator.getitem:
        return args[0][args[1]]
    if node.target is aten.clone.default and all(user.target in RESHAPES for user in node.users):
        # Any other copy is left out. This one takes the place of that which the reshape would make.
        return with_strides(dense(args[0]), None)
    if function := _ELEMENTWISE.get(node.target):
        return _elementwise(function, OUR_TYPES[node.meta["val"].dtype], *args, **kwargs)
    function = VIEWS.get(node.target) or _OTHERS.get(node.target)
    args = [list(map(dense, x)) if isinstance(x, list) else dense(x) for x in args]
    return function(*args, **kwargs) if function else _call_body(BODIES[node.target], *args)


def _is_usable(example: Any) -> bool:
    if isinstance(example, Tensor):
        return is_plain(example) and example.dtype in OUR_TYPES and 0 not in hints(example.shape)
    return example is None or type(hint(example)) is int


def _placeholder(example: Any) -> Value:
    if isinstance(example, Tensor):
        return _core.input(_core.Spec(hints(example.shape), OUR_TYPES[example.dtype]))
    return hint(example)


def _matches(value: Value, example: Tensor | None) -> bool:
    if example is None or value is None:
        return example is value
    spec = dense(value).spec()
    return (list(spec.shape), spec.dtype) == (hints(example.shape), OUR_TYPES[example.dtype])


def is_supported(node: Node) -> bool:
    """Whether the node translates, to results with the shapes and types of its examples."""
    if not any(node.target in table for table in (VIEWS, _ELEMENTWISE, _OTHERS, BODIES)):
        return False
    inputs = {each: each.meta.get("val") for each in node.all_input_nodes}
    results = tree_leaves(node.meta.get("val"))
    if any(x is None for x in inputs.values()):
        return False
    if not all(map(_is_usable, [*inputs.values(), *results])):
        return False
    if node.target not in BODIES and not all(y.dtype in FLOATS for y in results):
        return False
    try:
        with unset_fake_temporarily():
            made = translate(node, {each: _placeholder(x) for each, x in inputs.items()})
            pairs = zip(tree_leaves(made), results, strict=True)
            return all(_matches(value, example) for value, example in pairs)
    except (*REFUSALS, LookupError, ZeroDivisionError):
        return False

"""Makes a PyTorch operator of any of the library's, from nothing but its schema.

`gradine::NAME` takes the operator's inputs and then its options. `gradine::NAME_backward` makes the
kernel calls that the schema lists as its gradient.
"""

from collections.abc import Callable, Sequence
from functools import partial
from operator import itemgetter
from typing import Any

import torch
from torch import Tensor

from gradine import _core
from gradine._types import NUMPY_NAMES
from gradine.torch._arguments import empty, empty_if, is_channels_last
from gradine.torch._autograd import Gradient, Pullback
from gradine.torch._errors import for_pytorch
from gradine.torch._launch import Run, Tensors, check_inputs
from gradine.torch._library import define

# From the inputs and the options by name, to empty results.
Allocate = Callable[[Sequence[Any], dict[str, Any]], Sequence[Tensor]]
# From which inputs need gradients, and the tensors that the backward pass takes, to those to save.
ToKeep = Callable[[Sequence[bool], Sequence[Any]], Tensors]

_OPTION_TYPES = {
    "boolean": "bool",
    "integer": "int",
    "real": "float",
    "choice": "str",
    "ints": "int[]",
    "dims": "int[]",
    "scales": "float[]",
    "padding": "int[]",
}
TORCH_TYPES = {name: getattr(torch, spelling) for name, spelling in NUMPY_NAMES.items()}
OUR_TYPES = {dtype: name for name, dtype in TORCH_TYPES.items()}
# What the backward operator is told of an input that it does not get, to make its gradient.
_LIKE = "SymInt[]? {0}_shape, ScalarType? {0}_type, bool {0}_channels_last"

_defined: dict[str, Callable[..., Any]] = {}


def as_list(value: Any) -> Any:
    """PyTorch's schemas take no single number for a list."""
    return [value] if isinstance(value, (int, float)) else value


def _declared(options: Sequence[_core.Option]) -> list[str]:
    unset = [option.default_value is None and not option.required for option in options]
    pairs = zip(options, unset, strict=True)
    return [f"{_OPTION_TYPES[each.type]}{'?' * is_unset} {each.name}" for each, is_unset in pairs]


def _empty_as(like: Tensor, shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    return empty(like, shape, len(shape) == like.dim() and is_channels_last(like), dtype)


def inferred(
    schema: _core.Schema, made: Sequence[str], inputs: Sequence[Any], options: dict[str, Any]
) -> list[Tensor]:
    """Empty results, whose shapes and types the library deduces.

    The library takes plain integers, so the compiler specialises a symbolic size that it is asked
    about. The shape of an elementwise result is known without asking, and stays symbolic.
    """
    check_inputs(schema.name, inputs, inputs[0].device)
    shapes = [() if x is None else x.shape for x in inputs]
    symbolic = schema.elementwise and any(type(n) is not int for shape in shapes for n in shape)
    specs = [
        None
        if x is None
        else _core.Spec([1 if symbolic else int(n) for n in x.shape], OUR_TYPES[x.dtype])
        for x in inputs
    ]
    wanted = [_core.make() if port.name in made else None for port in schema.outputs]
    try:
        outputs = _core.infer_outputs(schema.name, specs, wanted, options)
    except (ValueError, TypeError) as error:
        raise for_pytorch(error) from None
    return [
        _empty_as(
            inputs[0],
            torch.broadcast_shapes(*shapes) if symbolic else spec.shape,
            TORCH_TYPES[spec.dtype],
        )
        for spec in outputs
        if spec is not None
    ]


def _like(x: Tensor | None) -> tuple[Any, Any, bool]:
    return (None, None, False) if x is None else (x.shape, x.dtype, is_channels_last(x))


def _picker(positions: Sequence[int]) -> Callable[[Sequence[Any]], tuple[Any, ...]]:
    """Takes these items out of a tuple, faster than a comprehension does."""
    if len(positions) > 1:
        return itemgetter(*positions)
    return itemgetter(slice(positions[0], positions[0] + 1) if positions else slice(0))


def _define_backward(schema: _core.Schema, saved: list[str], sources: list[str]) -> Any:
    """From dy and the `saved` tensors, the gradients of the inputs `sources`."""
    unsaved = [name for name in sources if name not in saved]
    dy_name = "d" + schema.outputs[0].name
    option_names = [option.name for option in schema.options]

    def body(run: Run, dy: Tensor, *args: Any) -> Any:
        rest = iter(args)
        tensors = {dy_name: dy} | {name: next(rest) for name in saved}
        likes = {name: (next(rest), next(rest), next(rest)) for name in unsaved}
        for name, needed in zip(sources, next(rest), strict=True):
            if name in likes and needed:
                shape, dtype, channels_last = likes[name]
                tensors["d" + name] = empty(dy, shape, channels_last, dtype)
            else:
                tensors["d" + name] = empty_if(tensors.get(name), needed)
        options = dict(zip(option_names, rest, strict=True))
        for call in schema.gradient:
            outputs = [tensors[name] for name in call.outputs]
            if any(output is not None for output in outputs):
                inputs = [tensors[name] for name in call.inputs]
                run(call.op, inputs, outputs, **(options if call.shares_options else {}))
        gradients = tuple(tensors["d" + name] for name in sources)
        return gradients if len(gradients) > 1 else gradients[0]

    parameters = [f"Tensor {dy_name}", *[f"Tensor? {name}" for name in saved]]
    parameters += [*map(_LIKE.format, unsaved), "bool[] needs", *_declared(schema.options)]
    returns = f"({', '.join(['Tensor?'] * len(sources))})" if len(sources) > 1 else "Tensor"
    return define(f"{schema.name}_backward({', '.join(parameters)}) -> {returns}")(body)


def _gradient_of(schema: _core.Schema, made: list[str], to_keep: ToKeep | None) -> Gradient:
    inputs = [port.name for port in schema.inputs]
    ports = inputs + made
    saved = [name for name in ports if any(name in call.inputs for call in schema.gradient)]
    sources = [n for n in inputs if any("d" + n in call.outputs for call in schema.gradient)]
    backward = _define_backward(schema, saved, sources)
    # Positions among the ports, worked out once.
    saved_at = [ports.index(name) for name in saved]
    sources_at = [ports.index(name) for name in sources]
    unsaved_at = [i for i in reversed(sources_at) if i not in saved_at]
    pick_saved, pick_sources = _picker(saved_at), _picker(sources_at)
    count, has_several = len(inputs), len(made) > 1

    def pullback(any_needed: bool, rest: Sequence[Any], *dy_and_saved: Tensor | None) -> Tensors:
        gradients: list[Tensor | None] = [None] * count
        if any_needed and len(sources) == 1:
            gradients[sources_at[0]] = backward(*dy_and_saved, *rest)
        elif any_needed:
            for i, each in zip(sources_at, backward(*dy_and_saved, *rest), strict=True):
                gradients[i] = each
        return gradients

    def gradient(needs: Sequence[bool], results: Any, *args: Any) -> Pullback:
        tensors = args[:count] + (results if has_several else (results,))
        needed = pick_sources(needs)
        rest: tuple[Any, ...] = needed, *args[count:]
        for i in unsaved_at:
            rest = _like(tensors[i]) + rest
        kept = to_keep(needs, pick_saved(tensors)) if to_keep else pick_saved(tensors)
        return kept, partial(pullback, any(needed), rest)

    return gradient


def _zero_gradient(needs: Sequence[bool], results: Any, *inputs: Tensor) -> Pullback:
    """Of a function that moves only in steps, such as `floor`."""

    def zeros(dy: Tensor, *saved: Tensor) -> Tensors:
        pairs = zip(saved, needs, strict=True)
        return [torch.zeros_like(x) if needed else None for x, needed in pairs]

    return inputs, zeros


def _define(
    schema: _core.Schema, allocate: Allocate | None, to_keep: ToKeep | None
) -> Callable[..., Any]:
    name, count = schema.name, len(schema.inputs)
    option_names = [option.name for option in schema.options]
    # The required outputs, and those that the backward pass reads.
    read = {each for call in schema.gradient for each in call.inputs}
    made = [port.name for port in schema.outputs if not port.optional or port.name in read]
    required = sum(not port.optional for port in schema.outputs)

    def body(run: Run, *args: Any) -> Any:
        inputs, options = args[:count], dict(zip(option_names, args[count:], strict=True))
        results = allocate(inputs, options) if allocate else inferred(schema, made, inputs, options)
        by_name = dict(zip(made, results, strict=True))
        run(name, inputs, [by_name.get(port.name) for port in schema.outputs], **options)
        return tuple(results) if len(made) > 1 else results[0]

    parameters = [f"Tensor{'?' * port.optional} {port.name}" for port in schema.inputs]
    parameters += _declared(schema.options)
    returns = f"({', '.join(['Tensor'] * len(made))})" if len(made) > 1 else "Tensor"
    gradient: Gradient | None = _zero_gradient if schema.elementwise else None
    if schema.gradient:
        gradient = _gradient_of(schema, made, to_keep)
    op = define(f"{name}({', '.join(parameters)}) -> {returns}", gradient)(body)
    if len(made) == required:
        return op
    shown = slice(required) if required > 1 else 0
    return lambda *args: op(*args)[shown]


def from_schema(
    name: str, allocate: Allocate | None = None, to_keep: ToKeep | None = None
) -> Callable[..., Any]:
    """A differentiable function from an operator's inputs and options to its output.

    That is a tuple if it has several that are not optional. The first call for a name defines the
    operator. Its `allocate` takes the place of the library's inference, for an operator whose
    results must keep symbolic sizes.
    """
    if name not in _defined:
        _defined[name] = _define(_core.schema_of(name), allocate, to_keep)
    return _defined[name]

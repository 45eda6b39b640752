"""`einsum`, as an operator for each number of operands: ``gradine::einsum2`` and so on."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from gradine import _core
from gradine._arguments import one_word
from gradine.torch._autograd import Pullback
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import define
from gradine.torch._schema import inferred


def _forward(run: Run, *args: Any) -> Tensor:
    *xs, equation = args
    (y,) = inferred(_core.schema_of("einsum"), ["y"], xs, {"equation": equation})
    run("einsum", xs, [y], equation=equation)
    return y


def _backward(run: Run, *args: Any) -> Tensor:
    dy, *xs, equation, operand = args
    dx = torch.empty_like(xs[operand], memory_format=torch.contiguous_format)
    run("einsum_backward", [dy, *xs], [dx], equation=equation, operand=operand)
    return dx


def _define(count: int) -> Callable[..., Tensor]:
    tensors = ", ".join(f"Tensor x{i}" for i in range(count))
    schema = f"einsum{count}_backward(Tensor dy, {tensors}, str equation, int operand) -> Tensor"
    backward = define(schema)(_backward)

    def gradient(needs: Sequence[bool], y: Tensor, *args: Any) -> Pullback:
        *xs, equation = args

        def pullback(dy: Tensor, *xs: Tensor) -> Tensors:
            return [backward(dy, *xs, equation, i) if needs[i] else None for i in range(count)]

        return xs, pullback

    return define(f"einsum{count}({tensors}, str equation) -> Tensor", gradient)(_forward)


# The compiler cannot trace a definition, so the usual ones are made now.
_operators = {count: _define(count) for count in (1, 2, 3)}


def einsum(equation: str, *xs: Tensor) -> Tensor:
    """The sum of products that `equation` spells, such as "bij,bjk->bik", as `torch.einsum`."""
    if not xs:
        raise InvalidArgument("einsum: there are no operands")
    if len(xs) not in _operators:
        _operators[len(xs)] = _define(len(xs))
    return _operators[len(xs)](*xs, one_word(equation))

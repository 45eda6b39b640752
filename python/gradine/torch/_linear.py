"""Linear layers."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import autocast_type, check_rank, check_types
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import Tensors
from gradine.torch._precision import as_factors
from gradine.torch._schema import from_schema


def _allocate(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    x, w, _ = inputs
    check_rank("linear", "weight", w, 2)
    if x.dim() == 0:
        raise InvalidArgument("linear: input has no axes, expected one or more")
    return [x.new_empty(*x.shape[:-1], w.shape[0], dtype=torch.promote_types(x.dtype, w.dtype))]


def _to_keep(needs: Sequence[bool], saved: Sequence[Any]) -> Tensors:
    """A frozen layer keeps no activation alive: dx and dbias depend only on its shape."""
    x, w = saved
    return saved if needs[1] else (w.new_empty((), dtype=x.dtype).expand(x.shape), w)


_linear = from_schema("linear", _allocate, _to_keep)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """As ``torch.nn.functional.linear``."""
    if dtype := autocast_type(input):
        input, weight, bias = (x if x is None else x.to(dtype) for x in (input, weight, bias))
    input, weight, bias = as_factors(input, weight, bias)
    check_types("linear", input, weight=weight, bias=bias)
    if weight.dim() == 1:
        return linear(input, weight.unsqueeze(0), bias).squeeze(-1)
    if bias is not None and bias.shape != weight.shape[:1]:
        y = _linear(input, weight, None)
        return y + bias.expand_as(y)
    return _linear(input, weight, bias)

"""Transposition."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._autograd import Pullback
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import FLOATS, Run
from gradine.torch._library import define

# The kernel only moves bytes, so other types travel as one of their size.
_CARRIERS = {1: torch.uint8, 2: torch.bfloat16, 4: torch.int32, 8: torch.int64}


def _gradient(needs: Any, y: Tensor, x: Tensor, dims: Sequence[int]) -> Pullback:
    inverse = sorted(range(len(dims)), key=lambda axis: dims[axis] % len(dims))
    return (), lambda dy: (_permute(dy, inverse),)


@define("permute_copy(Tensor x, int[] dims) -> Tensor", _gradient)
def _permute(run: Run, x: Tensor, dims: Sequence[int]) -> Tensor:
    rank = x.dim()
    if len(dims) != rank or {axis + rank * (axis < 0) for axis in dims} != set(range(rank)):
        raise InvalidArgument(f"permute_copy: dims is {dims}, expected each of {rank} axes once")
    y = x.new_empty([x.shape[axis] for axis in dims])
    run("permute", (x,), (y,), order=dims or None)
    return y


def permute_copy(input: Tensor, dims: Sequence[int]) -> Tensor:
    """As ``torch.permute_copy``: ``input.permute(dims)`` in new, contiguous memory."""
    if input.dtype in FLOATS:
        return _permute(input, dims)
    if input.is_complex():
        parts = torch.view_as_real(input.resolve_conj())
        order = [axis + input.dim() * (axis < 0) for axis in dims]
        return torch.view_as_complex(_permute(parts, [*order, input.dim()]))
    return _permute(input.view(_CARRIERS[input.element_size()]), dims).view(input.dtype)

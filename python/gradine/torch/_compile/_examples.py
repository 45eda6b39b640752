"""The example values of a graph's nodes, whose sizes may be symbolic."""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor


def hint(size: Any) -> Any:
    """The value that a size had while it was traced, without a guard. None if data decides it."""
    return size.node.hint if isinstance(size, torch.SymInt) else size


def hints(sizes: Sequence[Any]) -> list[Any]:
    return [hint(size) for size in sizes]


def is_plain(example: Tensor) -> bool:
    """Whether it stands for dense memory on the CPU, of a size that the inputs' sizes decide."""
    if type(example) is not FakeTensor or example.layout != torch.strided or example.is_nested:
        return False
    is_lazy = example.is_neg() or example.is_conj() or example._is_zerotensor()
    return example.device.type == "cpu" and not is_lazy and None not in hints(example.shape)


def axis_order(example: Tensor) -> list[int]:
    """The axes that are longer than 1, from the outermost in memory."""
    shape, strides = hints(example.shape), hints(example.stride())
    return sorted((a for a, n in enumerate(shape) if n > 1), key=lambda axis: -strides[axis])


def dense_strides(shape: Sequence[int], like: Sequence[int]) -> list[int]:
    """Strides without gaps or overlaps, in the order of the strides `like`."""
    ranks = [
        (stride, n > 1, -axis) for axis, (n, stride) in enumerate(zip(shape, like, strict=True))
    ]
    return [prod(n for n, rank in zip(shape, ranks, strict=True) if rank < own) for own in ranks]


def strides_like(example: Tensor, shape: Sequence[int]) -> list[int]:
    """Those of a dense example, at another shape. Sizes of 1 are never symbolic."""
    strides = hints(example.stride())
    return strides if list(shape) == hints(example.shape) else dense_strides(shape, strides)

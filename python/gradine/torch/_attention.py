"""Scaled dot-product attention."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import autocast_type
from gradine.torch._errors import InvalidArgument, WrongType
from gradine.torch._precision import as_factors
from gradine.torch._schema import from_schema

_OP = "scaled_dot_product_attention"


def _allocate(inputs: Sequence[Any], options: dict[str, Any]) -> list[Tensor]:
    q, k, v, _ = inputs
    for name, x in ("query", q), ("key", k), ("value", v):
        if x.dim() < 2:
            raise InvalidArgument(
                f"{_OP}: {name} has shape {list(x.shape)}, expected 2 or more axes"
            )
        if x.dtype != q.dtype:
            raise WrongType(f"{_OP}: {name} is {x.dtype}, but query is {q.dtype}")
    shape = *torch.broadcast_shapes(*(x.shape[:-2] for x in (q, k, v))), q.shape[-2], v.shape[-1]
    # With the strides of the query, the heads of a token can be joined without a copy.
    return [torch.empty_like(q) if shape == q.shape else q.new_empty(shape)]


_attend = from_schema(_OP, _allocate)


def _for_each_head(x: Tensor, heads: int) -> Tensor:
    """Repeats the heads of keys or values that several heads of queries share."""
    if heads % x.shape[-3] != 0:
        raise InvalidArgument(f"{_OP}: {x.shape[-3]} heads do not divide the {heads} of query")
    return x if x.shape[-3] in (1, heads) else x.repeat_interleave(heads // x.shape[-3], -3)


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """As ``torch.nn.functional.scaled_dot_product_attention``, without dropout."""
    if dropout_p != 0:
        raise NotImplementedError(f"{_OP}: dropout_p is {dropout_p}, expected 0")
    if enable_gqa:
        key, value = (_for_each_head(x, query.shape[-3]) for x in (key, value))
    if dtype := autocast_type(query):
        query, key, value = (x.to(dtype) for x in (query, key, value))
    return _attend(*as_factors(query, key, value), attn_mask, is_causal, scale)

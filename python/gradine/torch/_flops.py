"""Formulas for `FlopCounterMode`, by PyTorch's convention: two for each term of a product.

A formula gets the operator's arguments, with shapes in place of tensors.
"""

from collections.abc import Sequence
from math import prod
from typing import Any

import torch
from torch.utils.flop_counter import register_flop_formula

from gradine.torch import _attention, _conv, _deform_conv, _linear  # noqa: F401

Shape = Sequence[int]
_ops = torch.ops.gradine


def _product(y: Shape, w: Shape) -> int:
    """Each element of y is a sum over one row of w."""
    return 2 * prod(y) * prod(w[1:])


@register_flop_formula(_ops.conv)
def _conv_flops(x: Shape, w: Shape, *rest: Any, out_shape: Shape) -> int:
    is_transposed = rest[-1] is not None
    return _product(x if is_transposed else out_shape, w)


@register_flop_formula(_ops.conv_backward)
def _conv_backward_flops(dy: Shape, _: Any, w: Shape, x: Shape, *rest: Any, out_shape: Any) -> int:
    is_transposed = rest[-1] is not None
    return _product(x if is_transposed else dy, w) * _count(out_shape[:2])


@register_flop_formula(_ops.linear)
def _linear_flops(x: Shape, w: Shape, *_: Any, out_shape: Shape) -> int:
    return _product(out_shape, w)


@register_flop_formula(_ops.linear_backward)
def _linear_backward_flops(dy: Shape, x: Shape, w: Shape, *_: Any, out_shape: Any) -> int:
    return _product(dy, w) * _count(out_shape[:2])


@register_flop_formula(_ops.deform_conv2d)
def _deform_conv_flops(*args: Any, out_shape: Shape) -> int:
    return _product(out_shape, args[3])


@register_flop_formula(_ops.deform_conv2d_backward)
def _deform_conv_backward_flops(dy: Shape, *args: Any, out_shape: Any) -> int:
    # The gradients of x, the offsets and the mask share one product.
    return _product(dy, args[3]) * (min(_count(out_shape[:3]), 1) + _count(out_shape[3:4]))


@register_flop_formula(_ops.scaled_dot_product_attention)
def _attention_flops(q: Shape, k: Shape, v: Shape, *_: Any, out_shape: Shape) -> int:
    return 2 * prod(out_shape[:-1]) * k[-2] * (q[-1] + v[-1])


@register_flop_formula(_ops.scaled_dot_product_attention_backward)
def _attention_backward_flops(dy: Shape, q: Shape, k: Shape, v: Shape, *_: Any, **__: Any) -> int:
    # The scores again, dq and dk; the weights' gradient and dv.
    return 2 * prod(dy[:-1]) * k[-2] * (3 * q[-1] + 2 * v[-1])


def _count(gradients: Sequence[Shape | None]) -> int:
    return sum(shape is not None for shape in gradients)

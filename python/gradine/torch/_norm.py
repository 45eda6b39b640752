"""Batch normalisation."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import empty, empty_if, is_channels_last
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import Pullback, define


def _gradient(
    needs: Sequence[bool], result: Any, x: Tensor, weight: Tensor | None, *rest: Any
) -> Pullback:
    training, _, eps = rest[-3:]
    options = is_channels_last(x), needs[:3], training, eps
    # With running statistics dx is dy, scaled, so a frozen layer keeps no activation alive.
    saved = x if training or needs[1] else None, weight, result[1], result[2]
    return saved, lambda dy, *saved: _backward(dy, *saved, *options)


@define(
    "batch_norm(Tensor x, Tensor? weight, Tensor? bias, Tensor? running_mean, "
    "Tensor? running_var, bool training, float momentum, float eps) "
    "-> (Tensor, Tensor, Tensor, Tensor?, Tensor?)",
    _gradient,
)
def _forward(
    run: Run,
    x: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> Tensors:
    """y, the mean and inverse deviation that made it, and the next running statistics."""
    mean = x.new_empty(x.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
    results = (
        empty(x, x.shape, is_channels_last(x)),
        mean,
        torch.empty_like(mean),
        empty_if(running_mean, training),
        empty_if(running_var, training),
    )
    inputs = x, weight, bias, running_mean, running_var
    run("batch_norm", inputs, results, training=training, momentum=momentum, epsilon=eps)
    return results


@define(
    "batch_norm_backward(Tensor dy, Tensor? x, Tensor? weight, Tensor mean, "
    "Tensor inverse_deviation, bool channels_last, bool[3] needs, bool training, float eps) "
    "-> (Tensor?, Tensor?, Tensor?)"
)
def _backward(
    run: Run,
    dy: Tensor,
    x: Tensor | None,
    weight: Tensor | None,
    mean: Tensor,
    inverse_deviation: Tensor,
    channels_last: bool,
    needs: Sequence[bool],
    training: bool,
    eps: float,
) -> Tensors:
    """`x` may be None where no gradient depends on it."""
    dx = empty(dy, dy.shape, channels_last) if needs[0] else None
    gradients = dx, empty_if(mean, needs[1]), empty_if(mean, needs[2])
    inputs = dy if x is None else x, dy, weight, mean, inverse_deviation
    run("batch_norm_backward", inputs, gradients, training=training, epsilon=eps)
    return gradients


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    """As ``torch.nn.functional.batch_norm``."""
    rank = input.dim()
    if rank < 2:
        raise ValueError(f"batch_norm: input has shape {list(input.shape)}, expected [N, C, ...]")
    if training and input.numel() == 0:
        # A detector's heads may get no boxes. An empty batch has no statistics, and needs none.
        running_mean = running_var = input.new_ones(input.shape[1])
        training = False
    x = input if rank <= 5 else input.flatten(2)
    y, _, _, next_mean, next_var = _forward(
        x, weight, bias, running_mean, running_var, training, momentum, eps
    )
    if training and running_mean is not None:
        running_mean.copy_(next_mean)
    if training and running_var is not None:
        running_var.copy_(next_var)
    return y if rank <= 5 else y.view(input.shape)

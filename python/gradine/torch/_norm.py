"""Batch normalisation."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from gradine.torch._arguments import empty, empty_if, is_channels_last
from gradine.torch._autograd import Pullback
from gradine.torch._errors import InvalidArgument
from gradine.torch._launch import Run, Tensors
from gradine.torch._library import define


def _gradient(
    training: bool, needs: Sequence[bool], results: Any, x: Tensor, weight: Any, *rest: Any
) -> Pullback:
    options = is_channels_last(x), needs[:3], training, rest[-1]
    # With running statistics dx is dy, scaled, so a frozen layer keeps no activation alive.
    saved = x if training or needs[1] else None, weight, results[1], results[2]
    return saved, lambda dy, *saved: _backward(dy, *saved, *options)


def _forward(training: bool, run: Run, x: Tensor, *args: Any) -> Tensors:
    """y, and the mean and inverse deviation that made it."""
    weight, bias, *running, momentum, eps = args
    mean = x.new_empty(x.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
    results = empty(x, x.shape, is_channels_last(x)), mean, torch.empty_like(mean)
    inputs, outputs = (x, weight, bias, *running), (*results, *running) if training else results
    run("batch_norm", inputs, outputs, training=training, momentum=momentum, epsilon=eps)
    return results


def _define_mode(name: str, running: str, training: bool) -> Callable[..., Any]:
    schema = (
        f"{name}(Tensor x, Tensor? weight, Tensor? bias, {running}, float momentum, float eps) "
        "-> (Tensor, Tensor, Tensor)"
    )
    return define(schema, partial(_gradient, training))(partial(_forward, training))


# Two operators, because only one of them writes to its arguments.
_evaluate = _define_mode("batch_norm", "Tensor? running_mean, Tensor? running_var", False)
_train = _define_mode(
    "batch_norm_training", "Tensor(a!)? running_mean, Tensor(b!)? running_var", True
)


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
        raise InvalidArgument(
            f"batch_norm: input has shape {list(input.shape)}, expected [N, C, ...]"
        )
    for name, running in (("running_mean", running_mean), ("running_var", running_var)):
        if running is not None and running.requires_grad and torch.is_grad_enabled():
            raise NotImplementedError(f"batch_norm: {name} requires a gradient, and gets none")
    if training and input.numel() == 0:
        # A detector's heads may get no boxes. An empty batch has no statistics, and needs none.
        running_mean = running_var = input.new_ones(input.shape[1])
        training = False
    normalize = _train if training else _evaluate
    x = input if rank <= 5 else input.flatten(2)
    y = normalize(x, weight, bias, running_mean, running_var, momentum, eps)[0]
    return y if rank <= 5 else y.view(input.shape)

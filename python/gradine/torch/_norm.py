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


def _results(x: Tensor) -> tuple[Tensor, ...]:
    """y, and the mean and inverse deviation that make it."""
    mean = x.new_empty(x.shape[1], dtype=torch.promote_types(x.dtype, torch.float32))
    return empty(x, x.shape, is_channels_last(x)), mean, torch.empty_like(mean)


def _forward(training: bool, run: Run, x: Tensor, *args: Any) -> Tensors:
    weight, bias, *running, momentum, eps = args
    results = _results(x)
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
    "batch_norm_functional(Tensor x, Tensor? weight, Tensor? bias, Tensor? running_mean, "
    "Tensor? running_var, float momentum, float eps) -> (Tensor, Tensor, Tensor, Tensor?, Tensor?)",
    partial(_gradient, True),
)
def _functional(run: Run, x: Tensor, *args: Any) -> Tensors:
    """Training that returns the next running statistics, for a graph that writes to nothing."""
    *inputs, momentum, eps = args
    results = *_results(x), *[empty_if(running, True) for running in inputs[2:]]
    run("batch_norm", (x, *inputs), results, training=True, momentum=momentum, epsilon=eps)
    return results


def _train_and_copy(x: Tensor, weight: Any, bias: Any, *args: Any) -> Tensors:
    results = _functional(x, weight, bias, *args)
    for running, following in zip(args[:2], results[3:], strict=True):
        if running is not None:
            running.copy_(following)
    return results


def _gradients(dy: Tensor, mean: Tensor, channels_last: bool, needs: Sequence[bool]) -> Tensors:
    dx = empty(dy, dy.shape, channels_last) if needs[0] else None
    return dx, empty_if(mean, needs[1]), empty_if(mean, needs[2])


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
    gradients = _gradients(dy, mean, channels_last, needs)
    inputs = dy if x is None else x, dy, weight, mean, inverse_deviation
    run("batch_norm_backward", inputs, gradients, training=training, epsilon=eps)
    return gradients


@define(
    "normalize(Tensor x, Tensor? weight, Tensor mean, Tensor inverse_deviation, Tensor? bias, "
    "bool channels_last, str activation) -> Tensor"
)
def _activated(run: Run, x: Tensor, *args: Any) -> Tensor:
    """A batch norm and the activation which follows it, from statistics that are known."""
    *parameters, channels_last, activation = args
    y = empty(x, x.shape, channels_last)
    run("normalize", (x, None, *parameters), (y,), activation=activation)
    return y


@define(
    "normalize_backward(Tensor dy, Tensor x, Tensor? weight, Tensor mean, "
    "Tensor inverse_deviation, Tensor? bias, bool channels_last, bool[3] needs, bool training, "
    "str activation) -> (Tensor?, Tensor?, Tensor?)"
)
def _activated_backward(run: Run, dy: Tensor, x: Tensor, *args: Any) -> Tensors:
    """The gradients of a batch norm, from that of the activation which follows it."""
    weight, mean, inverse_deviation, bias, channels_last, needs, training, activation = args
    gradients = _gradients(dy, mean, channels_last, needs)
    inputs = x, dy, weight, mean, inverse_deviation, bias
    run("normalize_backward", inputs, gradients, activation=activation, training=training)
    return gradients


def _batch_norm(
    train: Callable[..., Any],
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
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
    normalize = train if training else _evaluate
    x = input if rank <= 5 else input.flatten(2)
    y = normalize(x, weight, bias, running_mean, running_var, momentum, eps)[0]
    return y if rank <= 5 else y.view(input.shape)


traceable_batch_norm = partial(_batch_norm, _train_and_copy)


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
    return _batch_norm(
        _train, input, running_mean, running_var, weight, bias, training, momentum, eps
    )

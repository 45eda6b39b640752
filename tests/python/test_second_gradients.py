"""Gradients of gradients, in expressions and in `gradine.torch.kernels`, against PyTorch."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from cases import CASES, assert_close, normal
from test_expressions import OPERATORS

import gradine as gr
from gradine.torch import kernels

REFUSED = "roi_", "deform_", "grid_sample", "scaled_dot_product_attention"
TWICE = [case for case in CASES if case.variables and not any(n in case.op for n in REFUSED)]


def second_gradients(case, function):
    """Of the sum of the squares of the first gradients, for the variables and for dy."""
    tensors = {
        n: torch.tensor(x, requires_grad=n in case.variables) for n, x in case.inputs.items()
    }
    leaves = [tensors[name] for name in case.variables]
    y = function(*tensors.values())
    dy = torch.tensor(np.random.default_rng(1).normal(size=y.shape), requires_grad=True)
    slopes = torch.autograd.grad(y, leaves, dy, create_graph=True)
    # The last term keeps the sum differentiable where the gradients are constant.
    total = sum(slope.square().sum() for slope in slopes) + 0 * dy.sum()
    return dy.detach().numpy(), torch.autograd.grad(total, [*leaves, dy], materialize_grads=True)


@pytest.mark.parametrize("case", TWICE, ids=lambda case: case.op)
def test_every_operator(case):
    dy, expected = second_gradients(case, case.peer)
    operands = case.inputs | {name: gr.parameter(case.inputs[name]) for name in case.variables}
    leaves, dy = [operands[name] for name in case.variables], gr.parameter(dy)
    y = (OPERATORS.get(case.op) or getattr(gr, case.op))(*operands.values(), **case.options)
    total = sum(gr.sum(slope * slope) for slope in gr.grad(y, leaves, dy))
    results = [[each.read() for each in gr.grad(total, [*leaves, dy])]]
    if case.op in kernels.__all__:
        kernel = getattr(kernels, case.op)
        results.append(second_gradients(case, lambda *xs: kernel(*xs, **case.options))[1])
    for gradients in results:
        for gradient, each in zip(gradients, expected, strict=True):
            assert_close(np.asarray(gradient), each)


def test_a_gradient_penalty_in_a_program():
    images = normal(3, 2, 8, 8)
    weights = normal(4, 2, 3, 3), normal(4), normal(4), normal(6, 4, 4, 4), normal(1, 6)

    x = torch.tensor(images, requires_grad=True)
    leaves = w1, scale, bias, w2, w3 = [torch.tensor(w, requires_grad=True) for w in weights]
    hidden = F.leaky_relu(F.group_norm(F.conv2d(x, w1, padding=1), 2, scale, bias), 0.2)
    score = F.linear(F.silu(F.conv2d(F.max_pool2d(hidden, 2), w2)).flatten(1), w3)
    (slope,) = torch.autograd.grad(score.sum(), x, create_graph=True)
    loss = score.mean() + 10 * (slope.flatten(1).norm(dim=1) - 1).square().mean()
    expected = loss.detach(), *torch.autograd.grad(loss, leaves)

    x = gr.constant(images)
    leaves = w1, scale, bias, w2, w3 = [gr.parameter(w) for w in weights]
    hidden = gr.leaky_relu(gr.group_norm(gr.conv(x, w1, padding=1), scale, bias, groups=2), 0.2)
    score = gr.linear(gr.flatten(gr.silu(gr.conv(gr.max_pool(hidden, 2), w2))), w3)
    slope = gr.grad(gr.sum(score), x)
    loss = gr.mean(score) + 10 * gr.mean((gr.sqrt(gr.sum(slope**2, (1, 2, 3))) - 1) ** 2)
    for actual, each in zip(
        gr.Program([loss, *gr.grad(loss, leaves)]).run(), expected, strict=True
    ):
        assert_close(actual, each)

"""`einsum` against PyTorch's, as a kernel call, an expression and a PyTorch operator."""

import numpy as np
import pytest
import torch
from cases import assert_close, normal

import gradine as gr
from gradine.torch import kernels

PROBLEMS = {
    "bhqd, bhkd -> bhqk": [(2, 3, 4, 5), (2, 3, 6, 5)],
    "bqc,bchw->bqhw": [(2, 300, 5), (2, 5, 3, 4)],
    "...ij,j...": [(2, 1, 3, 4), (4, 5)],
    "a...b->b...a": [(2, 3, 4, 5)],
    "...i->i": [(2, 3, 4)],
    "ii": [(4, 4)],
    "iji,jk->ki": [(3, 2, 3), (2, 5)],
    "bA": [(2, 3)],
    "ij,ij->i": [(3, 1), (3, 4)],
    "i,j,": [(3,), (4,), ()],
    "ab,bc,cd,de": [(6, 2), (2, 7), (7, 3), (3, 5)],
    "ij,jk": [(3, 0), (0, 2)],
}


def derivatives(function, equation, arrays):
    """The value, the gradients of the sum of its squares, and the same of theirs."""
    xs = [torch.tensor(array, requires_grad=True) for array in arrays]
    y = function(equation, *xs)
    first = torch.autograd.grad(y.square().sum(), xs, create_graph=True)
    second = torch.autograd.grad(sum(slope.square().sum() for slope in first), xs)
    return [each.detach().numpy() for each in (y, *first, *second)]


@pytest.mark.parametrize("equation", PROBLEMS)
def test_values_and_gradients(equation):
    arrays = [np.asarray(normal(*shape)) for shape in PROBLEMS[equation]]
    expected = derivatives(torch.einsum, equation, arrays)

    xs = [gr.parameter(array) for array in arrays]
    y = gr.einsum(equation, *xs)
    first = gr.grad(gr.sum(y * y), xs)
    second = gr.grad(sum(gr.sum(slope * slope) for slope in first), xs)
    for results in (
        gr.Program([y, *first, *second]).run(),
        derivatives(kernels.einsum, equation, arrays),
    ):
        for actual, each in zip(results, expected, strict=True):
            assert_close(actual, each)

    assert_close(gr.ops.einsum(equation, *arrays), expected[0])
    dy = np.asarray(2 * expected[0])
    assert_close(gr.ops.einsum_backward(equation, dy, *arrays, operand=0), expected[1])


def test_it_compiles():
    def function(a, b):
        return kernels.einsum("ij, kj -> ik", a, b)

    a, b = (torch.tensor(normal(3, 4), requires_grad=True) for _ in range(2))
    y = torch.compile(function, backend="aot_eager", fullgraph=True)(a, b)
    assert_close(torch.autograd.grad(y.sum(), a)[0], torch.ones(3, 3).double() @ b.detach())


def test_faults():
    with pytest.raises(ValueError, match="extent of 4 for 'j'"):
        gr.einsum("ij,jk", normal(2, 3), normal(4, 2))
    with pytest.raises(ValueError, match="missing"):
        gr.ops.einsum("i")
    with pytest.raises(TypeError, match="equation is ndarray"):
        gr.einsum(normal(2), "i")

"""`gradine.torch.kernels`: the operators that are made from their schemas alone."""

import pytest
import torch
from cases import CASES, SELECTIONS, assert_close, normal

import gradine as gr
from gradine.torch import kernels

OWN_CASES = [case for case in CASES if case.op in kernels.__all__]


def randn(*shape):
    return torch.tensor(normal(*shape))


def test_every_function_has_a_case():
    covered = {case.op for case in OWN_CASES} | SELECTIONS | {"einsum"}
    assert covered == set(kernels.__all__) - {"Sorted"}


@pytest.mark.parametrize("case", OWN_CASES, ids=lambda case: case.op)
def test_values_and_gradients(case):
    expected, dy, slopes = case.expected()
    inputs = {name: torch.tensor(x) for name, x in case.inputs.items()}
    leaves = [inputs[name].requires_grad_() for name in case.variables]
    for _ in range(2):  # The second call replays a recipe.
        y = getattr(kernels, case.op)(**inputs, **case.options)
        assert_close(y.detach().numpy(), expected)
        gradients = torch.autograd.grad(y, leaves, torch.tensor(dy))
        for gradient, slope in zip(gradients, slopes.values(), strict=True):
            assert_close(gradient.numpy(), slope)


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("gelu", [(2, 3)], ["tanh"]),
        ("sub", [(2, 3), (3,)], []),
        ("layer_norm", [(2, 3), (3,), (3,)], [-1, 1e-5]),
        ("sum", [(2, 3, 4)], [[1], True]),
    ],
)
def test_opcheck(name, shapes, options):
    leaves = [randn(*shape).requires_grad_() for shape in shapes]
    torch.library.opcheck(getattr(torch.ops.gradine, name).default, (*leaves, *options))


def test_elementwise_operators_compile_once_for_all_sizes():
    graphs = []

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    def function(a, b):
        return kernels.leaky_relu(kernels.mul(a, b), 0.2)

    compiled = torch.compile(function, backend=backend, fullgraph=True, dynamic=True)
    for rows, columns in (3, 5), (4, 7):
        a, b = randn(rows, columns), randn(columns)
        assert_close(compiled(a, b), torch.nn.functional.leaky_relu(a * b, 0.2))
    assert len(graphs) == 1


def test_other_operators_compile_anew_for_each_size():
    compiled = torch.compile(kernels.matmul, backend="aot_eager", fullgraph=True, dynamic=True)
    for rows in 3, 4:
        a, b = randn(rows, 5), randn(5, 2)
        assert_close(compiled(a, b), a @ b)


def test_the_library_checks_the_arguments():
    with pytest.raises(ValueError, match="3 columns do not meet 4 rows"):
        kernels.matmul(randn(2, 3), randn(4, 5))
    with pytest.raises(NotImplementedError, match="torch.complex128"):
        kernels.relu(randn(2).cdouble())


def test_the_results_are_those_of_the_kernel_call():
    x = randn(2, 3, 4, 5).float().to(memory_format=torch.channels_last)
    y = kernels.group_norm(x, groups=3)
    assert y.stride() == x.stride()
    assert torch.equal(y, torch.from_numpy(gr.ops.group_norm(x, groups=3).y))

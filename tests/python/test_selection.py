"""Comparisons, integers, sorting and scatters against PyTorch, through all three front ends."""

import numpy as np
import pytest
import torch
from cases import SELECTIONS, assert_close

import gradine as gr
from gradine.torch import kernels

SEEDS = range(4)


def draw(random, shape, dtype="float64"):
    """Many ties and zeros, and for floats also halves, infinities and NaN."""
    values = random.integers(-6, 7, shape)
    if dtype != "float64":
        return (values > 0 if dtype == "bool" else values).astype(dtype)
    special = random.choice([np.nan, np.inf, -np.inf, -0.0], shape)
    return np.where(random.random(shape) < 0.1, special, values / 2)


def listed(results):
    return list(results) if isinstance(results, tuple) else [results]


def agree(op, peer, *inputs, **options):
    tensors = [torch.tensor(x) for x in inputs]
    expected = [each.numpy() for each in listed(peer(*tensors))]
    results = [getattr(gr.ops, op)(*inputs, **options), getattr(kernels, op)(*tensors, **options)]
    if hasattr(gr, op):
        results.append(getattr(gr, op)(*inputs, **options))
    for result in results:
        for got, wanted in zip(listed(result), expected, strict=True):
            np.testing.assert_array_equal(np.asarray(got), wanted, strict=True)


UNARY = {op: getattr(torch, op) for op in ["floor", "ceil", "round", "trunc", "logical_not"]}
UNARY |= {"is_nan": torch.isnan, "is_inf": torch.isinf}
BINARY = {"equal": torch.eq, "logical_and": torch.logical_and, "logical_or": torch.logical_or}
BINARY |= {
    op: getattr(torch, op)
    for op in ["not_equal", "less", "less_equal", "greater", "greater_equal", "logical_xor"]
}


def test_every_selection_is_tested_here():
    below = {"floor_divide", "any", "all", "argmax", "argmin", "argsort", "sort", "topk"}
    assert {*UNARY, *BINARY, *below} == SELECTIONS


@pytest.mark.parametrize("dtype", ["float64", "int32"])
@pytest.mark.parametrize("op", UNARY)
def test_functions_of_one_tensor(op, dtype):
    agree(op, UNARY[op], draw(np.random.default_rng(0), (5, 37), dtype))


@pytest.mark.parametrize("types", [("float64",) * 2, ("int64", "float64"), ("bool", "int32")])
@pytest.mark.parametrize("op", BINARY)
def test_comparisons_and_logic(op, types):
    random = np.random.default_rng(0)
    agree(op, BINARY[op], draw(random, (5, 37), types[0]), draw(random, (37,), types[1]))


@pytest.mark.parametrize("op", ["floor_divide", "remainder", "fmod"])
def test_division_of_floats(op):
    random = np.random.default_rng(0)
    agree(op, getattr(torch, op), draw(random, (9, 37)), draw(random, (37,)) / 10)


@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
@pytest.mark.parametrize(
    "op", ["add", "sub", "mul", "floor_divide", "remainder", "fmod", "maximum", "minimum", "pow"]
)
def test_integers_over_their_whole_range(op, dtype):
    random, limits = np.random.default_rng(0), np.iinfo(dtype)
    a, b = random.integers(limits.min, limits.max, (2, 200), dtype, endpoint=True)
    b = b >> random.integers(0, limits.bits - 1, 200, dtype)
    agree(op, getattr(torch, op), a, np.where(b == 0, 1, b).astype(dtype))


@pytest.mark.parametrize("dtype", ["float64", "int32", "bool"])
@pytest.mark.parametrize("seed", SEEDS)
def test_reductions_and_sorting(seed, dtype):
    random = np.random.default_rng(seed)
    x = draw(random, random.permutation([2, 3, 90]), dtype)
    axis, keep, down = int(random.integers(-3, 3)), bool(seed & 1), bool(seed & 2)
    for op, peer in {
        "any": "any",
        "all": "all",
        "sum": "sum",
        "max": "amax",
        "min": "amin",
    }.items():
        agree(op, lambda x, f=peer: getattr(x, f)(axis, keep), x, axes=axis, keep_dims=keep)
    agree("cumsum", lambda x: x.cumsum(axis), x, axis=axis)
    for op in "argmax", "argmin":
        agree(op, lambda x, f=op: getattr(x + 0, f)(axis, keep), x, axis=axis, keep_dims=keep)
        agree(op, lambda x, f=op: getattr(x + 0, f)(), x)

    def stable(x):
        return x.sort(dim=axis, descending=down, stable=True)

    agree("sort", stable, x, axis=axis, descending=down)
    agree("argsort", lambda x: stable(x).indices, x, axis=axis, descending=down)
    k = min(x.shape[axis], 5)
    agree(
        "topk",
        lambda x: tuple(each.narrow(axis, 0, k) for each in stable(x)),
        x,
        k=k,
        axis=axis,
        largest=down,
    )


def differentiates(function, peer, *inputs):
    """`function(module, *operands)` has the values and the gradients of `peer`."""
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    expected = peer(*tensors)
    dy = torch.tensor(np.random.default_rng(1).normal(size=expected.shape))
    slopes = torch.autograd.grad(expected, tensors, dy)
    leaves = [gr.parameter(x) for x in inputs]
    y = function(gr, *leaves)
    assert_close(y.read(), expected.detach())
    for got, slope in zip(gr.grad(y, leaves, dy), slopes, strict=True):
        assert_close(got.read(), slope)
    through_torch = torch.autograd.grad(function(kernels, *tensors), tensors, dy)
    for got, slope in zip(through_torch, slopes, strict=True):
        assert_close(got.numpy(), slope)


def test_steps_have_a_gradient_of_zero():
    a, b = np.random.default_rng(0).normal(size=(2, 9))
    differentiates(lambda m, x: m.round(x), torch.round, a)
    differentiates(
        lambda m, a, b: m.floor_divide(a, b), lambda a, b: a.div(b, rounding_mode="floor"), a, b
    )


def test_gradients_of_sorting():
    x = np.random.default_rng(0).normal(size=(3, 40, 2))
    differentiates(lambda m, x: m.sort(x, 1).values, lambda x: x.sort(1).values, x)
    differentiates(lambda m, x: m.topk(x, 4, 1).values, lambda x: x.topk(4, 1).values, x)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize(
    ("reduction", "name"), [("add", "sum"), ("mul", "prod"), ("max", "amax"), ("min", "amin")]
)
def test_scatters_with_duplicates_ties_and_zeros(reduction, name, seed):
    random = np.random.default_rng(seed)
    x, updates = (random.integers(-2, 3, shape).astype(float) for shape in [(4, 5), (3, 11)])
    indices = torch.tensor(random.integers(0, 5, (3, 11)))
    differentiates(
        lambda m, x, updates: m.scatter_elements(x, indices, updates, 1, reduction=reduction),
        lambda x, updates: x.scatter_reduce(1, indices, updates, name),
        x,
        updates,
    )


def test_numbers_in_kernel_calls_stay_exact():
    large = np.array([2**62 + 1])
    assert gr.ops.add(large, 2**61 + 1).tolist() == [2**62 + 2**61 + 2]
    assert gr.ops.equal(large, 2**62).tolist() == [False]
    assert gr.ops.where(np.array([True, False]), 1, 0).dtype == np.int64

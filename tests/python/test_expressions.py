"""Expressions and their gradients."""

import inspect
import operator

import numpy as np
import pytest
from cases import CASES, assert_close, normal, positive

import gradine as gr

OPERATORS = {
    "neg": operator.neg,
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": operator.truediv,
    "pow": operator.pow,
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_values_and_gradients(case):
    expected, dy, slopes = case.expected()
    operands = case.inputs | {name: gr.parameter(case.inputs[name]) for name in case.variables}
    y = (OPERATORS.get(case.op) or getattr(gr, case.op))(*operands.values(), **case.options)
    assert (y.shape, y.dtype) == (expected.shape, "f64")
    assert_close(y.read(), expected)
    gradients = gr.grad(y, [operands[name] for name in case.variables], dy)
    for gradient, slope in zip(gradients, slopes.values(), strict=True):
        assert_close(gradient.read(), slope)


def test_expressions_have_the_defaults_of_their_kernels():
    names = [name for name in gr.info().operators if hasattr(gr, name)]
    assert len(names) > 50
    for name in names:
        kernel = inspect.signature(getattr(gr.ops, name)).parameters
        for each in inspect.signature(getattr(gr, name)).parameters.values():
            if each.default is not each.empty:
                assert each.default == kernel[each.name].default, (name, each.name)


@pytest.mark.parametrize("name", ["add", "sub", "mul", "truediv", "pow"])
@pytest.mark.parametrize("other", [2, 0.3, np.float32(0.5), positive(4)], ids=str)
def test_arithmetic_with_numbers_and_arrays_on_either_side(name, other):
    function, x = getattr(operator, name), positive(3, 4)
    assert_close(function(gr.constant(x), other).read(), function(x, other))
    assert_close(function(other, gr.constant(x)).read(), function(other, x))


def test_the_remaining_operators():
    a, b = normal(3, 4), normal(4, 2)
    assert_close((gr.constant(a) @ b).read(), a @ b)
    assert_close((a @ gr.constant(b)).read(), a @ b)
    assert np.array_equal(abs(gr.constant(a)), np.abs(a))
    assert np.array_equal(gr.maximum(gr.constant(a), 0.1), np.maximum(a, 0.1))


def test_shapes_layouts_and_types():
    values = normal(2, 3, 4, 5)
    x = gr.parameter(values)
    blocked = gr.to_layout(x, "nChw4c")
    assert blocked.layout == "nChw4c" and np.array_equal(blocked, values)
    assert np.array_equal(gr.cast(x, np.float16).read(), values.astype(np.float16))
    assert np.array_equal(gr.flatten(x), values.reshape(2, -1))
    assert np.array_equal(gr.gather(x, 1, axis=1), values[:, 1])
    assert gr.broadcast(x, (2, 2, 3, 4, 5)).shape == (2, 2, 3, 4, 5)
    first, second = gr.split(x, 1, parts=2)
    swapped = gr.concat([second, gr.detach(first)], 1)
    assert np.array_equal(swapped, values[:, [2, 0, 1]])
    assert gr.grad(gr.sum(swapped), x).read()[0, :, 0, 0].tolist() == [0, 0, 1]
    y, positions = gr.max_pool_with_positions(x, output_size=1)
    assert np.array_equal(positions.read()[..., 0, 0], values.reshape(2, 3, -1).argmax(2))
    assert np.array_equal(y, values.max((2, 3), keepdims=True))


def test_suppression():
    boxes = gr.constant([[0, 0, 4, 4], [0, 0, 4, 5], [6, 6, 8, 8]], "f32")
    scores = gr.constant([0.5, 0.9, 0.1])
    keep, count = gr.nms(boxes, scores)
    assert keep.read().tolist() == [1, 2, -1] and count.read() == 2
    assert gr.batched_nms(boxes, scores, gr.constant([0, 1, 0])).keep.read().tolist() == [1, 0, 2]


def test_the_types_of_leaves():
    leaves = [1, 0.5, [1, 2], [0.5], np.float64(1), np.zeros(2, np.uint8)]
    assert [gr.constant(x).dtype for x in leaves] == ["f32", "f32", "i64", "f32", "f64", "u8"]
    assert float(gr.constant(0.1, "f64")) == 0.1


def test_a_write_recomputes_and_leaves_earlier_readings_alone():
    x = gr.input((2,))
    y = x * x
    x.write([1, 2])
    before = y.read()
    x.write(np.array([3.0, 4.0]))
    assert (before.tolist(), y.read().tolist()) == ([1, 4], [9, 16])
    x.resize((3,))
    assert y.shape == (3,)
    x.write([1, 2, 3])
    assert y.read("i32").tolist() == [1, 4, 9]


def test_an_expression_keeps_the_scope_that_it_was_built_in():
    x = gr.constant([1 + 2**-10])
    with gr.scope(precision="bf16"):
        y = gr.relu(x)
    assert (y.dtype, gr.abs(y).dtype, gr.abs(x).dtype) == ("bf16", "bf16", "f32")
    assert y.read().dtype == np.float32 and y.read() == 1


def test_gradient_descent_fits_a_line():
    x = normal(64, 3)
    w = gr.parameter(np.zeros((1, 3)))
    loss = gr.mse_loss(gr.linear(x, w), x @ [[1.0], [-2.0], [0.5]])
    following = w - 0.3 * gr.grad(loss, w)
    for _ in range(100):
        w.write(following.storage())
    assert_close(w.read(), np.array([[1, -2, 0.5]]))


def test_a_long_chain_needs_no_recursion():
    y = x = gr.parameter(0)
    for _ in range(5000):
        y = y + 1
    assert (float(y), float(gr.grad(y, x))) == (5000, 1)


def test_dropouts_that_share_a_state_have_masks_of_their_own():
    ones, state = np.ones(64, np.float32), np.array([7, 0])
    shared = gr.parameter(state)
    uses = [gr.dropout(ones, shared) for _ in range(3)]
    assert len({use.read().tobytes() for use in uses}) == 3
    for stream, use in enumerate(uses):
        assert np.array_equal(use.read(), gr.ops.dropout(ones, state, stream=stream).y)


@pytest.mark.parametrize(
    ("name", "own"), [("fp16", "f16"), ("half", "f16"), ("FP32", "f32"), ("bfloat16", "bf16")]
)
def test_types_and_precisions_have_the_names_that_people_type(name, own):
    assert gr.input((1,), name).dtype == own
    with gr.scope(precision=name, device="CPU"):
        assert gr.relu(gr.input((1,))).dtype == own

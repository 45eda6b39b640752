"""Arrays cross without a copy, in every type and at any strides."""

import gc
import sys
import tracemalloc
import weakref

import hypothesis
import ml_dtypes
import numpy as np
import pytest
import torch
from cases import normal
from hypothesis import strategies as st

import gradine as gr
from gradine import _core, ops


@st.composite
def views(draw, shape):
    """A buffer of -1, and a view of it that is permuted, stepped and perhaps reversed."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([-2, -1, 1, 3])) for _ in shape]
    dtype = draw(st.sampled_from([np.float16, np.float32, np.float64]))
    buffer = np.full([shape[axis] * abs(steps[axis]) for axis in order], -1, dtype)
    stepped = tuple(slice(None, None, step) for step in steps)
    return buffer, buffer.transpose(np.argsort(order))[(*stepped, ...)]


@hypothesis.settings(derandomize=True, deadline=None, database=None)
@hypothesis.given(st.data(), st.lists(st.integers(0, 5), max_size=5))
def test_any_strides_in_and_out(data, shape):
    (_, x), (buffer, y) = data.draw(views(shape)), data.draw(views(shape))
    x[...] = np.arange(x.size).reshape(shape) % 64 - 9
    assert ops.relu(x, y=y) is y
    assert np.array_equal(y, np.maximum(x, 0))
    assert np.count_nonzero(buffer != -1) == y.size


def test_read_only_and_broadcast_inputs():
    x = np.broadcast_to(normal(1, 3, 1, 5), (2, 3, 4, 5))
    assert not x.flags.writeable
    w = normal(2, 3, 3, 3)
    assert np.array_equal(ops.conv(x, w), ops.conv(x.copy(), w))


def test_an_input_is_not_copied():
    x = np.broadcast_to(np.float32(2), (2**20, 2**20))  # Four terabytes, if it were.
    assert ops.slice(x, begin=(5, 5), end=(6, 7)).tolist() == [[2, 2]]


def test_a_result_is_not_copied():
    x = np.ones(2**20, np.float32)
    tracemalloc.start()
    y = ops.relu(x)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < x.nbytes / 8 and y.flags.writeable and not y.flags.owndata


@pytest.mark.parametrize(
    "name", ["float16", "bfloat16", "float32", "float64", "int32", "int64", "uint8", "bool"]
)
def test_every_type_goes_from_pytorch_and_back(name):
    x = torch.arange(24).reshape(2, 3, 4).to(getattr(torch, name)).permute(2, 0, 1)
    y = torch.from_dlpack(ops.reorder(x, True))
    assert y.dtype == x.dtype and y.stride() == x.stride() and torch.equal(x, y)
    assert gr.input((), x.dtype).dtype == gr.constant(x).dtype


def test_bfloat16_results_are_tensors_that_share_their_memory():
    y = ops.neg(np.array([1, -2.5], ml_dtypes.bfloat16))
    assert isinstance(y, gr.Tensor) and repr(y).startswith("<gradine.Tensor 2")
    assert (y.shape, y.dtype, y.device) == ((2,), "bf16", "cpu")
    torch.from_dlpack(y)[0] = 7
    assert np.asarray(y).tolist() == y.read().tolist() == [7, 2.5]
    out = np.zeros(2, ml_dtypes.bfloat16)
    assert ops.neg(y, y=out).tolist() == [-7, -2.5]


def test_a_layout_that_is_given_out_is_taken_back():
    for shape, layout in [((2, 3), None), ((2, 3), (1, 2)), ((2, 3), (6, 2)), ((), None)]:
        x = gr.wrap(normal(12), shape, layout)
        y = ops.reorder(x, ops.make(layout=x.layout))
        assert y.strides == np.from_dlpack(x).strides and np.array_equal(y, x)


def test_blocked_layouts():
    memory = normal(2, 2, 3, 3, 4)
    x = gr.wrap(memory, (2, 8, 3, 3), "nChw4c")
    memory += 1
    logical = memory.transpose(0, 1, 4, 2, 3).reshape(x.shape)
    y = ops.relu(x)
    assert y.layout == "nChw4c" and np.array_equal(y, np.maximum(logical, 0))
    assert ops.reorder(y, ops.make(layout="nhwc")).strides == (576, 8, 192, 64)
    ops.neg(x, y=x)
    assert np.array_equal(memory[:, 0], -logical[:, :4].transpose(0, 2, 3, 1))
    with pytest.raises(BufferError, match="blocked"):
        torch.from_dlpack(x)


def test_a_plain_tensor_is_a_numpy_view_unless_copied():
    memory = np.zeros(6, np.float32)
    x = gr.wrap(memory, (2, 3))
    assert np.shares_memory(np.asarray(x), memory) and np.shares_memory(np.from_dlpack(x), memory)
    assert not np.shares_memory(np.array(x), memory)
    assert np.asarray(x, np.float64).dtype == np.float64


def test_bind_shares_the_array_and_keeps_it_alive():
    array = normal(4, 6)[::-1, ::2]
    alive = weakref.ref(array)
    x = gr.input((1,))
    x.bind(array)
    view = x.storage()
    assert np.shares_memory(view, array) and view.strides == array.strides
    assert not view.flags.writeable
    x.write(np.ones((4, 3)))
    assert array.sum() == 12
    del array, view
    gc.collect()
    assert alive() is not None and float(gr.sum(x)) == 12
    del x
    assert alive() is None


def test_storage_outlives_its_expression():
    view = (gr.constant(np.ones(1000)) + 1).storage()
    others = [ops.neg(np.ones(1000)) for _ in range(4)]
    assert view.sum() == 2000 and not any(np.shares_memory(view, each) for each in others)


def test_calls_keep_no_references():
    x, y = normal(3), normal(3)
    before = sys.getrefcount(x), sys.getrefcount(y)
    ops.relu(x, y=y)
    with pytest.raises(ValueError):
        ops.softmax(x, 4, y=y)
    assert (sys.getrefcount(x), sys.getrefcount(y)) == before


def test_a_plan_runs_on_capsules_or_at_addresses_with_the_callers_scratch():
    x, w = torch.ones(1, 2, 4, 4), torch.ones(3, 2, 3, 3)
    plan = _core.Plan("conv", [_core.Spec(x.shape), w, None], [None], {})
    y = torch.empty_strided(plan.outputs[0].shape, plan.outputs[0].strides)
    plan.run([torch.to_dlpack(x), w], [torch.to_dlpack(y)])
    assert y.unique().tolist() == [18]
    scratch = torch.zeros(plan.scratch_bytes, dtype=torch.uint8)
    plan.run_at([x.mul_(2).data_ptr(), w.data_ptr(), 0], [y.data_ptr()], scratch.data_ptr())
    assert y.unique().tolist() == [36] and scratch.any()
    with pytest.raises(ValueError, match="is null"):
        plan.run_at([0, w.data_ptr()], [y.data_ptr()])

"""gradine.ops against PyTorch and NumPy."""

import inspect

import numpy as np
import pytest
import torch
import torchvision
from cases import CASES, SELECTIONS, assert_close, normal, positive

import gradine as gr
from gradine import _core, ops


def backward_kernels(op):
    return [name for name in dir(ops) if name.startswith(f"{op}_backward")]


def forward(case):
    """All of the case's results, by name."""
    kernel = getattr(ops, case.op)
    names = getattr(inspect.signature(kernel).return_annotation, "_fields", None)
    if names is None:
        return {"y": kernel(**case.inputs, **case.options)}
    wanted = {name: True for name in names if not name.startswith("next_")}
    return kernel(**case.inputs, **wanted, **case.options)._asdict()


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_values(case):
    y = forward(case)["y"]
    assert type(y) is np.ndarray
    assert_close(y, case.expected()[0])


@pytest.mark.parametrize(
    ("case", "name"),
    [pytest.param(case, name, id=name) for case in CASES for name in backward_kernels(case.op)],
)
def test_gradients(case, name):
    _, dy, slopes = case.expected()
    slopes = {f"d{each}": slope for each, slope in slopes.items()}
    known = {**case.inputs, **forward(case), **case.options, "dy": dy, "dloss": dy}
    known |= {each: tuple(slope.shape) for each, slope in slopes.items()}
    parameters = inspect.signature(getattr(ops, name)).parameters

    results = getattr(ops, name)(**{each: known[each] for each in parameters if each in known})

    outputs = [each for each in parameters if each in slopes]
    for output, result in zip(outputs, results if len(outputs) > 1 else [results], strict=True):
        assert_close(result, slopes[output])


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.op)
def test_the_defaults_are_the_librarys(case, monkeypatch):
    plan = _core.Plan
    compared = []

    def spy(op, inputs, outputs, options, *context, **device):
        given = {name: value for name, value in options.items() if name in case.options}
        declared = plan(op, inputs, outputs, options, *context, **device)
        if op.startswith(case.op):
            assert str(declared) == str(plan(op, inputs, outputs, given, *context, **device))
            compared.append(op)
        return declared

    monkeypatch.setattr(_core, "Plan", spy)
    if case.op != "dropout":  # Its peer calls the kernel.
        for name in backward_kernels(case.op):
            test_gradients(case, name)
    forward(case)
    assert case.op in compared


def test_every_operator_has_a_kernel_call_and_a_test():
    operators = set(gr.info().operators)
    assert operators <= set(dir(ops))
    covered = {name for case in CASES for name in [case.op, *backward_kernels(case.op)]}
    covered |= {name for op in SELECTIONS for name in [op, *backward_kernels(op)]}
    below = "adamw_step batched_nms broadcast concat concat_backward nms reorder sgd_step sum_to"
    elsewhere = {"einsum", "einsum_backward", "ema_step"}
    assert operators - covered - elsewhere == set(below.split())


def test_copies():
    x = normal(2, 6)
    assert np.array_equal(ops.reorder(x, ops.make(dtype=np.float16)), x.astype(np.float16))
    assert np.array_equal(ops.broadcast(x, (3, 2, 6)), np.broadcast_to(x, (3, 2, 6)))
    assert_close(ops.sum_to(x, (2, 1)), x.sum(1, keepdims=True))
    left, right = ops.split(x, 1, sizes=(2, 4))
    assert np.array_equal(left, x[:, :2]) and np.array_equal(right, x[:, 2:])
    assert np.array_equal(ops.concat([left, right], 1), x)
    assert np.array_equal(ops.concat_backward(x, [left], 1, dx=right.shape), right)


@pytest.mark.parametrize("count", [0, 40])
def test_suppression(count):
    corners = 10 * positive(count, 2)
    boxes, scores = np.hstack([corners, corners + 4]), normal(count)
    classes = np.arange(count) % 3
    peers = [torch.tensor(each) for each in (boxes, scores, classes)]
    assert ops.nms(boxes, scores, 0.3).tolist() == torchvision.ops.nms(*peers[:2], 0.3).tolist()
    kept = ops.batched_nms(boxes, scores, classes)
    assert kept.dtype.type is np.int64
    assert kept.tolist() == torchvision.ops.batched_nms(*peers, 0.5).tolist()


@pytest.mark.parametrize("kind", ["sgd", "adamw"])
def test_optimizers_update_in_place(kind):
    w, first, second = normal(9), np.zeros(9), np.zeros(9)
    peer = torch.tensor(w)
    optimizer = (
        torch.optim.SGD([peer], 0.1, 0.9) if kind == "sgd" else torch.optim.AdamW([peer], 0.1)
    )
    for step in (1, 2, 3):
        dw = normal(9)
        peer.grad = torch.tensor(dw)
        optimizer.step()
        if kind == "sgd":
            ops.sgd_step(w, dw, first, 0.1)
        else:
            ops.adamw_step(w, dw, first, second, 0.1, step=step)
    assert_close(w, peer)


def test_optional_results_are_skipped_unless_asked_for():
    x = normal(1, 1, 4, 4)
    assert ops.max_pool(x, 2).positions is None
    y, positions = ops.max_pool(x, 2, positions=True)
    assert np.array_equal(x.ravel()[positions], y)
    assert ops.mul_backward(x, x, x, db=False).db is None


def test_accumulate_adds_to_the_array():
    x, total = normal(5), np.ones(5)
    assert ops.neg(x, y=ops.accumulate(total)) is total
    assert_close(total, 1 - x)


def test_running_statistics_advance_in_place():
    x, mean, variance = normal(8, 3), np.zeros(3), np.ones(3)
    ops.batch_norm(
        x, None, None, mean, variance, next_mean=mean, next_variance=variance, training=True
    )
    assert_close(mean, 0.1 * x.mean(0))
    assert_close(variance, 0.9 + 0.1 * x.var(0, ddof=1))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("number", [0.1, 3, np.float64(0.1), np.int64(3)])
def test_a_number_keeps_the_arrays_type(dtype, number):
    y = ops.mul(np.full(3, 2, dtype), number)
    assert y.dtype == dtype and y[0] == dtype(2 * number)


def test_options_may_be_numpy_values():
    x = normal(1, 1, 6, 6)
    y = ops.avg_pool(
        x, np.array([2, 3]), np.int32(2), np.array([[0, 1], [1, 0]]), round_up=np.True_
    )
    assert np.array_equal(y, ops.avg_pool(x, (2, 3), 2, ((0, 1), (1, 0)), round_up=True))


def test_scopes_nest_and_end():
    x = np.ones(3, np.float32)
    with gr.scope(precision="f16"), gr.scope(threads=1):
        assert ops.relu(x).dtype == np.float16
    assert ops.relu(x).dtype == np.float32


def test_the_bits_do_not_depend_on_the_threads():
    x, dy = normal(2, 4, 16, 40, 40).astype(np.float32)
    results = set()
    for threads in (1, 2, 5):
        with gr.scope(threads=threads):
            results.add(ops.conv_backward_weights(x, dy, dw=(16, 16, 3, 3), padding=1).dw.tobytes())
    assert len(results) == 1

"""Operators and gradients that Python functions compute."""

import gc
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import assert_close, normal

import gradine as gr

softplus = gr.CustomOperator(
    "softplus",
    forward=lambda x: np.logaddexp(x, 0),
    gradient=lambda xs, ys, dys: [dys[0] * gr.sigmoid(xs[0])],
)


def test_an_operator_has_gradients_of_any_order_also_in_a_program():
    x = gr.input((2,), "f64")
    y = softplus(x)
    first = gr.grad(gr.sum(y), x)
    outputs = [y, first, gr.grad(gr.sum(first), x)]
    program = gr.Program(outputs)
    for point in normal(2), normal(3, 4).T:
        x.bind(point)
        slope = 1 / (1 + np.exp(-point))
        expected = np.log1p(np.exp(point)), slope, slope * (1 - slope)
        for output, run, each in zip(outputs, program.run(), expected, strict=True):
            assert_close(output.read(), each)
            assert_close(run, each)


def test_several_inputs_and_outputs_with_a_backward_pass_in_numpy():
    backward = gr.CustomOperator(
        "polar_backward",
        lambda x, y, r, dr, da: (x / r * dr - y / r**2 * da, y / r * dr + x / r**2 * da),
        infer=lambda x, y, *_: [x, y],
    )
    polar = gr.CustomOperator(
        "polar",
        lambda x, y: (np.hypot(x, y), np.arctan2(y, x), np.count_nonzero(x)),
        lambda xs, ys, dys: backward(*xs, ys[0], *dys[:2]),
        lambda x, y: [x, x, ((), np.int64)],
    )
    x, y = gr.parameter([3, 0], "f64"), gr.parameter([4, 2], "f64")
    radius, angle, count = polar(x, y)
    assert (radius.read().tolist(), count.read(), count.dtype) == ([5, 2], 1, "i64")
    slopes = gr.grad(gr.sum(angle), [x, y])
    assert_close(np.array(gr.Program(slopes).run()), np.array([[-0.16, -0.5], [0.12, 0]]))
    with pytest.raises(NotImplementedError, match="custom:polar_backward was given no gradient"):
        gr.grad(gr.sum(slopes[0]), x)


def test_with_gradient_takes_other_expressions_and_the_settings_of_its_own():
    x, factor = gr.parameter([0.4, 1.7]), gr.input(())
    y = gr.with_gradient(gr.round(x), [x], lambda xs, ys, dys: dys[0] * factor)
    loss = gr.sum(y)
    with gr.scope(precision="bf16"):
        slope = gr.grad(loss, x)
    factor.write(1.001)
    assert y.read().tolist() == [0, 2]
    assert np.array_equal(slope.read(), np.full(2, 1.001, np.float32))


def test_an_optimiser_steps_through_an_operator():
    w = gr.parameter([0.0, 1.0], "f64")
    loss, optimizer = gr.sum(softplus(w)), gr.Optimizer.sgd([w], 0.5, momentum=0)
    expected = w.read()
    for _ in range(2):
        assert optimizer.step(loss) == pytest.approx(np.logaddexp(expected, 0).sum())
        expected -= 0.5 / (1 + np.exp(-expected))
    assert_close(w.read(), expected)


def test_export_refuses_an_operator_by_name():
    with pytest.raises(NotImplementedError, match="custom:softplus"):
        gr.io.to_onnx(gr.nn.Sequential(softplus), (3,))


def test_forward_may_keep_and_change_its_arrays():
    kept = []

    def forward(x):
        kept.append(x)
        x += 1
        return x

    hidden = gr.relu(gr.parameter(np.ones(1000, np.float32)))
    program = gr.Program([gr.CustomOperator("next", forward)(hidden) + hidden])
    assert (program.run()[0] == 3).all()
    del program
    gr.release_cached_memory()
    assert (kept[0] == 2).all()


def test_an_exception_reaches_the_caller_and_spoils_nothing():
    def forward(x):
        if x[0] < 0:
            raise KeyError("negative")
        return 2 * x

    x = gr.parameter([-1.0])
    y = gr.CustomOperator("twice", forward, lambda *_: 1 / 0)(x)
    program = gr.Program([y])
    for action in y.read, program.run:
        with pytest.raises(KeyError, match="negative"):
            action()
    with pytest.raises(ZeroDivisionError):
        gr.grad(y, x)
    x.write([3])
    assert y.read() == program.run()[0] == 6


@pytest.mark.parametrize(
    ("error", "message", "members"),
    [
        (ValueError, r"output 0 has shape \(\), expected \(2,\)", [np.sum]),
        (ValueError, "forward gave 2 arrays, expected 1", [lambda x: (x, x)]),
        (TypeError, "output 0 is None", [lambda x: None]),
        (TypeError, "expected a list of pairs", [abs, None, lambda x: x]),
        (ValueError, "infer gave no outputs", [abs, None, lambda x: []]),
        (ValueError, "gave 0 gradients for 1 inputs", [abs, lambda *_: []]),
        (TypeError, "a gradient is str", [abs, lambda *_: ["x"]]),
    ],
)
def test_a_wrong_result_is_named(error, message, members):
    x = gr.parameter([1.0, 2.0])
    with pytest.raises(error, match=f"custom:wrong.*{message}"):
        y = gr.CustomOperator("wrong", *members)(x)
        y.read()
        gr.grad(y, x, x)


def test_forward_may_use_other_graphs_but_not_its_own():
    x = gr.parameter([1.0])
    assert gr.CustomOperator("other", lambda a: gr.relu(-a).read())(x).read() == 0
    with pytest.raises(ValueError, match="make that one of its inputs"):
        gr.CustomOperator("own", lambda a: x.read())(x).read()
    assert x.read() == 1


def test_the_functions_live_as_long_as_the_expressions():
    def forward(x):
        return x

    alive, x = weakref.ref(forward), gr.parameter([1.0])
    program = gr.Program([gr.CustomOperator("same", forward, lambda *_: None)(x)])
    del forward
    gc.collect()
    assert program.run()[0] == 1
    del program
    assert alive() is None


def test_gradients_on_two_threads_may_reach_for_each_others_graph():
    xs, both_inside = [gr.parameter([2.0]), gr.parameter([3.0])], threading.Barrier(2)

    def slope(own, other):
        def gradient(xs, ys, dys):
            both_inside.wait(60)
            return dys[0] * other

        return float(gr.grad(gr.with_gradient(own, [own], gradient), own))

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(slope, xs, reversed(xs))) == [3, 2]


def test_python_exits_while_a_daemon_thread_is_in_an_operator():
    script = """
import threading, time, gradine as gr
entered = threading.Event()
def forward(x):
    entered.set()
    time.sleep(0.001)
    return x
program = gr.Program([gr.CustomOperator("slow", forward)(gr.parameter([1.0]))])
threading.Thread(target=lambda: [program.run() for _ in range(10**9)], daemon=True).start()
entered.wait()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stderr) == (0, b"")


def test_a_result_is_not_truncated_to_the_type_of_the_first_input():
    with pytest.raises(TypeError, match="is f64, expected i64"):
        gr.CustomOperator("half", lambda i: i * 0.5)(gr.constant([1, 2, 3])).read()

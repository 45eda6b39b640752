"""Compiled expressions."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from cases import normal

import gradine as gr


def network():
    x, w = gr.input((2, 3, 8, 8)), gr.parameter(normal(4, 3, 3, 3))
    y = gr.relu(gr.conv(x, w))
    loss = gr.mean(y * y)
    x.write(normal(2, 3, 8, 8))
    return x, [y, loss, gr.grad(loss, w)]


def assert_agrees(results, outputs):
    for result, output in zip(results, outputs, strict=True):
        np.testing.assert_allclose(np.asarray(result), output.read(), rtol=1e-4, atol=1e-5)


def test_follows_shapes_and_leaves_earlier_results_alone():
    x, outputs = network()
    program = gr.Program(outputs)
    kept = []
    for number, size in enumerate([8, 5, 8, 11, 5]):
        x.bind(normal(2, 3, size, size) + number)
        results = program.run()
        assert_agrees(results, outputs)
        kept += [(result, result.copy()) for result in results]
    program.release()
    assert_agrees(program.run(), outputs)
    assert all((result == copy).all() for result, copy in kept)


def test_writes_into_arrays_of_any_strides_and_type():
    _, outputs = network()
    y = np.full((2, 4, 6, 12), np.nan)
    dw = torch.empty(4, 3, 3, 3)
    out = [y[..., ::-2], None, dw]
    results = gr.Program(outputs).run(out)
    assert results[0] is out[0]
    assert results[2] is dw
    assert_agrees(results, outputs)
    assert np.isnan(y[..., ::2]).all()
    assert dw._version > 0


def test_updates_a_bound_array_in_place():
    state = np.arange(4, dtype=np.float32).reshape(2, 2)
    x = gr.input(state.shape)
    x.bind(state)
    program = gr.Program([x @ x])
    expected = np.linalg.matrix_power(state, 4)
    program.run([state])
    program.run([state])
    assert (state == expected).all()


def test_tells_its_kernels_and_its_arena():
    _, outputs = network()
    program = gr.Program(outputs[:1])
    (kernel,) = program.kernels()
    assert kernel.problem.startswith("conv_and x=2x3x8x8")
    assert kernel.flops == 2 * (2 * 4 * 6 * 6) * 27
    assert program.planned_bytes() >= 4 * (2 * 4 * 6 * 6)


def test_threads_share_one():
    _, outputs = network()
    program = gr.Program(outputs)
    with ThreadPoolExecutor(4) as pool:
        for results in pool.map(lambda _: program.run(), range(16)):
            assert_agrees(results, outputs)


def test_refuses_before_it_writes():
    x = gr.parameter([1.0, 2.0])
    program = gr.Program([x + 1, x * 2])
    first = np.zeros(2, np.float32)
    for out, error, message in [
        ([first], ValueError, "out has 1 arrays, expected 2"),
        (np.zeros((2, 2)), TypeError, "expected a list of arrays"),
        ([first, np.zeros(3)], ValueError, r"output 1 has shape \[3\], expected \[2\]"),
        ([first, first], ValueError, "outputs 0 and 1 overlap"),
        ([first, np.broadcast_to(first, 2)], ValueError, r"out\[1\] is read-only"),
        ([first, torch.zeros(2, requires_grad=True)], ValueError, "requires a gradient"),
        ([first, "y"], TypeError, r"out\[1\] is str"),
    ]:
        with pytest.raises(error, match=message):
            program.run(out)
    assert not first.any()
    for outputs in (x, [x, first]):
        with pytest.raises(TypeError, match="a list of expressions"):
            gr.Program(outputs)
    with pytest.raises(ValueError, match="at least one output"):
        gr.Program([])

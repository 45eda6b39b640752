"""Python threads."""

import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cases import normal

import gradine as gr
from gradine import ops

X, W = normal(2, 16, 32, 32), normal(16, 16, 3, 3)


@pytest.mark.parametrize("kind", ["kernel", "expression"])
def test_python_runs_while_a_kernel_does(kind):
    """Only while the kernel runs is its result half written."""
    x = np.zeros(2**22, np.float32)
    leaf = gr.input(x.shape)
    leaf.bind(x)
    root = gr.erf(leaf)
    y = ops.erf(x) if kind == "kernel" else root.storage()
    compute = (lambda: ops.erf(x, y=y)) if kind == "kernel" else root.storage
    seen = threading.Event()

    def work():
        for value in [9, 0] * 200:
            x[:] = value
            leaf.bind(x)
            compute()
            if seen.is_set():
                return

    worker = threading.Thread(target=work)
    worker.start()
    while worker.is_alive():
        # One call reads all of these, so no other thread that holds the GIL comes between them.
        if len(set(y[:: 2**18].tolist())) > 1:
            seen.set()
        worker.join(0.0005)
    assert seen.is_set()


def test_kernels_from_several_threads():
    inputs = [X * i for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda x: ops.conv(x, W), inputs))
    assert all(np.array_equal(y, ops.conv(x, W)) for x, y in zip(inputs, results, strict=True))


def test_threads_may_share_a_graph():
    w = gr.parameter(W)
    shared = gr.conv(X, w)
    expected = {ops.conv(X, W * sign).tobytes() for sign in (1, -1)}

    def work(turn):
        w.write(W * (-1) ** turn)
        w.bind(W * (-1) ** (turn // 3))
        return (shared + np.zeros(1)).read().tobytes()

    with ThreadPoolExecutor(4) as pool:
        assert set(pool.map(work, range(100))) <= expected


def test_graphs_that_are_not_connected_do_not_wait_for_each_other():
    one, other = gr.constant(1), gr.constant(2)
    with ThreadPoolExecutor(1) as pool, gr._guard.exclusive([one._graph]):
        assert pool.submit(float, other + 1).result(timeout=60) == 3


def test_a_scope_belongs_to_its_thread():
    entered = threading.Barrier(2)

    def work(precision):
        with gr.scope(precision=precision):
            entered.wait()
            dtypes = ops.relu(X).dtype, gr.relu(X).dtype
            entered.wait()
        return dtypes

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(work, ["f16", "normal"])) == [(np.float16, "f16"), (np.float64, "f64")]

"""Each fault arrives as the right exception, and names its cause."""

import numpy as np
import pytest

import gradine as gr
from gradine import ops

X = np.ones((1, 2, 4, 4), np.float32)
FROZEN = np.broadcast_to(np.float32(0), X.shape)
OVERLAPPING = np.lib.stride_tricks.as_strided(X.copy(), X.shape, (0, 0, 0, 4))
MISALIGNED = np.zeros(9, np.uint8)[1:].view(np.float32)
FIELD = np.zeros(3, "f4,u1")["f0"]
VAR = gr.constant(X)


def enter(**settings):
    with gr.scope(**settings):
        pass


def second_derivative():
    x = gr.parameter(X)
    gr.grad(gr.sum(gr.grad(gr.sum(gr.roi_align(x, [[0.0, 0, 0, 2, 2]], output_size=1) ** 2), x)), x)


FAULTS = {
    ValueError: {
        r"conv: .*channels": lambda: ops.conv(X, np.ones((1, 3, 3, 3), np.float32)),
        "relu: x is bool": lambda: ops.relu(X > 0),
        "relu: x is i32": lambda: ops.relu(X.astype(np.int32)),
        "relu: y has shape": lambda: ops.relu(X, y=X[0].copy()),
        "relu: y is read-only": lambda: ops.relu(X, y=FROZEN),
        "sum: y is read-only": lambda: ops.sum(X, y=np.float32(0)),
        "its elements overlap": lambda: ops.relu(X, y=OVERLAPPING),
        "overlaps the input": lambda: ops.relu(X, y=X[..., ::-1]),
        "wraps const memory": lambda: ops.relu(X, y=gr.wrap(VAR.storage(), X.shape)),
        "relu: x: .*aligned": lambda: ops.relu(MISALIGNED),
        "shape of dx": lambda: ops.avg_pool_backward(X, 2, dx=True),
        "kernel=1.5": lambda: ops.max_pool(X, 1.5),
        "kernel=1000000000000000000000": lambda: ops.max_pool(X, 10**21),
        "ties=some": lambda: ops.max_pool(X, 2, ties="some"),
        "one word": lambda: ops.gelu(X, form="erf precision=f16"),
        "a pair": lambda: ops.max_pool(X, 2, padding=[(1, 1), 1]),
        "cross_entropy: .*7": lambda: ops.cross_entropy(X, np.full((1, 4, 4), 7)),
        "layout 'nhw'": lambda: ops.make(layout="nhw"),
        "needs 256 contiguous bytes": lambda: gr.wrap(X, X.shape, "nChw4c"),
        "no negative stride": lambda: gr.wrap(X, (2,), (-1,)),
        "precision is 'low'": lambda: enter(precision="low"),
        "threads is -1": lambda: enter(threads=-1),
        "read before it was written": lambda: gr.relu(gr.input((2,))).read(),
        r"write: .*\(3,\), expected \(2,\)": lambda: gr.input((2,)).write([1, 2, 3]),
        "this is a constant": lambda: VAR.write(X),
        "negative extent": lambda: gr.input((-1,)),
        "add: ": lambda: VAR + np.ones(3),
    },
    TypeError: {
        "relu: x is None": lambda: ops.relu(None),
        r"input: shape is \(2.5,\)": lambda: gr.input((2.5,)),
        "relu: x is list": lambda: ops.relu([1.0]),
        "x is .*ndarray of int16": lambda: ops.relu(X.astype(np.int16)),
        "of >f4": lambda: ops.relu(X.astype(">f4")),
        "whole elements": lambda: ops.relu(FIELD),
        "x is gradine.*Var": lambda: ops.relu(VAR),
        "relu: y is str": lambda: ops.relu(X, y="nhwc"),
        "keyword argument 'strides'": lambda: ops.conv(X, X, strides=2),
        "keyword-only argument: 'dx'": lambda: ops.conv_backward_data(X, X),
        "max_pool: kernel cannot be dict": lambda: ops.max_pool(X, {}),
        "kernel cannot be a list of tuple": lambda: gr.max_pool(VAR, [(2, 2)]),
        "dtype is 'complex64'": lambda: gr.input((1,), "complex64"),
        "add: b is str": lambda: VAR + "1",
        "add: b is None": lambda: VAR + None,
        "grad: got ndarray": lambda: gr.grad(VAR, X),
        "NumPy has no bf16": lambda: VAR.read("bf16"),
    },
    NotImplementedError: {
        "8": lambda: ops.relu(np.ones((1,) * 9)),
        "roi_align has no gradients of gradients": second_derivative,
    },
    MemoryError: {
        "bytes": lambda: ops.broadcast(X, (2**39, 2, 4, 4)),
        "alloc": lambda: gr.broadcast(VAR, (2**39, 2, 4, 4)).storage(),
    },
}


@pytest.mark.parametrize(
    ("kind", "message", "fault"),
    [pytest.param(kind, *each, id=each[0]) for kind in FAULTS for each in FAULTS[kind].items()],
)
def test_faults(kind, message, fault):
    with pytest.raises(kind, match=message):
        fault()


def test_a_fault_leaves_the_output_and_the_graph_as_they_were():
    loss = np.array(5, np.float32)
    with pytest.raises(ValueError):
        ops.cross_entropy(X, np.full((1, 4, 4), 7), loss=loss)
    assert loss == 5

    labels = gr.parameter([7])
    y = gr.cross_entropy(np.zeros((1, 2)), labels)
    with pytest.raises(ValueError):
        y.read()
    labels.write([1])
    assert float(y) == pytest.approx(np.log(2))


@pytest.mark.skipif("cuda" in gr.info().devices, reason="CUDA works here")
@pytest.mark.parametrize("device", ["cuda", "gpu", "cuda:0"])
def test_cuda_never_runs_quietly_on_the_cpu(device):
    with pytest.raises(NotImplementedError, match="(?i)cuda"):
        enter(device=device)

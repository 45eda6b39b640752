"""Kernel calls write into PyTorch's tensors by the rules of its own in-place operators."""

import numpy as np
import pytest
import torch

import gradine as gr
from gradine.torch import functional as F

TWOS = np.full(3, 2, np.float32)


def write_bound(target):
    leaf = gr.input((3,))
    leaf.bind(target)
    leaf.write(TWOS)


WRITES = {
    "result": lambda target: gr.ops.relu(TWOS, y=target),
    "sum": lambda target: gr.ops.relu(TWOS / 2, y=gr.ops.accumulate(target)),
    "view": lambda target: gr.ops.relu(TWOS, y=target[:]),
    "wrapped": lambda target: gr.ops.relu(TWOS, y=gr.wrap(target, (3,))),
    "step": lambda target: gr.ops.sgd_step(target, -TWOS, np.zeros(3, np.float32), 0.5),
    "bound": write_bound,
}
each_write = pytest.mark.parametrize("write", WRITES.values(), ids=WRITES)


@each_write
def test_a_tensor_that_requires_a_gradient_is_written_only_under_no_grad(write):
    leaf = torch.ones(3, requires_grad=True)
    for target in (leaf, leaf * 1):
        with pytest.raises(ValueError, match="requires a gradient"):
            write(target)
        assert target.tolist() == [1, 1, 1]
    with torch.no_grad():
        write(leaf)
    assert leaf.tolist() == [2, 2, 2]


@each_write
def test_a_backward_pass_notices_that_what_it_saved_was_written(write):
    saved = torch.ones(3)
    loss = (torch.ones(3, requires_grad=True) * saved).sum()
    write(saved.detach())
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@each_write
def test_an_inference_tensor_is_written(write):
    with torch.inference_mode():
        target = torch.ones(3)
        write(target)
    assert target.tolist() == [2, 2, 2]


def test_reading_spoils_nothing():
    x = torch.ones(3, requires_grad=True)
    loss = (x * x).sum()
    assert gr.ops.neg(x).tolist() == [-1, -1, -1]
    loss.backward()
    assert x.grad.tolist() == [2, 2, 2]


def test_running_statistics_that_require_a_gradient_are_refused():
    with pytest.raises(NotImplementedError, match="running_var requires a gradient"):
        F.batch_norm(torch.ones(2, 3), torch.zeros(3), torch.ones(3, requires_grad=True))


def test_types_and_devices_may_be_pytorchs():
    with gr.scope(precision=torch.float16, device=torch.device("cpu")):
        y = gr.ops.relu(TWOS, y=gr.ops.make(device=torch.device("cpu", 0)))
    assert y.dtype == np.float16

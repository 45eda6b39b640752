"""CUDA tensors give what CPU tensors give. These tests need a GPU and the CUDA back end."""

import pytest
import torch
from comparing import assert_same, randn, results_and_gradients
from samples import SAMPLES, boxes_for, sample

import gradine
from gradine.torch import functional as F
from gradine.torch import ops

pytestmark = pytest.mark.skipif(
    not (torch.cuda.is_available() and "cuda" in gradine.info().devices), reason="needs CUDA"
)


@pytest.mark.parametrize("name", SAMPLES)
@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-11), (torch.float32, 1e-4)])
def test_values_and_gradients_are_the_cpus(name, dtype, tolerance):
    expected = results_and_gradients(*sample(name, dtype), {})
    actual = results_and_gradients(*sample(name, dtype, "cuda"), {})
    assert actual[0][0].is_cuda
    torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance, check_device=False)
    assert_same(results_and_gradients(*sample(name, dtype, "cuda"), {}), actual, 0)


def test_nms():
    boxes, scores = boxes_for(randn(1))[:, 1:], randn(3)
    assert_same(ops.nms(boxes.cuda(), scores.cuda(), 0.1).cpu(), ops.nms(boxes, scores, 0.1))


def test_kernels_run_on_the_current_stream():
    x = torch.zeros(1, 8, 64, 64, device="cuda")
    F.avg_pool2d(x, 2)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(1 << 28)
        y = F.avg_pool2d(x.fill_(1), 2)
    torch.cuda.synchronize()
    assert (y == 1).all()


def test_autocast():
    function, leaves = sample("conv2d", torch.float32, "cuda")
    with torch.autocast("cuda", torch.float16):
        assert function(*leaves).dtype == torch.float16


def test_tensors_on_two_devices_are_refused():
    with pytest.raises(ValueError, match="on cuda:0 and cpu"):
        F.conv2d(randn(1, 2, 4, 4).cuda(), randn(2, 2, 3, 3))

"""`gradine.scope` and `accelerate` set the precision of both passes."""

import pytest
import torch
from peers import randn
from torch import nn

import gradine
from gradine.torch import _launch, accelerate
from gradine.torch import functional as F


@pytest.fixture
def planned(monkeypatch):
    """The precision of each plan that is made."""
    precisions, plan = [], _launch.Plan
    monkeypatch.setattr(_launch, "Plan", lambda *a: precisions.append(a[5]) or plan(*a))
    _launch._slots.cache_clear()
    return precisions


def test_a_scope_gives_the_bits_of_the_librarys_own_calls():
    x, w = randn(2, 64, 16, 16).float().requires_grad_(), randn(64, 64, 3, 3).float()
    results = {}
    for precision in "normal", "high", "fast", "normal":
        with gradine.scope(precision=precision):
            y = F.conv2d(x, w, padding=1)
            expected = gradine.ops.conv(x, w, padding=1)
            expected_dx = gradine.ops.conv_backward_data(y, w, padding=1, dx=x.shape)
        (dx,) = torch.autograd.grad(y, x, y)
        assert torch.equal(y, torch.from_numpy(expected))
        assert torch.equal(dx, torch.from_numpy(expected_dx))
        results[precision] = y
    assert not torch.equal(results["normal"], results["high"])


def test_the_backward_pass_ignores_the_scope_that_it_runs_in(planned):
    y = F.conv2d(randn(1, 2, 4, 4).requires_grad_(), randn(2, 2, 3, 3))
    with gradine.scope(precision="high"):
        y.sum().backward()
    assert planned == ["normal"] * 2


@pytest.mark.parametrize(("own", "expected"), [(None, "high"), ("fast", "fast"), ("f32", "normal")])
def test_a_models_own_precision_comes_before_the_scopes(own, expected, planned):
    accelerate(model := nn.Sequential(nn.Conv2d(2, 2, 3), nn.Linear(2, 2)), precision=own)
    with gradine.scope(precision="high"):
        y = model(torch.ones(1, 2, 4, 4))
    y.sum().backward()
    assert len(planned) == 4 and set(planned) == {expected}


def test_a_16_bit_scope_narrows_products():
    x, w = randn(2, 3, 4, 4).float(), randn(3, 3, 1, 1).float().requires_grad_()
    with gradine.scope(precision="bf16"):
        y = F.conv2d(x, w)
        others = F.linear(x, x[0, 0]), F.scaled_dot_product_attention(x, x, x)
        assert F.conv2d(x.double(), w.double()).dtype == torch.float64
    assert torch.equal(y, F.conv2d(x.bfloat16(), w.bfloat16()))
    assert {each.dtype for each in (y, *others)} == {torch.bfloat16}
    assert torch.autograd.grad(y.sum(), w)[0].dtype == torch.float32


@pytest.mark.parametrize("is_scope", [False, True])
def test_a_16_bit_model_runs_as_under_autocast_and_gives_float32(is_scope):
    model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.PReLU(), nn.Linear(4, 2))
    x = randn(2, 3, 6, 6).float()
    accelerate(model)
    with torch.autocast("cpu", torch.bfloat16):
        expected = model(x)
    accelerate(model, precision=None if is_scope else "bf16")
    with gradine.scope(precision="bf16" if is_scope else "normal"):
        y = model(x)
    assert expected.dtype == torch.bfloat16
    torch.testing.assert_close(y, expected.float(), rtol=0, atol=0)

"""`create_graph=True`."""

import copy
import weakref

import pytest
import torch
from peers import assert_same, randn
from samples import SAMPLES, sample
from torch import nn
from torch.fx.experimental.proxy_tensor import make_fx

from gradine.torch import accelerate
from gradine.torch import functional as F

REFUSED = [
    name
    for name in SAMPLES
    if any(n in name for n in ("roi_", "deform_", "grid_sample", "attention"))
]


def slope_of(function, x, *rest):
    return torch.autograd.grad(function(x, *rest).square().sum(), x, create_graph=True)[0]


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - REFUSED))
def test_second_and_third_gradients(name):
    function, leaves = sample(name)
    assert torch.autograd.gradgradcheck(function, leaves, fast_mode=True)
    assert torch.autograd.gradgradcheck(lambda *xs: slope_of(function, *xs), leaves, fast_mode=True)


@pytest.mark.parametrize("name", ["conv2d", "conv_transpose2d", "batch_norm", "batch_norm_eval"])
def test_second_gradients_beside_frozen_tensors(name):
    function, leaves = sample(name)
    for leaf in leaves:
        arguments = [x if x is leaf else x.detach() for x in leaves]
        assert torch.autograd.gradgradcheck(function, arguments, fast_mode=True)


@pytest.mark.parametrize("name", REFUSED)
def test_the_others_are_refused_by_name(name):
    function, leaves = sample(name)
    slope = slope_of(function, *leaves)
    with pytest.raises(NotImplementedError, match=f"{name} has no gradients of gradients"):
        slope.square().sum().backward()


def penalty_gradients(critic, images):
    x = images.clone().requires_grad_()
    (slope,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    loss = critic(images).mean() + 10 * (slope.flatten(1).norm(dim=1) - 1).square().mean()
    return loss, *torch.autograd.grad(loss, list(critic.parameters()))


def make_critic():
    torch.manual_seed(0)
    return nn.Sequential(
        *(nn.Conv2d(3, 8, 3, padding=1), nn.BatchNorm2d(8), nn.LeakyReLU(0.2), nn.MaxPool2d(2)),
        *(nn.ConvTranspose2d(8, 4, 2), nn.Tanh(), nn.Upsample(scale_factor=1.5, mode="bilinear")),
        *(nn.Conv2d(4, 4, 3, 2, groups=4), nn.SiLU(), nn.AdaptiveAvgPool2d(1), nn.Conv2d(4, 1, 1)),
    )


@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last])
def test_a_gradient_penalty_of_an_accelerated_model(memory_format):
    theirs = make_critic().double().to(memory_format=memory_format)
    accelerate(ours := copy.deepcopy(theirs))
    # The second step runs the programs of the first, and the third is large enough to convert dy.
    for seed, side in enumerate([8, 8, 48]):
        images = randn(2, 3, side, side, seed=seed)
        assert_same(penalty_gradients(ours, images), penalty_gradients(theirs, images))


def test_a_gradient_penalty_under_autocast():
    x, w = randn(2, 3, 6, 6).float().requires_grad_(), randn(4, 3, 3, 3).float().requires_grad_()

    def gradient():
        return torch.autograd.grad(slope_of(F.conv2d, x, w).square().sum(), w)[0]

    with torch.autocast("cpu", torch.bfloat16):
        narrow = gradient()
    assert 0 < (narrow - gradient()).norm() <= 8e-3 * gradient().norm()


def test_no_tensor_is_kept():
    function, (x, w, bias) = sample("conv2d")
    storage = weakref.ref(w.untyped_storage())
    slope_of(function, x, w, bias).square().sum().backward()
    del w
    assert storage() is None


def test_tracing_and_batching_are_refused():
    function, (x,) = sample("avg_pool2d")
    with pytest.raises(NotImplementedError, match="tracing or batching"):
        make_fx(lambda x: torch.autograd.grad(slope_of(function, x).sum(), x))(x)
    with pytest.raises(NotImplementedError, match="tracing or batching"):
        torch.autograd.grad(slope_of(function, x), x, randn(2, *x.shape), is_grads_batched=True)

"""Values and gradients of `gradine.torch.functional` against PyTorch's, in float64."""

import math

import numpy as np
import pytest
import torch
from hypothesis import strategies as st
from peers import (
    assert_agree,
    assert_same,
    faulty_in_old_peers,
    images,
    ints,
    lists,
    problems,
    randn,
    tensors,
)
from torch.nn import functional as theirs

from gradine.torch import functional as ours

each_rank = pytest.mark.parametrize("axes", [1, 2, 3])


def agree(name, *arguments, **options):
    assert_agree(getattr(ours, name), getattr(theirs, name), *arguments, **options)


def draw_layer(draw, axes, transposed):
    groups = draw(st.sampled_from([1, 2, 9]))
    inputs, outputs = draw(st.integers(1, 5)), draw(st.integers(1, 5))
    channels = (groups * inputs, outputs) if transposed else (groups * outputs, inputs)
    x = draw(images(axes, groups * inputs, smallest=3))
    weight = draw(tensors(*channels, *draw(lists(axes, 1, 3))))
    bias = draw(st.none() | tensors(groups * outputs))
    options = {"stride": draw(ints(axes, 1, 3)), "dilation": draw(ints(axes, 1, 2))}
    return (x, weight, bias), {"groups": groups, **options}


@pytest.mark.filterwarnings("ignore:Using padding='same'")
@each_rank
@problems(80)
def test_conv(axes, data):
    arguments, options = draw_layer(data.draw, axes, False)
    padding = data.draw(ints(axes, 0, 3) | st.sampled_from(["same", "valid"]))
    if padding == "same" and data.draw(st.integers(0, 9)) < 9:
        options["stride"] = 1
    agree(f"conv{axes}d", *arguments, padding=padding, **options)


@each_rank
@problems(60)
def test_conv_transpose(axes, data):
    arguments, options = draw_layer(data.draw, axes, True)
    limits = np.broadcast_to(np.maximum(options["stride"], options["dilation"]), axes)
    options["output_padding"] = [data.draw(st.integers(0, int(n) - 1)) for n in limits]
    agree(f"conv_transpose{axes}d", *arguments, padding=data.draw(ints(axes, 0, 1)), **options)


@pytest.mark.parametrize("shape", [(2, 8, 2100), (2, 8, 48, 48)])
def test_conv_whose_gradients_share_one_conversion(shape):
    axes = len(shape) - 2
    agree(f"conv{axes}d", randn(*shape), randn(9, 8, *[3] * axes), randn(9), padding=1)


def draw_window(draw, axes):
    return {
        "kernel_size": draw(ints(axes, 1, 4)),
        "stride": draw(st.none() | ints(axes, 1, 3)),
        "padding": draw(ints(axes, 0, 1)),
        "ceil_mode": draw(st.booleans()),
    }


@each_rank
@problems(80)
def test_max_pool(axes, data):
    x = data.draw(images(axes, smallest=2))
    x = x.round() if data.draw(st.booleans(), "ties") else x
    options = {"dilation": data.draw(ints(axes, 1, 2)), "return_indices": data.draw(st.booleans())}
    agree(f"max_pool{axes}d", x, **draw_window(data.draw, axes), **options)


@each_rank
@problems(80)
def test_avg_pool(axes, data):
    options = draw_window(data.draw, axes) | {"count_include_pad": data.draw(st.booleans())}
    if options["stride"] is None:
        del options["stride"]
    if axes > 1:
        options["divisor_override"] = data.draw(st.none() | st.integers(1, 5))
    # PyTorch's avg_pool3d alone wants the input to hold a whole kernel.
    agree(f"avg_pool{axes}d", data.draw(images(axes, smallest=4 if axes == 3 else 1)), **options)


@each_rank
@problems(40)
def test_adaptive_pools(axes, data):
    x = data.draw(images(axes))
    some_kept = st.tuples(*[st.none() | st.integers(1, 7)] * axes)
    size = data.draw(ints(axes, 1, 7) | (some_kept if axes > 1 else st.nothing()))
    agree(f"adaptive_avg_pool{axes}d", x, output_size=size)
    agree(f"adaptive_max_pool{axes}d", x, output_size=size, return_indices=data.draw(st.booleans()))


@faulty_in_old_peers("infinite norms")
@each_rank
@problems(30)
def test_lp_pool(axes, data):
    x = data.draw(images(axes, smallest=4))
    # Whole windows of zeros, as after a ReLU, must not give NaN.
    x = x.relu() if data.draw(st.booleans()) else x
    options = draw_window(data.draw, axes)
    del options["padding"]
    if axes == 1:
        options["kernel_size"] = data.draw(st.integers(1, 4))
    norm_type = data.draw(st.sampled_from([2, 4.0, math.inf, -math.inf]))
    agree(f"lp_pool{axes}d", x, norm_type=norm_type, **options)


@problems(120)
def test_batch_norm(data):
    draw = data.draw
    channels = draw(st.sampled_from([3, 1, 20]))
    x = draw(
        tensors(draw(st.integers(3, 5)), channels, *draw(lists(draw(st.integers(0, 4)), 1, 4)))
    )
    weight, bias = draw(st.none() | tensors(channels)), draw(st.none() | tensors(channels))
    training = draw(st.booleans())
    tracked = not training or draw(st.booleans())
    options = {"momentum": draw(st.sampled_from([0.1, 0, 1])), "eps": draw(st.floats(1e-5, 1))}

    def through(module):
        def call(x, weight, bias):
            running = (randn(channels), randn(channels).exp()) if tracked else (None, None)
            return module.batch_norm(x, *running, weight, bias, training, **options), *running

        return call

    assert_agree(through(ours), through(theirs), x, weight, bias)


@each_rank
@problems(120)
def test_interpolate(axes, data):
    draw = data.draw
    x = draw(tensors(2, draw(st.sampled_from([3, 1, 9])), *draw(lists(axes, 2, 7))))
    linear = ("linear", "bilinear", "trilinear")[axes - 1]
    options = {"mode": draw(st.sampled_from(["nearest", linear, "nearest-exact", "area"]))}
    if options["mode"] == linear:
        options["align_corners"] = draw(st.none() | st.booleans())
    if draw(st.booleans()):
        options["size"] = draw(ints(axes, 1, 12))
    else:
        factor = st.sampled_from([2, 0.5, 1.5, 3.0, 1.1, 2.1, 0.7, 1.0])
        options["scale_factor"] = draw(factor | st.tuples(*[factor] * axes))
        options["recompute_scale_factor"] = draw(st.none() | st.booleans())

    y = ours.interpolate(x, **options)
    assert_same(y, theirs.interpolate(x.contiguous(), **options))
    # PyTorch's gradient is not always that of its forward pass, so check the adjoint.
    dy, direction = randn(*y.shape, seed=1), randn(*x.shape, seed=2)
    (dx,) = torch.autograd.grad(ours.interpolate(x.requires_grad_(), **options), x, dy)
    assert_same((dx * direction).sum(), (dy * theirs.interpolate(direction, **options)).sum())


@problems(60)
def test_permute_copy(data):
    x = data.draw(tensors(*data.draw(lists(data.draw(st.integers(1, 6)), 0, 5))))
    dims = [
        a - x.dim() * data.draw(st.booleans()) for a in data.draw(st.permutations(range(x.dim())))
    ]
    assert_agree(ours.permute_copy, torch.permute_copy, x, dims=dims)
    assert ours.permute_copy(x, dims).is_contiguous()


@pytest.mark.parametrize("dtype", "int8 int16 int32 int64 float16 bfloat16 complex64".split())
def test_permute_copy_keeps_every_bit(dtype):
    bits = torch.randint(256, (9, 70, 256), generator=torch.Generator().manual_seed(0))
    x = bits.to(torch.uint8).view(getattr(torch, dtype))
    expected = x.permute(2, 0, 1).contiguous().view(torch.uint8)
    assert torch.equal(ours.permute_copy(x, (2, 0, 1)).view(torch.uint8), expected)


def test_permute_copy_of_a_scalar_and_of_booleans():
    assert ours.permute_copy(torch.tensor(3.0), ()).item() == 3
    mask = randn(3, 4) > 0
    assert torch.equal(ours.permute_copy(mask, (1, 0)), mask.T)


def test_empty_batches():
    x = randn(0, 4, 5, 5)
    agree("conv2d", x, randn(3, 4, 3, 3), randn(3))
    agree("conv_transpose2d", x, randn(4, 3, 3, 3), randn(3))
    agree("max_pool2d", x, kernel_size=2)
    agree("adaptive_avg_pool2d", x, output_size=2)
    agree("interpolate", x, scale_factor=2)

    mean, variance, weight = randn(4), randn(4).exp(), randn(4).requires_grad_()
    y = ours.batch_norm(x, mean, variance, weight, training=True)
    y.sum().backward()
    assert y.shape == x.shape
    assert_same((mean, variance, weight.grad), (randn(4), randn(4).exp(), 0 * mean))


def test_options_may_be_numpy_numbers_sizes_or_single():
    x = randn(1, 2, 6, 6)
    agree("conv2d", x, randn(3, 2, 3, 3), stride=np.int64(2), padding=(1,), groups=np.int32(1))
    agree("max_pool2d", x, kernel_size=np.int64(2), stride=[])
    agree("avg_pool2d", x, kernel_size=x.shape[2:])
    agree("interpolate", x, size=(np.int64(3), torch.tensor(12)))
    agree("interpolate", x, scale_factor=np.float32(2))

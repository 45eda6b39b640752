"""`grid_sample`, `ms_deform_attn` and filtered `interpolate` against PyTorch's, in float64."""

import itertools
import math

import pytest
import torch
from hypothesis import strategies as st
from peers import (
    assert_agree,
    assert_same,
    faulty_in_old_peers,
    ints,
    lists,
    problems,
    randn,
    tensors,
)
from torch.nn import functional as theirs

from gradine.torch import functional as ours
from gradine.torch import ops

MODES = ["bilinear", "nearest", "bicubic"]
PADDINGS = ["zeros", "border", "reflection"]


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_mode", PADDINGS)
@problems(20)
def test_grid_sample(mode, padding_mode, data):
    draw = data.draw
    images = draw(st.integers(1, 2))
    x = draw(tensors(images, draw(st.sampled_from([3, 1, 9, 40])), *draw(lists(2, 1, 8))))
    grid = draw(tensors(images, *draw(lists(2, 1, 6)), 2)) * draw(st.sampled_from([0.6, 3]))
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": draw(st.booleans())}
    assert_agree(ours.grid_sample, theirs.grid_sample, x, grid, **options)


@pytest.mark.parametrize("options", list(itertools.product(MODES, PADDINGS, [False, True])))
def test_grid_sample_on_the_centres_and_edges_of_pixels(options):
    steps = torch.arange(-28, 29, dtype=torch.float64) / 8
    grid = torch.cartesian_prod(steps, steps).view(1, len(steps), -1, 2)
    side = 5 if options[2] else 4
    assert_agree(
        lambda *tensors: ours.grid_sample(*tensors, *options),
        lambda *tensors: theirs.grid_sample(*tensors, *options),
        randn(1, 2, side, side),
        grid,
    )


def test_grid_sample_has_pytorchs_type_under_autocast():
    x, grid = randn(1, 2, 3, 4).bfloat16(), randn(1, 2, 2, 2).float()
    with torch.autocast("cpu", torch.bfloat16):
        expected = theirs.grid_sample(x, grid, align_corners=False)
        assert_same(ours.grid_sample(x, grid), expected, 1e-6)


def composed(levels, value, locations, weights):
    total = 0
    for i, pixels in enumerate(value.split([h * w for h, w in levels], 1)):
        maps = pixels.permute(0, 2, 3, 1).flatten(0, 1).unflatten(2, levels[i])
        grid = 2 * locations[:, :, :, i].transpose(1, 2).flatten(0, 1) - 1
        samples = theirs.grid_sample(maps, grid, align_corners=False).unflatten(0, (len(value), -1))
        total = total + torch.einsum("nmdqp,nqmp->nqmd", samples, weights[:, :, :, i])
    return total.flatten(2)


@problems(40)
def test_ms_deform_attn(data):
    draw = data.draw
    levels = draw(st.lists(lists(2, 1, 7), min_size=1, max_size=4))
    *starts, pixels = itertools.accumulate(map(math.prod, levels), initial=0)
    images, queries, heads, points = draw(lists(4, 1, 4))
    shape = images, queries, heads, len(levels), points
    layout = (levels, starts) if draw(st.booleans()) else map(torch.tensor, (levels, starts))
    shapes, starts = layout
    assert_agree(
        lambda value, *rest: ops.ms_deform_attn(value, shapes, starts, *rest),
        lambda *tensors: composed(levels, *tensors),
        draw(tensors(images, pixels, heads, draw(st.sampled_from([3, 1, 16, 40])))),
        0.5 + 0.4 * draw(tensors(*shape, 2)),
        draw(tensors(*shape)),
    )


def test_ms_deform_attn_checks_its_levels_at_every_call():
    value, points = randn(1, 7, 1, 2), (randn(1, 1, 1, 2, 1, 2), randn(1, 1, 1, 2, 1))
    ops.ms_deform_attn(value, [[2, 2], [1, 3]], [0, 4], *points)
    with pytest.raises(ValueError, match="add up to 6 pixels, but value has 7"):
        ops.ms_deform_attn(value, [[2, 2], [1, 2]], [0, 4], *points)


@pytest.mark.parametrize(
    ("mode", "antialias"),
    [
        ("bicubic", False),
        pytest.param("bicubic", True, marks=faulty_in_old_peers("one column")),
        ("bilinear", True),
    ],
)
@problems(60)
def test_interpolate_with_a_filter(mode, antialias, data):
    draw = data.draw
    x = draw(tensors(2, draw(st.sampled_from([3, 1, 9])), *draw(lists(2, 4, 14))))
    options = {"mode": mode, "antialias": antialias, "align_corners": draw(st.booleans())}
    if draw(st.booleans()):
        options["size"] = draw(ints(2, 1, 16))
    else:
        factor = st.sampled_from([2, 0.5, 1.5, 0.3, 1.1, 0.7, 1.0])
        options["scale_factor"] = draw(factor | st.tuples(factor, factor))
        options["recompute_scale_factor"] = draw(st.booleans())

    y = ours.interpolate(x, **options)
    assert_same(y, theirs.interpolate(x.contiguous(), **options))
    # PyTorch's gradient is not always that of its forward pass, so check the adjoint.
    dy, direction = randn(*y.shape, seed=1), randn(*x.shape, seed=2)
    (dx,) = torch.autograd.grad(ours.interpolate(x.requires_grad_(), **options), x, dy)
    assert_same((dx * direction).sum(), (dy * theirs.interpolate(direction, **options)).sum())

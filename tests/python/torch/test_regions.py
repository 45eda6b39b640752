"""Values and gradients of `gradine.torch.ops` against torchvision's, in float64."""

import itertools
import math

import numpy as np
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
    results_and_gradients,
    tensors,
)
from torchvision import ops as theirs

from gradine.torch import ops as ours


def random_corners(count, seed, side):
    """Boxes of many sizes, of which some overhang an image of this side."""
    generator = torch.Generator().manual_seed(seed)
    starts, sizes = torch.rand(2, count, 2, dtype=torch.float64, generator=generator) * side
    return torch.cat([starts - 0.2 * side, starts + sizes - 0.15 * side], dim=1)


def draw_regions(draw, position_sensitive=False):
    """An image, its boxes in either form, and the options that all poolings have."""
    bins = draw(lists(2, 1, 4))
    channels = draw(st.sampled_from([2, 1, 11])) * (math.prod(bins) if position_sensitive else 1)
    x = draw(tensors(draw(st.integers(1, 3)), channels, *draw(lists(2, 2, 12))))
    scale = draw(st.sampled_from([1.0, 0.25, 1.5]))
    side = max(x.shape[2:]) / scale
    counts = draw(lists(len(x), 0, 4))
    boxes = [random_corners(count, draw(st.integers(0, 99)), side) for count in counts]
    if draw(st.booleans()):
        boxes = as_rois(boxes).flip(0)
    size = bins[0] if bins[0] == bins[1] else tuple(bins)
    return x, boxes, {"output_size": size, "spatial_scale": scale}


def as_rois(boxes):
    if isinstance(boxes, torch.Tensor):
        return boxes
    return torch.cat([torch.nn.functional.pad(b, (1, 0), value=i) for i, b in enumerate(boxes)])


def agree(name, *arguments, **options):
    assert_agree(getattr(ours, name), getattr(theirs, name), *arguments, **options)


@problems(100)
def test_roi_align(data):
    x, boxes, options = draw_regions(data.draw)
    options |= {
        "sampling_ratio": data.draw(st.integers(-1, 3)),
        "aligned": data.draw(st.booleans()),
    }
    agree("roi_align", x, boxes=boxes, **options)


@problems(80)
def test_roi_pool(data):
    x, boxes, options = draw_regions(data.draw)
    agree("roi_pool", x.round() if data.draw(st.booleans()) else x, boxes=boxes, **options)


@problems(80)
def test_ps_roi_align(data):
    x, boxes, options = draw_regions(data.draw, position_sensitive=True)
    agree("ps_roi_align", x, boxes=boxes, sampling_ratio=data.draw(st.integers(-1, 3)), **options)


@problems(80)
def test_ps_roi_pool(data):
    x, boxes, options = draw_regions(data.draw, position_sensitive=True)
    (y,), (dx,) = results_and_gradients(ours.ps_roi_pool, [x], {"boxes": boxes, **options})
    assert_same(y, theirs.ps_roi_pool(x, boxes, **options))
    # torchvision's gradient is wrong at the last row and column, so check the adjoint.
    direction = randn(*x.shape, seed=1)
    change = theirs.ps_roi_pool(direction, boxes, **options)
    assert_same((dx * direction).sum(), (randn(*y.shape, seed=100) * change).sum())


@faulty_in_old_peers("some shapes, which it refuses")
@problems(60)
def test_deform_conv2d(data):
    draw = data.draw
    groups, offset_groups = draw(st.integers(1, 2)), draw(st.integers(1, 3))
    channels = groups * offset_groups * draw(st.integers(1, 3))
    x = draw(tensors(draw(st.integers(1, 3)), channels, *draw(lists(2, 5, 9))))
    weight = draw(
        tensors(groups * draw(st.integers(1, 4)), channels // groups, *draw(lists(2, 1, 3)))
    )
    window = {
        "stride": draw(ints(2, 1, 2)),
        "padding": draw(ints(2, 0, 2)),
        "dilation": draw(ints(2, 1, 2)),
    }
    extents = torch.conv2d(x, weight, groups=groups, **window).shape[2:]
    taps = offset_groups * weight[0, 0].numel()
    offset = draw(tensors(len(x), 2 * taps, *extents))
    mask = draw(st.none() | tensors(len(x), taps, *extents))
    bias = draw(st.none() | tensors(len(weight)))

    def through(module):
        return lambda *arguments: module.deform_conv2d(*arguments[:4], **window, mask=arguments[4])

    assert_agree(through(ours), through(theirs), x, offset, weight, bias, mask)


@problems(40)
def test_deform_roi_pool_is_roi_align_of_moved_boxes(data):
    x, boxes, options = draw_regions(data.draw)
    options["sampling_ratio"] = data.draw(st.integers(0, 3))
    rois = as_rois(boxes)
    expected = theirs.roi_align(x, rois, **options, aligned=True)
    assert_same(ours.deform_roi_pool(x, boxes, None, **options), expected)

    offsets = data.draw(tensors(len(rois), 2, *expected.shape[2:]))
    for i, j in itertools.product(*map(range, expected.shape[2:])):
        moved = rois.clone()
        moved[:, 1:] += (0.2 * offsets[:, :, i, j] * (rois[:, 3:] - rois[:, 1:3])).repeat(1, 2)
        expected[..., i, j] = theirs.roi_align(x, moved, **options, aligned=True)[..., i, j]
    assert_same(ours.deform_roi_pool(x, boxes, offsets, **options, gamma=0.2), expected)


def test_deform_ps_roi_pool_by_hand():
    # Channel c holds 100 c + 10 y + x, which bilinear sampling returns exactly.
    steps = torch.arange(8, dtype=torch.float64)
    x = (100 * steps[:4, None, None] + 10 * steps[:, None] + steps)[None]
    rois = torch.tensor([[0.0, 4, 4, 11, 11]])  # From 1.5 to 5.5 in the image.
    offsets = torch.tensor([1.0, -0.25], dtype=torch.float64).view(1, 2, 1, 1).requires_grad_()
    y = ours.deform_ps_roi_pool(x, rois, offsets, 2, 0.5, 2, 1, 2, 0.25)
    # The samples' mean lies at 2 and 4, moved by 1 across and by -0.25 down.
    assert y.tolist() == [[[[20.5, 122.5], [240.5, 342.5]]]]
    y.sum().backward()
    assert offsets.grad.flatten().tolist() == [4, 40]

    layer = ours.DeformPSRoIPool(2, 0.5, group_size=2, sample_per_part=2, trans_std=0.25)
    assert torch.equal(layer(x, [rois[:, 1:]], offsets), y)
    assert layer(x, rois).tolist() == [[[[22, 124], [242, 344]]]]


@problems(60)
def test_nms(data):
    count = data.draw(st.sampled_from([40, 0, 1, 300, 1100]))
    seed = data.draw(st.integers(0, 99))
    # torchvision parts the classes by an offset, which is enough only for positive coordinates.
    boxes, scores = random_corners(count, seed, 50) + 10, randn(count, seed=seed)
    threshold = data.draw(st.sampled_from([0.5, 0.0, 0.25, 0.75, 1.0]))
    tied = scores.round()
    assert_same(ours.nms(boxes, tied, threshold), theirs.nms(boxes, tied, threshold))

    dtype = data.draw(st.sampled_from([torch.int64, torch.int16, torch.float64]))
    classes = (torch.arange(count) % 3).to(dtype)
    expected = theirs.batched_nms(boxes, scores, classes, threshold)
    assert_same(ours.batched_nms(boxes, scores, classes, threshold), expected)


@pytest.mark.parametrize("names", [["a"], ["a", "b", "c"]])
def test_multi_scale_roi_align(names):
    boxes = [random_corners(20, 1, 400), random_corners(9, 2, 100)]
    boxes[1][0, 2] = -100

    def through(module):
        layer = module.MultiScaleRoIAlign(names, (3, 2), 2)
        return lambda *maps: layer(dict(zip(names, maps, strict=True)), boxes, [(256, 256)] * 2)

    maps = [randn(2, 3, n, n).to(memory_format=torch.channels_last) for n in (32, 16, 8)]
    assert_agree(through(ours), through(theirs), *maps[: len(names)])
    assert through(ours)(*maps[: len(names)]).is_contiguous()


def test_where_torchvision_gives_no_meaningful_value():
    x, point = randn(1, 4, 5, 5), torch.tensor([[0.0, 2, 2, 2, 2]], dtype=torch.float64)
    assert ours.ps_roi_align(x, point, 2).tolist() == [[[[0, 0], [0, 0]]]]
    assert ours.roi_pool(x * math.nan, point, 1).isnan().all()
    assert (ours.roi_pool(x - math.inf, point, 1) == -math.inf).all()


def test_forms_that_torchvision_takes():
    x, boxes = randn(1, 2, 5, 5), (random_corners(3, 0, 5),)
    agree("roi_align", x, boxes=boxes, output_size=np.array([2, 3]))
    nothing = [torch.empty(0)] * 3
    assert_same(ours.batched_nms(*nothing, 0.5), theirs.batched_nms(*nothing, 0.5))
    assert_same(ours.DeformRoIPool(2)(x, boxes), theirs.roi_align(x, boxes, 2, aligned=True))


def test_a_list_of_16_bit_boxes_reaches_every_image():
    x = torch.arange(300.0).view(-1, 1, 1, 1).expand(-1, 1, 2, 2)
    boxes = [torch.tensor([[0, 0, 1, 1]], dtype=torch.bfloat16)] * 300
    assert ours.roi_pool(x, boxes, 1).flatten().tolist() == list(range(300))

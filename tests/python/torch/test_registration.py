"""What `torch.library` promises: autograd, fake tensors, autocast and compilation."""

import weakref

import pytest
import torch
from peers import CHANNELS_LAST, assert_same, peer_kernels, profiled, randn, results_and_gradients
from samples import SAMPLES, boxes_for, sample
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only
from torch.utils.flop_counter import FlopCounterMode

from gradine.torch import functional as F
from gradine.torch import ops

each_sample = pytest.mark.parametrize("name", SAMPLES)
NO_IMAGES = "attention", "conv1d", "layer_norm", "linear", "ms_deform_attn"


class Calls(TorchDispatchMode):
    """Records the calls of our operators."""

    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        result = op(*args, **(kwargs or {}))
        if op.namespace == "gradine":
            self.calls.append((op, args, result))
        return result


@each_sample
def test_gradcheck(name):
    assert torch.autograd.gradcheck(*sample(name))


@each_sample
def test_opcheck(name):
    function, leaves = sample(name)
    with Calls() as recorded:
        function(*leaves).sum().backward()
    (forward, arguments, _), (backward, gradient_arguments, _) = recorded.calls
    torch.library.opcheck(forward, arguments)
    torch.library.opcheck(backward, tree_map_only(torch.Tensor, torch.detach, gradient_arguments))


@pytest.mark.parametrize("classes", [None, torch.tensor([0, 1, 0])])
def test_opcheck_of_nms(classes):
    boxes = boxes_for(randn(1))[:, 1:]
    torch.library.opcheck(torch.ops.gradine.nms.default, (boxes, randn(3), classes, 0.1))


@each_sample
def test_no_kernel_of_the_peers_runs(name):
    function, leaves = sample(name)
    names = profiled(lambda: function(*leaves).sum().backward())
    assert any(name.startswith("gradine::") for name in names)
    assert not peer_kernels(names)


@each_sample
def test_only_the_needed_gradient_is_computed(name):
    function, leaves = sample(name)
    expected = torch.autograd.grad(function(*leaves).square().sum(), leaves)
    for leaf, gradient in zip(leaves, expected, strict=True):
        loss = function(*[a if a is leaf else a.detach() for a in leaves]).square().sum()
        with Calls() as recorded:
            assert_same(torch.autograd.grad(loss, leaf)[0], gradient)
        ((_, _, made),) = recorded.calls
        assert isinstance(made, torch.Tensor) or sum(t is not None for t in made) == 1


@pytest.mark.parametrize("name", ["conv2d", "batch_norm_eval", "linear", "max_pool2d", "roi_align"])
def test_a_frozen_layer_keeps_no_activation(name):
    function, (leaf, *parameters) = sample(name)
    x = leaf * 1
    storage = weakref.ref(x.untyped_storage())
    y = function(x, *[parameter.detach() for parameter in parameters])
    del x
    assert y.requires_grad and storage() is None


def test_max_pool_has_a_gradient_without_indices():
    # A graph that was traced for inference asks for none.
    x = randn(1, 2, 5, 5).requires_grad_()
    y, _ = torch.ops.gradine.max_pool(x, None, [], [3, 3], [1, 1], [0, 0], [1, 1], False)
    expected = torch.max_pool2d(x, 3, 1)
    assert_same(torch.autograd.grad(y, x, y), torch.autograd.grad(expected, x, y))


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {*NO_IMAGES, "permute_copy"}))
def test_results_and_gradients_keep_the_memory_format(name):
    function, (x, *rest) = sample(name)
    for memory_format in torch.contiguous_format, CHANNELS_LAST[x.dim()]:
        arguments = x.to(memory_format=memory_format), *rest
        (y,), (dx, *_) = results_and_gradients(function, arguments, {})
        assert y.is_contiguous(memory_format=memory_format)
        assert dx.is_contiguous(memory_format=memory_format)


@pytest.mark.parametrize("shape", [(2, 3, 4, 4), (2, 1, 4, 4), (2, 3, 1, 1), (1, 3, 1, 4)])
@pytest.mark.parametrize("converted", ["", "x", "w"])
def test_convolution_has_the_strides_of_pytorchs(shape, converted):
    tensors = {"x": randn(*shape), "w": randn(5, shape[1], 3, 3)}
    if converted:
        tensors[converted] = tensors[converted].to(memory_format=torch.channels_last)
    x, w = tensors.values()
    assert F.conv2d(x, w, padding=2).stride() == torch.conv2d(x, w, padding=2).stride()


@each_sample
@pytest.mark.parametrize(
    ("dtype", "bound"), [(torch.float32, 2e-5), (torch.float16, 1e-3), (torch.bfloat16, 8e-3)]
)
def test_narrower_types_stay_within_their_bounds(name, dtype, bound):
    function, leaves = sample(name, dtype)
    wide = [leaf.detach().double().requires_grad_() for leaf in leaves]
    y, expected = function(*leaves), function(*wide)
    dy = randn(*y.shape, seed=100).to(dtype)
    actual = y, *torch.autograd.grad(y, leaves, dy)
    exact = expected, *torch.autograd.grad(expected, wide, dy.double())
    for a, e in zip(actual, exact, strict=True):
        assert a.dtype == dtype
        assert (a - e).norm() <= bound * e.norm()


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_autocast_gives_the_types_of_pytorch(dtype):
    x = randn(2, 4, 5, 6).to(dtype)
    w = randn(4, 4, 3, 3).to(torch.promote_types(dtype, torch.float32)).requires_grad_()

    def results(module):
        with torch.autocast("cpu", torch.bfloat16):
            return (
                module.conv2d(x, w, w[:, 0, 0, 0]),
                module.conv_transpose2d(x, w),
                module.linear(x[..., :3], w[:, 0, 0]),
                module.layer_norm(x[..., :3], [3], w[0, 0, 0]),
                module.group_norm(x, 2, w[:, 0, 0, 0]),
                module.max_pool2d(x, 2),
                module.avg_pool3d(x[None], 2),
                module.interpolate(x, scale_factor=2),
                module.batch_norm(x, None, None, w[:, 0, 0, 0], training=True),
            )

    ours, theirs = results(F), results(torch.nn.functional)
    dw, expected_dw = (torch.autograd.grad(y[0].sum(), w) for y in (ours, theirs))
    for actual, expected in zip(ours + dw, theirs + expected_dw, strict=True):
        assert actual.dtype == expected.dtype
        assert (actual - expected).norm() <= 8e-3 * expected.norm()


def test_boxes_and_offsets_stay_float32_under_autocast():
    x = randn(1, 2, 4, 1100).bfloat16()
    rois = torch.tensor([[0, 1025.5, 0, 1027.25, 3]])
    offset, w = torch.full((1, 2, 4, 1100), 513.5), torch.ones(2, 2, 1, 1)
    offset[:, 0] = 0
    expected = ops.roi_align(x.float(), rois, 2), ops.deform_conv2d(x.float(), offset, w)
    with torch.autocast("cpu", torch.bfloat16):
        actual = ops.roi_align(x, rois, 2), ops.deform_conv2d(x, offset, w)
    assert_same(actual, tuple(y.bfloat16() for y in expected), 0)


def test_every_function_compiles_into_one_graph():
    samples = [sample(name) for name in SAMPLES]
    leaves = [leaf for _, own in samples for leaf in own]

    def loss():
        return sum(function(*own).square().sum() for function, own in samples)

    actual, expected = torch.compile(loss, fullgraph=True, backend="aot_eager")(), loss()
    assert_same(actual, expected)
    assert_same(torch.autograd.grad(actual, leaves), torch.autograd.grad(expected, leaves))


def test_nms_compiles():
    boxes, scores = boxes_for(randn(1))[:, 1:], randn(3)
    compiled = torch.compile(ops.nms, backend="aot_eager")
    assert_same(compiled(boxes, scores, 0.1), ops.nms(boxes, scores, 0.1))


@each_sample
def test_fake_cuda_tensors_give_cuda_results(name):
    function, leaves = sample(name, torch.float32)
    expected = function(*leaves)
    with FakeTensorMode():
        y = function(*[torch.empty(leaf.shape, device="cuda") for leaf in leaves])
    assert (y.device.type, y.shape, y.stride()) == ("cuda", expected.shape, expected.stride())


def test_other_kinds_of_differentiation_are_refused():
    x = randn(1, 2, 4, 4)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward-mode"):
        F.avg_pool2d(forward_ad.make_dual(x, x), 2)
    with pytest.raises(NotImplementedError, match="torch.func"):
        torch.func.grad(lambda x: F.avg_pool2d(x, 2).sum())(x)
    with pytest.raises(NotImplementedError, match="torch.func"):
        torch.func.jvp(lambda x: F.avg_pool2d(x, 2), (x,), (x,))


@pytest.mark.parametrize(
    ("name", "shapes", "options"),
    [
        ("conv2d", [(2, 4, 7, 6), (6, 4, 3, 2), (6,)], {"stride": 2}),
        ("conv_transpose1d", [(2, 4, 7), (4, 3, 3)], {"stride": 2}),
        ("linear", [(2, 3, 5), (4, 5), (4,)], {}),
    ],
)
@pytest.mark.parametrize("first_leaf", [0, 1])
def test_flops_are_counted_as_pytorchs(name, shapes, options, first_leaf):
    def count(module):
        tensors = [randn(*shape).requires_grad_(i >= first_leaf) for i, shape in enumerate(shapes)]
        with FlopCounterMode(display=False) as counter:
            getattr(module, name)(*tensors, **options).sum().backward()
        return counter.get_total_flops()

    assert count(F) == count(torch.nn.functional) > 0


@pytest.mark.parametrize(
    ("name", "forward", "backward"),
    [
        ("attention", 2 * 4 * 3 * 5 * (4 + 3), 2 * 4 * 3 * 5 * (3 * 4 + 2 * 3)),
        ("deform_conv2d", 2 * 24 * 8, 2 * 2 * 24 * 8),
    ],
)
def test_flops_of_the_other_products(name, forward, backward):
    function, leaves = sample(name)
    with FlopCounterMode(display=False) as counter:
        y = function(*leaves)
        assert counter.get_total_flops() == forward
        y.sum().backward()
    assert counter.get_total_flops() == forward + backward

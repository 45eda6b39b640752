"""`accelerate` changes which kernels a model runs, and nothing that its user sees."""

import copy
import pickle

import pytest
import torch
import torchvision
from peers import assert_same, peer_kernels, profiled, randn, results_and_gradients
from torch import nn
from torch._subclasses import FakeTensorMode

import gradine.torch
from gradine.torch import accelerate

ROIS = torch.tensor([[0, 0.5, 1.2, 3.3, 4.1], [1, 0, 0, 2.6, 3.2]], dtype=torch.float64)


def frozen_norm():
    layer = torchvision.ops.FrozenBatchNorm2d(4)
    for buffer in layer.buffers():
        buffer.uniform_(0.5, 2)
    return layer


def layers_of_rank(axes):
    def layer(kind, *arguments, **options):
        return getattr(nn, f"{kind}{axes}d")(*arguments, **options), axes, {}

    return [
        layer("Conv", 4, 6, 3, stride=2, padding=1, groups=2),
        layer("Conv", 4, 3, 2, padding="same", padding_mode="reflect", bias=False),
        layer("ConvTranspose", 4, 3, 3, stride=2, output_padding=1),
        (*layer("ConvTranspose", 4, 3, 3, stride=3)[:2], {"output_size": [20] * axes}),
        layer("MaxPool", 3, 2, 1, ceil_mode=True, return_indices=True),
        layer("AvgPool", 3, 2, 1, count_include_pad=False),
        layer("LPPool", 2, 3, 2),
        layer("AdaptiveMaxPool", 4),
        layer("AdaptiveAvgPool", 4),
        layer("BatchNorm", 4),
        layer("BatchNorm", 4, momentum=None, affine=False),
        layer("BatchNorm", 4, track_running_stats=False),
        (
            nn.Upsample(scale_factor=1.7, mode="nearest-exact", recompute_scale_factor=True),
            axes,
            {},
        ),
    ]


LAYERS = [
    *layers_of_rank(1),
    *layers_of_rank(2),
    *layers_of_rank(3),
    (nn.AvgPool2d(2, divisor_override=3), 2, {}),
    (nn.UpsamplingBilinear2d((5, 9)), 2, {}),
    (nn.UpsamplingNearest2d(scale_factor=3), 2, {}),
    (frozen_norm(), 2, {}),
    (torchvision.ops.RoIAlign(2, 0.9, 2, aligned=True), 2, {"rois": ROIS}),
    (torchvision.ops.RoIPool(2, 0.9), 2, {"rois": ROIS}),
    (torchvision.ops.PSRoIAlign(2, 0.9, 2), 2, {"rois": ROIS}),
    (torchvision.ops.PSRoIPool(2, 0.9), 2, {"rois": ROIS}),
    (
        torchvision.ops.DeformConv2d(4, 2, 2, stride=2, padding=1),
        2,
        {"offset": randn(2, 8, 4, 4), "mask": randn(2, 4, 4, 4)},
    ),
]


@pytest.mark.parametrize(("layer", "axes", "options"), LAYERS)
def test_a_layer_computes_and_tracks_the_same(layer, axes, options):
    theirs = copy.deepcopy(layer).double()
    ours = copy.deepcopy(theirs)
    assert accelerate(ours).swapped == {"": type(layer).__name__}
    for seed, training in enumerate([True, True, False]):
        x = [randn(2, 4, *[6] * axes, seed=seed)]
        expected = results_and_gradients(theirs.train(training), x, options)
        assert_same(results_and_gradients(ours.train(training), x, options), expected)
    assert_same(ours.state_dict(), theirs.state_dict())
    assert not peer_kernels(profiled(lambda: ours(*x, **options)))


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


def small_model():
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.Sequential(nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Conv2d(4, 4, 3, groups=4)),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveAvgPool2d(2),
    ).double()


def test_the_report_names_every_layer():
    model = small_model().extend([Doubled(4, 4, 1), nn.Upsample(2, mode="lanczos")])
    model.extend([nn.Conv2d(4, 4, 1, dtype=torch.complex64), nn.AvgPool2d(2)])
    model[8].forward = abs
    report = accelerate(model)
    assert report.swapped == {
        "0": "Conv2d",
        "1.0": "BatchNorm2d",
        "1.2": "Conv2d",
        "2": "MaxPool2d",
        "3": "Upsample",
        "4": "AdaptiveAvgPool2d",
    }
    assert report.left == {
        "1.1": "ReLU: no such layer in Gradine",
        "5": "Doubled: a subclass may compute something else",
        "6": "Upsample: mode 'lanczos' is not supported",
        "7": "Conv2d: torch.complex64 on cpu is not supported",
        "8": "AvgPool2d: its forward was replaced",
    }
    assert str(report).startswith("swapped    2 Conv2d\n")
    assert accelerate(model) == report


def test_parameters_keys_and_hooks_stay():
    model = small_model()
    calls = []
    model[0].register_forward_hook(lambda *_: calls.append(1))
    state, text = model.state_dict(keep_vars=True), repr(model)
    accelerate(model)
    after = model.state_dict(keep_vars=True)
    assert list(after) == list(state) and all(after[key] is state[key] for key in state)
    assert repr(model) == text
    assert model(randn(2, 3, 9, 9)).is_contiguous()
    assert calls == [1]


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda model: pickle.loads(pickle.dumps(model))])
def test_a_copy_is_accelerated_and_has_its_own_parameters(clone):
    model, x = small_model(), randn(2, 3, 9, 9)
    accelerate(model)
    other = clone(model)
    assert type(other[0]) is gradine.torch.nn.Conv2d
    assert other[0].weight.data_ptr() != model[0].weight.data_ptr()
    assert torch.equal(other(x), model(x))


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_a_compiled_model_trains_the_same(backend, dynamic):
    theirs, ours = small_model(), small_model()
    accelerate(ours)
    compiled = torch.compile(ours, fullgraph=True, backend=backend, dynamic=dynamic)
    for side in (9, 12, 15) if dynamic else (9,):
        x = randn(2, 3, side, side + 1).to(memory_format=torch.channels_last)
        with torch.compiler.set_stance("default" if side == 9 else "fail_on_recompile"):
            outputs = compiled(x), theirs(x)
        assert_same(*outputs)
        sum(y.square().sum() for y in outputs).backward()
    assert_same(ours.state_dict(), theirs.state_dict())
    assert_same([p.grad for p in ours.parameters()], [p.grad for p in theirs.parameters()])


def test_a_layer_runs_in_frames_that_the_compiler_skips(recwarn):
    layer, x = gradine.torch.nn.Conv2d(3, 4, 3).double(), randn(1, 3, 7, 6)

    @torch.compiler.disable(recursive=False)
    def skipped(x):
        return torch.ops.gradine.conv(x, layer.weight, None, [1, 1], [0, 0], [1, 1], 1, None)

    y = torch.compile(lambda x: skipped(x) + 1, backend="eager")(x)
    assert_same(y, torch.conv2d(x, layer.weight) + 1)
    assert not [warning for warning in recwarn if "Dynamo" in str(warning.message)]


def test_the_layers_of_a_symbolic_trace_are_swapped():
    model, x = small_model(), randn(2, 3, 9, 9)
    traced = torch.fx.symbolic_trace(small_model())
    accelerate(traced)
    assert_same(traced(x), model(x))
    assert not peer_kernels(profiled(lambda: traced(x)))


@pytest.mark.skipif(not torch.backends.cuda.is_built(), reason="needs fake CUDA parameters")
@pytest.mark.parametrize("asked", [False, True])
@pytest.mark.parametrize("device_at_first", ["cuda", "cpu"])
def test_cuda_keeps_pytorchs_dense_convolution_unless_asked(asked, device_at_first):
    def layers(device):
        options = {"in_channels": 4, "out_channels": 4, "kernel_size": 3, "device": device}
        dense = nn.Conv2d(**options), nn.ConvTranspose2d(**options)
        return nn.Sequential(*dense, nn.Conv2d(**options, groups=4))

    with FakeTensorMode(), torch.no_grad():
        model = layers(device_at_first)
        report = accelerate(model, cuda_convolutions=asked)
        model.load_state_dict(layers("cuda").state_dict(), assign=True)
        x = torch.empty(1, 4, 8, 8, device="cuda")
        ours = ["gradine::conv" in profiled(lambda layer=layer: layer(x)) for layer in model]
    assert ours == [asked, asked, True]
    assert list(report.left) == ([] if asked or device_at_first == "cpu" else ["0", "1"])

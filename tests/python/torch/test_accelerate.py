"""`accelerate` changes which kernels a model runs, and nothing that its user sees."""

import copy
import gc
import io
import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
import torchvision
from peers import assert_same, peer_kernels, profiled, randn, results_and_gradients
from torch import nn
from torch.nn import functional as F

import gradine.torch
from gradine.torch import accelerate, restore
from gradine.torch._replacements import replacement_for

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
        layer("InstanceNorm", 4, affine=True),
        (nn.GroupNorm(2, 4), axes, {}),
        (nn.LayerNorm([6] * axes), axes, {}),
        (nn.RMSNorm(6), axes, {}),
        (nn.Linear(6, 3), axes, {}),
        layer("BatchNorm", 4),
        layer("BatchNorm", 4, momentum=None, affine=False),
        layer("BatchNorm", 4, track_running_stats=False),
        (
            nn.Upsample(scale_factor=1.7, mode="nearest", recompute_scale_factor=True),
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
    report = accelerate(ours)
    assert report.swapped == {"": type(layer).__name__}
    for seed, training in enumerate([True, True, False]):
        x = [randn(2, 4, *[6] * axes, seed=seed)]
        expected = results_and_gradients(theirs.train(training), x, options)
        actual = results_and_gradients(ours.train(training), x, options)
        assert_same(actual, expected)
        assert actual[0][0].is_contiguous() and actual[1][0].is_contiguous()
    assert report.taken.total() == 3 and not report.passed
    assert_same(ours.state_dict(), theirs.state_dict())
    assert not peer_kernels(profiled(lambda: ours(*x, **options)))


class Doubled(nn.Conv2d):
    def forward(self, x):
        return 2 * super().forward(x)


def small_model(nn=nn):
    torch.manual_seed(0)
    return nn.Sequential(
        nn.Conv2d(3, 4, 3),
        nn.Sequential(nn.BatchNorm2d(4), nn.ReLU(inplace=True), nn.Conv2d(4, 4, 3, groups=4)),
        nn.MaxPool2d(2),
        nn.Upsample(scale_factor=2),
        nn.AdaptiveAvgPool2d(2),
    ).double()


class Calling(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, *args):
        return self.function(*args)


def test_the_report_names_every_layer():
    model = small_model().extend([Doubled(4, 4, 1), nn.Upsample(2, mode="lanczos")])
    model.extend([nn.Conv2d(4, 4, 1, dtype=torch.complex64), nn.AvgPool2d(2)])
    report = accelerate(model, exclude=["8"])
    assert report.swapped == {
        "0": "Conv2d",
        "1.0": "BatchNorm2d",
        "1.2": "Conv2d",
        "2": "MaxPool2d",
        "3": "Upsample",
        "4": "AdaptiveAvgPool2d",
        "5": "Doubled",
    }
    assert report.left == {
        "1.1": "ReLU: no such layer in Gradine",
        "6": "Upsample: mode 'lanczos' is not supported",
        "7": "Conv2d: torch.complex64 on cpu is not supported",
        "8": "AvgPool2d: excluded",
    }
    assert str(report).startswith("swapped    2 Conv2d\n")
    assert accelerate(model, exclude=["8"]) == report


def test_subclasses_functions_and_parts_of_a_model_are_reached():
    theirs = nn.Sequential(Doubled(3, 4, 1).double(), Calling(lambda x: F.max_pool2d(x, 2)))
    report = accelerate(ours := copy.deepcopy(theirs))
    x = randn(2, 3, 6, 6)
    for call in ours, ours.forward, lambda x: ours[1](ours[0](x)):
        assert_same(call(x), theirs(x))
    assert report.taken == {"conv2d": 3, "max_pool2d": 3}


@pytest.mark.skipif(not hasattr(torch.overrides, "redispatch_function"), reason="too old")
def test_multihead_attention_is_reached():
    theirs = nn.TransformerEncoderLayer(8, 2, 16, dropout=0, batch_first=True).double()
    report = accelerate(ours := copy.deepcopy(theirs))
    x = [randn(2, 5, 8)]
    assert_same(results_and_gradients(ours, x, {}), results_and_gradients(theirs, x, {}))
    assert report.taken == {"linear": 4, "layer_norm": 2, "scaled_dot_product_attention": 1}


@pytest.mark.filterwarnings("ignore:.*nested tensors")
@torch.no_grad()
def test_an_encoder_still_gives_zeros_for_padding():
    layer = nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
    theirs = nn.TransformerEncoder(layer, 1).eval()
    accelerate(ours := copy.deepcopy(theirs))
    x, padding = randn(2, 3, 8).float(), torch.tensor([[0, 0, 0], [0, 0, 1]]).bool()
    assert_same(*(model(x, src_key_padding_mask=padding) for model in (ours, theirs)), 0)


@pytest.mark.parametrize(
    ("function", "x", "line"),
    [
        (lambda x: F.max_pool2d(x, 2), torch.arange(32).view(1, 2, 4, 4), "max_pool2d: "),
        (nn.Upsample(scale_factor=2), torch.eye(4).byte()[None, None], "interpolate: "),
        (lambda x: F.conv1d(x, x), randn(2, 2, 3).cdouble(), "complex128 is not supported"),
        (lambda x: F.linear(x, x.to_dense()), randn(3, 3).to_sparse(), "a layout"),
        (lambda x: F.interpolate(x, scale_factor=1.1), randn(1, 1, 4, 4), "nearest pixel"),
        (lambda x: F.scaled_dot_product_attention(x, x, x, None, 0.5), randn(2, 3, 4), "dropout_p"),
    ],
    ids=["integer pooling", "integer upsampling", "complex", "sparse", "nearest", "dropout"],
)
def test_what_we_lack_goes_to_pytorch_and_into_the_report(function, x, line):
    report = accelerate(model := Calling(copy.deepcopy(function)))
    results = [(torch.manual_seed(0), call(x))[1] for call in (model, function)]
    assert_same(*results, 0)
    assert not report.taken and report.passed.total() == 1 and line in str(report)


def test_a_bad_call_raises_pytorchs_error():
    accelerate(model := small_model())
    with pytest.raises(RuntimeError, match="to have 3 channels, but got 5"):
        model(randn(1, 5, 9, 9))


def test_redirection_ends_with_the_call_and_stays_on_its_thread():
    x = randn(1, 1, 4, 4)

    def interrupted():
        with ThreadPoolExecutor(1) as pool:
            pool.submit(F.max_pool2d, x, 2).result()
        raise KeyboardInterrupt

    report = accelerate(model := Calling(interrupted))
    with pytest.raises(KeyboardInterrupt):
        model()
    F.max_pool2d(x, 2)
    assert not report.taken


def test_exclude_takes_names_modules_classes_and_functions():
    model, x = small_model(), randn(2, 3, 9, 9)
    expected = small_model()(x)
    report = accelerate(model, exclude=["1", model[2], nn.Upsample, F.adaptive_avg_pool2d])
    assert_same(model(x), expected)
    assert report.taken == {"conv2d": 1}
    assert report.passed == {"adaptive_avg_pool2d: excluded": 1}
    assert report.left["1.2"] == "Conv2d: excluded"


def test_a_default_device_inside_the_model_changes_nothing():
    class OnDevice(nn.Sequential):
        def forward(self, x):
            with torch.device("cpu"):
                return super().forward(x)

    report = accelerate(model := OnDevice(*small_model()), exclude=["1", "2", "3", "4"])
    assert_same(model(x := randn(2, 3, 9, 9)), small_model()(x))
    assert report.taken == {"conv2d": 1} and not report.passed


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude": ["9"]}, "exclude has '9'"),
        ({"exclude": [nn.ReLU()]}, "exclude has ReLU"),
        ({"exclude": [F.relu]}, "exclude has <function relu"),
        ({"exclude": "1"}, "expected a list"),
        ({"precision": "fastest"}, "fastest"),
    ],
)
def test_bad_options_leave_the_model_alone(options, message):
    model = small_model()
    before = pickle.dumps(model)
    with pytest.raises((ValueError, TypeError), match=message):
        accelerate(model, **options)
    assert b"gradine" not in pickle.dumps(model) and len(pickle.dumps(model)) == len(before)


def test_restore_leaves_no_trace():
    model, x = small_model(), randn(2, 3, 9, 9)
    attributes = [set(vars(module)) for module in model.modules()]
    for _ in range(2):
        accelerate(model, precision="high")
        model(x).sum().backward()
    restore(model)
    assert [set(vars(module)) for module in model.modules()] == attributes
    assert b"gradine" not in pickle.dumps(model)
    assert not [name for name in profiled(lambda: model(x)) if "gradine" in name]


def test_a_model_is_freed_without_the_cycle_collector(request):
    accelerate(model := small_model())
    gc.disable()
    request.addfinalizer(gc.enable)
    model(randn(2, 3, 9, 9))
    weight = weakref.ref(model[0].weight)
    del model
    assert weight() is None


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


def saved_and_loaded(model):
    torch.save(model, file := io.BytesIO())
    return torch.load(io.BytesIO(file.getvalue()), weights_only=False)


@pytest.mark.parametrize("clone", [copy.deepcopy, saved_and_loaded])
@pytest.mark.parametrize("form", [lambda model: model, torch.fx.symbolic_trace])
def test_a_copy_is_accelerated_and_has_its_own_parameters(clone, form):
    model, x = form(small_model()), randn(2, 3, 9, 9)
    accelerate(model)
    other, expected = clone(model), model(x)
    for parameter in model.parameters():
        parameter.detach().zero_()
    assert not peer_kernels(profiled(lambda: assert_same(other(x), expected)))


@pytest.mark.parametrize("clone", [copy.copy, nn.Module._replicate_for_data_parallel])
def test_a_shallow_copy_uses_its_own_attributes(clone):
    accelerate(layer := nn.MaxPool2d(2))
    other, x = clone(layer), randn(1, 1, 6, 6)
    other.kernel_size = other.stride = 3
    assert_same((layer(x), other(x)), (F.max_pool2d(x, 2), F.max_pool2d(x, 3)))


@pytest.mark.parametrize(("backend", "dynamic"), [("inductor", False), ("aot_eager", True)])
def test_a_compiled_model_of_our_layers_trains_the_same(backend, dynamic):
    theirs, ours = small_model(), small_model(gradine.torch.nn)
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
        return torch.ops.gradine.conv(x, layer.weight, None, False, [1, 1], [0, 0], [1, 1], 1, None)

    y = torch.compile(lambda x: skipped(x) + 1, backend="eager")(x)
    assert_same(y, torch.conv2d(x, layer.weight) + 1)
    assert not [warning for warning in recwarn if "Dynamo" in str(warning.message)]


def test_the_layers_of_a_symbolic_trace_are_swapped():
    model, x = small_model(), randn(2, 3, 9, 9)
    traced = torch.fx.symbolic_trace(small_model())
    accelerate(traced)
    assert_same(traced(x), model(x))
    assert not peer_kernels(profiled(lambda: traced(x)))


@pytest.mark.parametrize("asked", [False, True])
def test_cuda_keeps_pytorchs_products_unless_asked(asked):
    def takes(function, *options):
        return replacement_for(function).takes_cuda(asked, (None, None, None, *options), {})

    assert takes(F.conv2d) == takes(F.conv_transpose2d, 1, 0, 0, 1) == asked
    assert takes(F.conv2d, 1, 0, 1, 4) and takes(F.conv_transpose2d, 1, 0, 0, 4)
    assert takes(F.max_pool2d) and not takes(F.linear)

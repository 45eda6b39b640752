"""Networks from both of PyTorch's exporters, against PyTorch and ONNX Runtime."""

import copy
import warnings
from functools import partial

import numpy as np
import onnx
import pytest
import torch
from onnx_driver import assert_close, drive, images, runtime_outputs
from torch import nn
from torchvision import models, ops
from torchvision.models.convnext import CNBlockConfig

slow = partial(pytest.param, marks=pytest.mark.slow)

TRAINING = torch.onnx.TrainingMode.TRAINING
EXPORTERS = {
    "old": {"dynamo": False},
    "old, opset 11": {"dynamo": False, "opset_version": 11},
    "old, dynamic": {"dynamo": False, "dynamic_axes": {"image": {0: "n", 2: "h", 3: "w"}}},
    "old, kept": {"dynamo": False, "do_constant_folding": False},
    "old, training": {"dynamo": False, "do_constant_folding": False, "training": TRAINING},
    "new": {"dynamo": True},
    "new, dynamic": {"dynamo": True, "dynamic_shapes": [{0: "n"}]},
    "new, kept": {"dynamo": True, "optimize": False},
}

# Without dropout and stochastic depth, whose random numbers are PyTorch's own.
NETWORKS = {
    "ResNet-18": models.resnet18,
    "ResNet-50": models.resnet50,
    "MobileNetV2": partial(models.mobilenet_v2, dropout=0),
    "MobileNetV3": partial(models.mobilenet_v3_large, dropout=0),
    "EfficientNet-B0": partial(models.efficientnet_b0, dropout=0, stochastic_depth_prob=0),
    "ConvNeXt-T": partial(models.convnext_tiny, stochastic_depth_prob=0, layer_scale=0.1),
}


class Blocks(nn.Module):
    """A little of each of those networks."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(
            nn.Conv2d(3, 8, 3, 2, 1, bias=False), nn.BatchNorm2d(8), nn.ReLU6(), nn.MaxPool2d(2)
        )
        self.residual = models.resnet.BasicBlock(8, 8)
        self.excite = models.mobilenetv3.SElayer(8, 4, scale_activation=nn.Hardsigmoid)
        self.gates = nn.Sequential(nn.Hardswish(), nn.SiLU(), nn.GELU("tanh"), nn.GroupNorm(2, 8))
        stages = [CNBlockConfig(8, 16, 1), CNBlockConfig(16, None, 1)]
        tail = models.ConvNeXt(stages, layer_scale=0.1, num_classes=10)
        self.stages = tail.features[1:]
        self.head = nn.Sequential(tail.avgpool, *tail.classifier)

    def forward(self, x):
        y = self.residual(self.stem(x))
        y = models.shufflenetv2.channel_shuffle(y, 2)
        return self.head(self.stages(self.gates(self.excite(y))))


def made(make):
    torch.manual_seed(0)
    return make().eval()


def exported(model, exporter, folder, size=64, batch=1):
    """A dynamic batch is traced at 2. Training mode moves the statistics."""
    file = folder / "model.onnx"
    x = torch.from_numpy(images(2 if "dynamic" in exporter else batch, 3, size, size))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            model,
            (x,),
            file,
            input_names=["image"],
            output_names=["scores"],
            verbose=False,
            **EXPORTERS[exporter],
        )
    return file


def reference(model, x, labels):
    """The loss and the gradients by name, in training mode."""
    for module in model.modules():
        # PyTorch's own has a slope of 1/6 rounded to f32, also in f64.
        if isinstance(module, nn.Hardsigmoid):
            module.forward = lambda y: nn.functional.relu6(y + 3) / 6
    loss = nn.functional.cross_entropy(model.train()(torch.from_numpy(x)), torch.from_numpy(labels))
    loss.backward()
    return loss.item(), {name: p.grad.numpy() for name, p in model.named_parameters()}


def distance(actual, expected):
    ours, theirs = (np.concatenate([d[k].ravel() for k in expected]) for d in (actual, expected))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


def assert_same_gradients(model, file):
    x, labels = images(4, 3, 64, 64), np.arange(4)
    loss = drive("read", file, "gradients", inputs=[x, labels]).tensors["loss"]
    expected = reference(copy.deepcopy(model), x, labels)[0]
    assert abs(loss - expected) <= 1e-4 * expected

    x = x.astype(np.float64)
    gradients = drive("f64", "read", file, "gradients", inputs=[x, labels]).tensors
    loss, expected = reference(model.double(), x, labels)
    assert abs(gradients.pop("loss") - loss) <= 1e-9 * loss
    assert gradients.keys() == expected.keys()
    assert distance(gradients, expected) <= 1e-9


@pytest.mark.parametrize(
    "name", [name if name == "MobileNetV2" else slow(name) for name in NETWORKS]
)
def test_loss_and_gradients_agree(name, tmp_path):
    model = made(NETWORKS[name])
    assert_same_gradients(model, exported(model, "old, kept", tmp_path))


@pytest.fixture(scope="module")
def exports():
    return {}


@pytest.fixture
def blocks(exporter, exports, tmp_path_factory):
    """A `Blocks`, and its file, which is exported once."""
    if exporter not in exports:
        model = made(Blocks)
        exports[exporter] = model, exported(model, exporter, tmp_path_factory.mktemp("blocks"))
    return copy.deepcopy(exports[exporter])


ALL_EXPORTERS = [name if name == "new" or "old" in name else slow(name) for name in EXPORTERS]


@pytest.mark.parametrize("exporter", ["old, kept", "old, training", slow("new, kept")])
def test_a_step_moves_parameters_and_statistics_as_in_pytorch(blocks):
    model, file = blocks
    assert_same_gradients(model, file)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter -= 0.5 * parameter.grad
    inputs = [images(4, 3, 64, 64).astype(np.float64), np.arange(4)]
    state = drive("f64", "read", file, "step", 0.5, "state", inputs=inputs).tensors
    expected = {k: v.numpy() for k, v in model.state_dict().items() if "num_batches" not in k}
    assert state.keys() == expected.keys()
    assert distance(state, expected) <= 1e-9


@pytest.mark.parametrize("exporter", ALL_EXPORTERS)
def test_spelled_out_operators_become_single_ones(blocks):
    used = drive("read", blocks[1], "operators", inputs=[images(3, 3, 64, 64)]).lines
    assert not {"erf", "tanh", "sigmoid", "mean", "sqrt", "div", "clip", "matmul"} & set(used)
    counts = {
        "gelu": 3,
        "silu": 1,
        "hard_swish": 1,
        "hard_sigmoid": 1,
        "layer_norm": 4,
        "linear": 5,
    }
    assert {op: used.count(op) for op in counts} == counts


@pytest.mark.parametrize("exporter", ALL_EXPORTERS)
def test_layers_have_pytorchs_names(blocks):
    names = drive("read", blocks[1], "layers").lines
    assert {"stem.0", "residual.conv2", "excite.fc1", "stages.1.0.block.3", "head.3"} <= set(names)


def assert_round_trip(model, file, size=64):
    """Any batch gives PyTorch's logits, and ONNX Runtime gives ours after tuning."""
    x = images(3, 3, size, size)
    logits = drive("read", file, "eval", "logits", inputs=[x]).tensors["logits"]
    assert_close(logits, model.eval()(torch.from_numpy(x)).detach().numpy())

    tuned = file.with_name("tuned.onnx")
    actions = [
        "read",
        file,
        "classes",
        7,
        "step",
        1e-3,
        "note",
        "ü",
        "write",
        tuned,
        "eval",
        "logits",
    ]
    logits = drive(*actions, inputs=[x, np.arange(3)]).tensors["logits"]
    assert logits.shape == (3, 7)
    assert_close(runtime_outputs(tuned, x)[0], logits)
    return tuned


@pytest.mark.parametrize("exporter", ALL_EXPORTERS)
def test_tuned_files_run_in_onnx_runtime(blocks):
    before = onnx.load(blocks[1])
    after = onnx.load(assert_round_trip(*blocks))
    assert (after.graph.input[0].name, after.graph.output[0].name) == ("image", "scores")
    old, new = (m.graph.input[0].type.tensor_type.shape.dim for m in (before, after))
    assert new[0].dim_param == (old[0].dim_param or "batch") and new[1:] == old[1:]
    assert (after.ir_version, after.opset_import) == (before.ir_version, before.opset_import)
    assert after.graph.metadata_props == before.graph.metadata_props
    notes = [{entry.key: entry.value for entry in m.metadata_props} for m in (before, after)]
    notes[1].pop("gradine.batch", None)
    assert notes[1] == notes[0] | {"note": "ü"}


class Neck(nn.Module):
    """Two inputs, several outputs, and the operators of detectors."""

    def __init__(self):
        super().__init__()
        self.up = nn.ConvTranspose2d(3, 4, 3, 2, 1, output_padding=1)

    def forward(self, x, boxes):
        y = self.up(x)
        modes = ["nearest", "bilinear", "bicubic"]
        resized = [nn.functional.interpolate(y, scale_factor=1.5, mode=mode) for mode in modes]
        return ops.roi_align(y, boxes, 3, 0.5, 2, aligned=True), *resized


@pytest.mark.parametrize("dynamo", [False, slow(True)])
@pytest.mark.filterwarnings("ignore")
def test_the_operators_of_detectors(dynamo, tmp_path):
    model, file = made(Neck), tmp_path / "neck.onnx"
    inputs = [
        images(2, 3, 8, 8),
        np.float32([[1, 2, 3, 20, 25], [0, 0, 5, 9, 30], [1, 4, 4, 8, 8]]),
    ]
    tensors = tuple(map(torch.from_numpy, inputs))
    torch.onnx.export(model, tensors, file, dynamo=dynamo, verbose=False)
    outputs = drive("read", file, "outputs", inputs=inputs).tensors
    for i, expected in enumerate(model(*tensors)):
        assert_close(outputs[str(i)], expected.detach().numpy())


TORCHVISION = """alexnet convnext_tiny densenet121 efficientnet_b0 efficientnet_v2_s googlenet
    inception_v3 mnasnet0_5 mobilenet_v2 mobilenet_v3_small regnet_y_400mf resnet18 resnext50_32x4d
    shufflenet_v2_x0_5 squeezenet1_1 vgg11_bn""".split()
TIMM = """convnextv2_atto cspresnet50 dla34 ecaresnet26t ghostnet_050 hgnetv2_b0 mixnet_s
    mobilenetv4_conv_small nf_regnet_b0 repvgg_a0 res2net50_48w_2s resnest14d resnet18
    resnetblur18 resnetv2_50x1_bit rexnet_100 skresnet18 tf_efficientnet_b0""".split()


@pytest.mark.slow
@pytest.mark.parametrize("exporter", ["old", "new"])
@pytest.mark.parametrize("name", TORCHVISION + [f"timm/{name}" for name in TIMM])
def test_the_zoos(name, exporter, tmp_path):
    import timm

    if name.startswith("timm/"):
        model = made(partial(timm.create_model, name.removeprefix("timm/")))
    else:
        options = {"init_weights": False} if name in ("googlenet", "inception_v3") else {}
        model = made(partial(models.get_model, name, **options))
    size = 224 if name in ("alexnet", "vgg11_bn") else 96
    assert_round_trip(model, exported(model, exporter, tmp_path, size), size)


# With their image sizes. BEiT has no small variant, so it is narrowed.
TRANSFORMERS = {
    "vit_tiny_patch16_224": (224, {}),
    "swin_tiny_patch4_window7_224": (224, {"drop_path_rate": 0}),
    "beit_base_patch16_224": (224, {"embed_dim": 192, "num_heads": 3}),
    "mobilevit_xxs": (256, {}),
    "repvit_m0_9": (224, {}),
    "levit_128s": (224, {}),
}


def transformer(name, **more):
    """No two of its tensors are equal, so that the exporters merge none."""
    import timm

    model = made(partial(timm.create_model, name, **TRANSFORMERS[name][1] | more))
    for tensor in model.state_dict().values():
        if tensor.is_floating_point():
            tensor += 0.02 * torch.rand_like(tensor)
    return model


def assert_any_batch(model, file, size):
    """Batch 7 and a short one give PyTorch's logits and gradients, and the written file takes 3.

    Gradients are compared for the parameters that the exporter has not folded into others.
    """
    x, labels, out = images(7, 3, size, size), np.arange(7), file.with_name("out.onnx")
    # A change of mode clears the attention biases that LeViT has cached.
    logits = model.double().train().eval()(torch.from_numpy(x).double())
    nn.functional.cross_entropy(logits, torch.from_numpy(labels)).backward()
    logits = logits.detach().numpy()

    actions = ["f64", "read", file, "eval", "gradients", "write", out]
    ours = drive(*actions, inputs=[x, labels]).tensors
    stored = {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(file).graph.initializer}
    expected = {
        name: parameter.grad.numpy()
        for name, parameter in model.named_parameters()
        if name in ours and np.array_equal(parameter.detach(), stored[name])
    }
    assert len(expected) >= 2 and distance(ours, expected) <= 1e-5

    assert_close(drive("read", out, "eval", "resized", 7, inputs=[x[:2]]).tensors["0"], logits[:2])
    assert_close(runtime_outputs(out, x[:3])[0], logits[:3])
    assert drive("read", out, "layers").lines == drive("read", file, "layers").lines


@pytest.mark.parametrize(
    ("exporter", "batch"), [("old", 1), ("old", 3), ("old, kept", 2), slow("new", 3)]
)
def test_a_class_token_at_any_batch_size(exporter, batch, tmp_path):
    model = transformer("vit_tiny_patch16_224", img_size=32, depth=1, embed_dim=12)
    assert_any_batch(model, exported(model, exporter, tmp_path, 32, batch), 32)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("exporter", "batch"), [("old", 1), ("old, kept", 1), ("old", 3), ("new", 1)]
)
@pytest.mark.parametrize("name", TRANSFORMERS)
def test_transformers_at_any_batch_size(name, exporter, batch, tmp_path):
    model, size = transformer(name), TRANSFORMERS[name][0]
    if name.startswith("beit") and exporter == "new":
        # That exporter fails on BEiT's fused attention.
        for block in model.blocks:
            block.attn.fused_attn = False
    assert_any_batch(model, exported(model, exporter, tmp_path, size, batch), size)

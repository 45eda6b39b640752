"""Buffers stay, weights train, shared layers stay shared, and statistics fit the weights."""

import numpy as np
import onnx
import pytest
import timm
import torch
from program import UNIT, export, run, runtime, tensors_of, tune, write_model, write_pictures
from torch import nn
from torchvision.ops import FrozenBatchNorm2d

EXPORTERS = [
    {"dynamo": False},
    {"dynamo": False, "do_constant_folding": False},
    pytest.param({"dynamo": True}, marks=pytest.mark.slow),
    {"dynamo": True, "optimize": False},
]


def trained_values():
    """The number of values in the parameters, and in the tensors that training has changed."""
    run("train --model model.onnx --data data --steps 2 --freeze-statistics --out tuned.onnx")
    before, after = tensors_of("model.onnx"), tensors_of("tuned.onnx")
    changed = [k for k in after if k in before and not np.array_equal(before[k], after[k])]
    return run("inspect model.onnx")[-1]["parameters"], sum(after[k].size for k in changed)


class WithBuffers(nn.Module):
    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 6, 3)
        self.frozen = FrozenBatchNorm2d(6)
        for buffer in self.frozen.buffers():
            buffer.uniform_(0.5, 1.5)
        self.blur = nn.Module()
        taps = torch.tensor([1.0, 2, 1]) / 4
        self.blur.register_buffer("filter", torch.outer(taps, taps).repeat(6, 1, 1, 1))
        self.blur.register_buffer("keep", torch.ones(4, 4).tril())
        self.blur.register_buffer("hide", -100 * torch.ones(4, 4).triu(1))
        self.fc = nn.Linear(6, 3)

    def forward(self, x):
        y = nn.functional.conv2d(self.frozen(self.conv(x)), self.blur.filter, groups=6)
        return self.fc((y * self.blur.keep + self.blur.hide).relu().mean((2, 3)))


@pytest.mark.parametrize("exporter", EXPORTERS)
def test_buffers_stay(exporter):
    write_pictures()
    network = WithBuffers()
    export(network, **exporter)
    count = sum(parameter.numel() for parameter in network.parameters())
    assert trained_values() == (count, count)


class Pyramid(nn.Module):
    """`head` is called twice. `twin` is another layer that starts with the same values."""

    def __init__(self):
        super().__init__()
        self.stem = nn.Conv2d(3, 4, 1)
        self.head, self.twin = (
            nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU(), nn.BatchNorm2d(4), nn.Linear(8, 8))
            for _ in range(2)
        )
        for layer in self.head[0], self.head[3]:
            nn.init.constant_(layer.bias, 0.5)
        self.twin[0].bias.data.fill_(0.5)
        self.fc = nn.Linear(4, 3)

    def forward(self, x):
        y = self.twin(self.stem(x))
        return self.fc(sum(self.head(level).mean((2, 3)) for level in (y, y[:, :, ::2])))


@pytest.mark.parametrize("nameless", [False, True])
@pytest.mark.parametrize("exporter", EXPORTERS)
def test_a_shared_layer_stays_shared(exporter, nameless):
    write_pictures()
    network = Pyramid()
    if nameless:
        nn.init.normal_(network.head[2].weight)
    export(network, **exporter)
    if nameless and exporter != {"dynamo": False}:
        model = onnx.load("model.onnx")
        for i, node in enumerate(model.graph.node):
            node.name = f"node{i}"
            del node.metadata_props[:]
        onnx.save(model, "model.onnx")
    count = sum(parameter.numel() for parameter in network.parameters())
    assert trained_values()[0] == count == run("inspect tuned.onnx")[-1]["parameters"]


def test_weights_in_constant_nodes_train():
    write_pictures()
    head = "u = Mul(f, half) z = MatMul(u, w2) s = Reshape(b, to) y = Add(z, s)"
    model = write_model(
        head=head, weights="float[8,5] w2 = {}, float half = {0.5}, int64[2] to = {1, 5}"
    )
    for tensor in model.graph.initializer:
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
    del model.graph.initializer[:]
    onnx.save(model, "model.onnx")
    tune()
    assert run("inspect tuned.onnx")[-1]["parameters"] == 8 * 27 + 8 + 8 * 3 + 3


def test_a_constant_node_beside_initialisers_stays():
    front = "k = Constant<value = float[3,1,1,2] {1, 2, 3, 4, 5, 6}>() a = Conv<group = 3>(x, k)"
    write_model(front)
    assert run("inspect model.onnx")[-1]["parameters"] == 8 * 27 + 8 + 5 * 8 + 5


@pytest.mark.parametrize("momentum", [0.9, 0.99, 1.0])
def test_statistics_fit_the_weights(momentum):
    write_pictures()
    weights = "float[8] s = {}, float[8] t = {}, float[8] m = {9, 9, 9, 9, 8, 8, 8, 8}"
    norm = f"u = BatchNormalization<momentum = {momentum}>(f, s, t, m, v)"
    write_model(
        head=f"{norm} y = Gemm<transB = 1>(u, w, b)",
        weights=weights + ", float[8] v = {1, 2, 3, 4, 5, 6, 7, 8}",
    )
    last = tune(f"{UNIT} --epochs 4")
    assert run("eval --model tuned.onnx --data data")[-1]["loss"] == pytest.approx(
        last["loss"], abs=1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    """vit_tiny_patch16_224 swin_tiny_patch4_window7_224 beit_base_patch16_224 mobilevit_xxs
    repvit_m0_9 levit_128s""".split(),
)
def test_transformers_from_a_batch_of_one(name):
    write_pictures(count=10, side=32)
    torch.manual_seed(0)
    export(timm.create_model(name), 224, dynamo=False)
    last = run("train --model model.onnx --data data --batch 7 --epochs 1 --out tuned.onnx")[-1]
    assert last["held_out"] and np.isfinite(last["loss"])
    x = np.random.default_rng(0).standard_normal((3, 3, 224, 224))
    together, alone = runtime(x, "tuned.onnx"), runtime(x[2:], "tuned.onnx")
    assert together.shape == (3, 3)
    np.testing.assert_allclose(together[2:], alone, atol=1e-4)

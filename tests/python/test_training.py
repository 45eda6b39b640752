"""Layers and optimisers, against PyTorch's."""

import numpy as np
import pytest
import torch
from cases import assert_close, normal

import gradine as gr
from gradine import nn


def network(seed=0, dtype="f64", probability=0.0):
    init = nn.Initializer(seed, dtype)
    return nn.Sequential(
        nn.Conv(init, 2, 4, (3, 3), stride=2, padding=1, bias=False),
        nn.BatchNorm(init, 4, momentum=0.3),
        gr.relu,
        nn.ConvTranspose(init, 4, 4, (2, 2), groups=2),
        nn.GroupNorm(init, 4, groups=2),
        nn.LayerNorm(init, (4, 4)),
        gr.flatten,
        nn.RmsNorm(init, (64,)),
        nn.Dropout(init, probability),
        nn.Linear(init, 64, 3),
    )


def peer_of(model):
    t = torch.nn
    peer = t.Sequential(
        *(t.Conv2d(2, 4, 3, 2, 1, bias=False), t.BatchNorm2d(4, momentum=0.3), t.ReLU()),
        *(t.ConvTranspose2d(4, 4, 2, groups=2), t.GroupNorm(2, 4), t.LayerNorm((4, 4))),
        *(t.Flatten(), t.RMSNorm(64, 1e-5), t.Identity(), t.Linear(64, 3)),
    ).double()
    state = {name: torch.tensor(var.read()) for name, var in model.state().items()}
    missing, unexpected = peer.load_state_dict(state, strict=False)
    assert (missing, unexpected) == ([], ["8.generator"])
    return peer


def batch(step):
    labels = np.arange(6) % 3
    images = np.random.default_rng(step).normal(size=(6, 2, 6, 6))
    return images + labels[:, None, None, None] * np.linspace(-1, 1, 6), labels


class Run:
    def __init__(self, model, make=gr.Optimizer.adamw):
        self.model, self.optimizer = model, make(model.parameters(), 0.01)
        self.inputs = gr.input((6, 2, 6, 6), model[0].weight.dtype), gr.input((6,), "i64")
        self.loss = gr.cross_entropy(model(self.inputs[0]), self.inputs[1])

    def step(self, step):
        for each, values in zip(self.inputs, batch(step), strict=True):
            each.write(values)
        return self.optimizer.step(self.loss)


@pytest.mark.parametrize("kind", ["sgd", "adamw"])
def test_steps_are_those_of_pytorch(kind):
    run = Run(model := network(), getattr(gr.Optimizer, kind))
    run.optimizer.set_options(max_gradient_norm=0.5, accumulation=2)
    run.optimizer.set_options(ema_decay=0.8)
    run.optimizer.set_rate_factor(model[0].parameters(), 0.1)
    run.optimizer.set_weight_decay(model[0].parameters(), 0.2)

    peer = peer_of(model)
    groups = [
        {"params": peer[0].parameters(), "weight_decay": 0.2},
        {"params": peer[1:].parameters()},
    ]
    theirs = torch.optim.SGD(groups, momentum=0.9) if kind == "sgd" else torch.optim.AdamW(groups)
    average = torch.optim.swa_utils.AveragedModel(
        peer, multi_avg_fn=torch.optim.swa_utils.get_ema_multi_avg_fn(0.8)
    )
    schedule = gr.warm_up(2, gr.cosine(0.05, 8))
    for step in range(8):
        run.optimizer.rate = rate = schedule(step)
        images, labels = map(torch.tensor, batch(step))
        loss = torch.nn.functional.cross_entropy(peer(images), labels)
        assert run.step(step) == pytest.approx(loss.item(), rel=1e-9)
        (loss / 2).backward()
        if step % 2:
            norm = torch.nn.utils.clip_grad_norm_(peer.parameters(), 0.5)
            assert run.optimizer.gradient_norm == pytest.approx(norm.item()) and norm > 0.5
            theirs.param_groups[0]["lr"], theirs.param_groups[1]["lr"] = 0.1 * rate, rate
            theirs.step()
            theirs.zero_grad()
            average.update_parameters(peer)

    assert run.optimizer.updates == 4
    for use, expected in (True, average.module), (False, peer):
        run.optimizer.use_ema(use)
        for name, var in model.state().items():
            if name != "8.generator":
                np.testing.assert_allclose(var.read(), expected.state_dict()[name], atol=1e-9)
    with model.evaluating():
        np.testing.assert_allclose(model(images).read(), peer.eval()(images).detach(), atol=1e-8)


def test_a_network_learns_and_resumes_to_the_same_bits(tmp_path):
    unbroken, resumed = (Run(network(seed, "f32", 0.2)) for seed in (0, 1))
    unbroken.optimizer.set_options(max_gradient_norm=1, accumulation=2, ema_decay=0.9)
    losses = [unbroken.step(step) for step in range(45)]
    gr.io.save_checkpoint(tmp_path / "run", unbroken.model, unbroken.optimizer, 45, {"a": "é"})
    losses += [unbroken.step(step) for step in range(45, 60)]
    assert np.mean(losses[-5:]) < 0.2 * np.mean(losses[:5])

    position = gr.io.load_checkpoint(tmp_path / "run", resumed.model, resumed.optimizer)
    assert position == (45, {"a": "é"}) and resumed.optimizer.options == (1, 2, 0.9)
    assert [resumed.step(step) for step in range(45, 60)] == losses[45:]
    for name, run in ("a", unbroken), ("b", resumed):
        run.optimizer.use_ema()
        gr.io.save_state(tmp_path / name, run.model)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()

    gr.io.load_state(tmp_path / "a", fresh := network(2, "f32"))
    assert np.array_equal(fresh[9].weight.read(), resumed.model[9].weight.read())


class Pyramid(nn.Layer):
    def __init__(self, init):
        self.stages = [nn.Linear(init, 2, 2, bias=False), {"norm": nn.BatchNorm(init, 2)}]
        self.gain = gr.parameter(2.0)
        self.tied = self.stages[0]
        self.add_state("anchors", [1.0, 2.0])
        self.scaled = self.gain * self.anchors

    def forward(self, x):
        return self.tied(x), x * self.scaled


def test_a_layer_finds_what_it_holds():
    layer = Pyramid(nn.Initializer())
    norm = [f"stages.1.norm.{name}" for name in ("weight", "bias", "running_mean", "running_var")]
    assert list(layer.state()) == ["gain", "anchors", "stages.0.weight", *norm, "tied.weight"]
    assert [each.shape for each in layer.parameters()] == [(), (2, 2), (2,), (2,)]

    model = nn.Sequential(layer, lambda coarse, fine: fine - 0 * coarse)
    assert model(gr.constant([[1.0, 1.0]])).read().tolist() == [[2, 4]]
    layer.stages[1]["norm"].set_training(False)
    with model.evaluating():
        assert not layer.tied.training
    assert layer.tied.training and not layer.stages[1]["norm"].training


def test_faults(tmp_path):
    w = gr.parameter([1.0])
    optimizer = gr.Optimizer.sgd([w], 0.1)
    with pytest.raises(FloatingPointError, match="the loss is inf"):
        optimizer.step(gr.sum(w / 0))
    assert w.read() == 1
    for kind, message, fault in [
        (TypeError, "a list of parameters", lambda: gr.Optimizer.sgd(w, 0.1)),
        (TypeError, "number 0 is ndarray", lambda: gr.Optimizer.sgd([normal(2)], 0.1)),
        (TypeError, "loss is float", lambda: optimizer.step(1.0)),
        (TypeError, "kernel is 3", lambda: nn.Conv(nn.Initializer(), 1, 1, 3)),
        (TypeError, "step 0 is list", lambda: nn.Sequential([gr.relu])),
        (ValueError, "groups is 3", lambda: nn.Conv(nn.Initializer(), 3, 4, [1], groups=3)),
        (ValueError, "ema_decay is 1", lambda: optimizer.set_options(ema_decay=1)),
        (ValueError, "rate is -1", lambda: setattr(optimizer, "rate", -1)),
        (OSError, "absent", lambda: gr.io.load_state(tmp_path / "absent", network())),
    ]:
        with pytest.raises(kind, match=message):
            fault()


def test_an_average_as_a_kernel_call():
    average, w = normal(5), normal(5)
    expected = 0.75 * average + 0.25 * w
    gr.ops.ema_step(average, w, 0.25)
    assert_close(average, expected)

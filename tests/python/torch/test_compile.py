"""`torch.compile(model, backend="gradine")` computes what eager PyTorch does."""

import copy
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from peers import assert_same, peer_kernels, profiled, randn
from torch import nn
from torch.nn import functional as F
from torch.utils.checkpoint import checkpoint

import gradine
from gradine.torch import _program, accelerate


@pytest.fixture(autouse=True)
def programs(monkeypatch):
    """The kernels and the precision of each program that is compiled."""
    torch._dynamo.reset()
    made, build = [], _program.TensorProgram.__init__

    def spy(self, *args):
        build(self, *args)
        kernels = [problem.split()[0] for problem, *_ in self._program.kernels()]
        made.append((kernels, _program.kernel_precision()))

    monkeypatch.setattr(_program.TensorProgram, "__init__", spy)
    return made


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.first = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(inplace=True))
        self.second = nn.Sequential(nn.Conv2d(4, 4, 3, padding=1), nn.BatchNorm2d(4))
        self.head = nn.Linear(4, 2)

    def forward(self, x):
        x = F.max_pool2d(self.first(x), 2)
        x = F.relu_(self.second(x) + x)
        return self.head(x.view(x.shape[0], 4, -1).mean(2)), x


class Layers(nn.Sequential):
    """PyTorch 2.8's `Module.compile` skips a `forward` that is its own."""

    def forward(self, x):
        return super().forward(x)


def pair(make=Residual, dtype=torch.float64, **options):
    torch.manual_seed(0)
    theirs = make().to(dtype)
    ours = copy.deepcopy(theirs)
    ours.compile(backend="gradine", **options)
    return ours, theirs


def loss_of(results):
    return sum(y.square().mean() for y in results)


def state(model):
    return model.state_dict(), [p.grad for p in model.parameters()]


def test_training_and_evaluation_agree_and_are_fused(programs):
    def train(model):
        optimizer = torch.optim.SGD(model.parameters(), 0.1)
        results = []
        for seed in range(3):
            optimizer.zero_grad()
            results.append(model.train()(x := randn(2, 3, 8, 8, seed=seed).requires_grad_()))
            loss_of(results[-1]).backward()
            optimizer.step()
            with torch.no_grad():
                results += [x.grad, model.eval()(x.detach())]
        return results, state(model)

    ours, theirs = pair(fullgraph=True)
    # The results of every step are compared after the last.
    torch.testing.assert_close(
        train(ours), train(theirs), rtol=1e-10, atol=1e-10, check_stride=True
    )
    (forward, _), (backward, _), (inference, _) = programs
    assert forward.count("normalize") == 2 and "normalize_backward" in backward
    assert not {"batch_norm", "normalize"} & {*inference}
    assert not peer_kernels(profiled(lambda: train(ours)))


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "between",
    [
        lambda: [nn.BatchNorm2d(6), nn.ReLU(inplace=True)],
        lambda: [nn.BatchNorm2d(6, affine=False), nn.ReLU6()],
        pytest.param(
            lambda: [nn.BatchNorm2d(6).eval(), nn.SiLU()],
            marks=pytest.mark.skipif(
                torch.__version__ < "2.9", reason="it spells out this gradient"
            ),
        ),
        lambda: [nn.BatchNorm2d(6), nn.Hardswish()],
        lambda: [nn.GELU("tanh"), nn.Dropout(0)],
        lambda: [nn.LayerNorm(9), nn.Flatten(2), nn.Unflatten(2, (7, 9))],
    ],
)
def test_one_activation_is_saved_between_two_layers(between, dynamic):
    models = pair(
        lambda: Layers(nn.Conv2d(3, 6, 1), *between(), nn.Conv2d(6, 2, 3)), dynamic=dynamic
    )
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda x: (sizes.append(x.numel()), x)[1], lambda x: x
    ):
        y = models[0](randn(5, 3, 7, 9))
    assert sizes.count(5 * 6 * 7 * 9) == 1
    loss_of(y).backward()
    loss_of(models[1](randn(5, 3, 7, 9))).backward()
    assert_same(*map(state, models))


def test_a_gate_and_its_mean_give_their_input_its_gradient_in_one_pass(programs):
    class Gated(nn.Module):
        def __init__(self):
            super().__init__()
            self.layers = nn.ModuleList(nn.Conv2d(4, 4, 1) for _ in range(3))

        def forward(self, x):
            x = self.layers[0](x)
            return x * self.layers[2](self.layers[1](x.mean((2, 3), keepdim=True)).relu()).sigmoid()

    models = pair(Gated)
    for model in models:
        loss_of(model(randn(2, 4, 5, 5))).backward()
    assert_same(*map(state, models))
    assert "chain" in programs[-1][0] and "add" not in programs[-1][0]


def test_two_forward_passes_before_one_backward_and_a_retained_graph():
    models = pair()
    for model in models:
        loss = loss_of(model(randn(2, 3, 8, 8))) * loss_of(model(randn(2, 3, 8, 8, seed=1)))
        loss.backward(retain_graph=True)
        loss.backward()
    assert_same(*map(state, models))


def test_dynamic_shapes_are_traced_once(programs):
    models = pair(dynamic=True, fullgraph=True)
    for i, shape in enumerate([(2, 3, 9, 12), (5, 3, 15, 10), (2, 3, 9, 12)]):
        with torch.compiler.set_stance("fail_on_recompile" if i else "default"):
            results = [model(randn(*shape)) for model in models]
        torch.testing.assert_close(*results, check_stride=True)
        for each in results:
            loss_of(each).backward()
    assert_same(*map(state, models))
    assert len(programs) == 4


def test_threads_share_a_compiled_model():
    ours, theirs = (model.eval().requires_grad_(False) for model in pair())
    inputs = [randn(2, 3, 8, 8, seed=seed) for seed in range(16)]
    ours(inputs[0])
    with ThreadPoolExecutor(4) as pool:
        assert_same(list(pool.map(ours, inputs)), list(map(theirs, inputs)))


@pytest.mark.parametrize("way", ["autocast", "option"])
def test_16_bits(way, programs):
    options = {"precision": "bf16"} if way == "option" else None
    ours, theirs = pair(dtype=torch.float32, options=options)
    x = randn(4, 3, 12, 12).float()
    with torch.autocast("cpu", torch.bfloat16, enabled=way == "autocast"):
        results = ours(x)
    assert {y.dtype for y in results} == {torch.float32 if options else torch.bfloat16}
    for each in results, (expected := theirs(x)):
        loss_of([y.float() for y in each]).backward()
    gradients = [model.head.weight.grad for model in (ours, theirs)]
    for actual, exact in (results[1], expected[1]), gradients:
        # Several operators, each within 8e-3.
        assert 1e-4 < (actual - exact).norm() / exact.norm() < 3e-2
    assert len(programs) == 2


def test_each_backward_pass_has_the_precision_of_its_forward_pass(programs):
    model, x = pair()[0], randn(2, 3, 8, 8)
    with gradine.scope(precision="high"):
        first = loss_of(model(x))
    second = loss_of(model(x))
    with gradine.scope(precision="fast"):
        first.backward()
        second.backward()
    assert [precision for _, precision in programs] == ["high", "normal"] * 2
    with gradine.scope(precision="bf16"), pytest.raises(ValueError, match="for other types"):
        model(x)


def test_the_option_comes_before_the_scope(programs):
    with gradine.scope(precision="high"):
        loss_of(pair(options={"precision": "fast"})[0](randn(2, 3, 8, 8))).backward()
    assert [precision for _, precision in programs] == ["fast"] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"options": {"threads": 2}}, "expected only 'precision'"),
        ({"mode": "max-autotune"}, "got mode 'max-autotune'"),
        ({"options": {"precision": "fastest"}}, "precision is 'fastest'"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(RuntimeError, match=message):
        torch.compile(lambda x: x + 1, backend="gradine", **options)(torch.ones(1))


def test_drop_path_does_not_cut_a_program(programs):
    def function(x, w):
        for _ in range(3):
            x = x + F.conv2d(x, w) * x.new_empty(len(x), 1, 1, 1).bernoulli_(0.5)
        return x

    inputs = randn(4, 3, 4, 4), randn(3, 3, 1, 1)
    ways = torch.compile(function, backend="gradine"), function
    assert_same(*[(torch.manual_seed(0), way(*inputs))[1] for way in ways])
    assert len(programs) == 1


def test_an_accelerated_model_compiles(programs):
    _, theirs = pair()
    accelerate(ours := copy.deepcopy(theirs))
    x = randn(2, 3, 8, 8)
    assert_same(torch.compile(ours, backend="gradine", fullgraph=True)(x), theirs(x))
    assert len(programs) == 1


def written_in_place(y):
    y[:, 1:3].mul_(2)
    y.view(2, -1)[0, :7] = 0
    return y


def aliases(y):
    y = y.tanh()
    return y, y.view(2, -1), y[1]


TAILS = {
    "views": lambda y: (
        y.permute(0, 2, 3, 1).unsqueeze(-2)[:, 1:, ::2].squeeze(3)[-1].mT.reshape(-1, 3).t() * 2,
        sum(y.split(3, 2)[1].unbind(1)) + y.split([1, 3], 1)[0].expand(-1, 2, -1, -1)[:, 0, 3:],
    ),
    "arithmetic": lambda y: (
        torch.add(1 - y, y[:1, :, :1], alpha=0.3) / (y.square() + 2).sqrt() - y**3 * 0.1,
        (y.abs() + 1).rsqrt().log() + 2 / y.exp() - y.erf() * y.sin() * -y.cos(),
        y * (y > 0) + torch.arange(6) + y.mean((2, 3), keepdim=True).expand_as(y).sigmoid(),
    ),
    "activations": lambda y: [
        activation((y * 8).round() + (y - y.detach()))  # Whole numbers, so also at the kinks.
        for activation in (F.relu, F.relu6, F.hardtanh, F.hardswish, F.leaky_relu, F.silu, F.gelu)
    ],
    "tanh GELU": lambda y: F.gelu(y, approximate="tanh").tanh(),
    "reductions": lambda y: (y.sum(), y.mean(), y.sum((0, -1)), y.softmax(1), y.log_softmax(-1)),
    "products": lambda y: (y @ y.mT, y[0, 0] @ y[1, 2], F.scaled_dot_product_attention(y, y, y)),
    "joins": lambda y: (
        torch.cat([y, y.roll((1, -2), (2, 3))], 1) * 2,
        F.pad(torch.stack([y, -y], -1), (1, 0, 0, 2), value=3) * 2,
    ),
    "norms": lambda y: (
        F.hardswish(F.batch_norm(y, None, None, training=True)),
        F.silu(F.batch_norm(y, None, None, y[0, :, 0, 0], training=True), inplace=True),
        F.relu6(F.batch_norm(y, y.new_ones(4), y.new_ones(4), y[0, :, 0, 0] * 9, y[1, :, 0, 0])),
        F.layer_norm(F.group_norm(F.instance_norm(y), 2) + y, [6]),
    ),
    "resampling": lambda y: (
        F.interpolate(F.avg_pool2d(y, 2), scale_factor=2, mode="bilinear") + y,
        F.grid_sample(y, y[..., :2].tanh()).view(2, -1),
        F.conv_transpose1d(y[0], y[1].transpose(0, 1), stride=2),
    ),
    "what we lack": lambda y: F.conv2d(
        F.mish(F.local_response_norm(y, 2)).cumsum(2).view(2, 1, 24, 6).sort(-1)[0], y[:, :1]
    ),
    "as_strided": lambda y: (y * 2)[1:].as_strided((3, 5), (37, 2)).sin() * 2,
    "dropout": lambda y: F.dropout(F.dropout(y * 2).sin() * 2) * torch.rand(6),
    "written in place": written_in_place,
    "aliases": aliases,
    "checkpoint": lambda y: checkpoint(lambda y: F.max_pool2d(y.sin(), 2), y, use_reentrant=False),
}


@pytest.mark.parametrize("name", TAILS)
def test_operators_after_a_convolution(name, programs):
    def function(x, w):
        results = TAILS[name](F.conv2d(x, w) * 0.25)
        return list(results) if isinstance(results, (tuple, list)) else [results]

    def run(function):
        torch.manual_seed(0)
        leaves = randn(2, 3, 6, 6).requires_grad_(), randn(4, 3, 1, 1).requires_grad_()
        results = function(*leaves)
        dys = [randn(*y.shape, seed=100) for y in results]
        sharing = [y.untyped_storage() is results[0].untyped_storage() for y in results]
        return results, torch.autograd.grad(results, leaves, dys), sharing

    compiled = torch.compile(function, backend="gradine", fullgraph=True)
    assert_same(run(compiled), run(function))
    assert "conv" in programs[0][0]


def test_an_input_that_is_written_and_an_empty_batch():
    def function(x, w):
        x += F.conv2d(x, w).relu()
        return x * 2

    for batch in 2, 0:
        inputs = [(randn(batch, 3, 4, 4), randn(3, 3, 1, 1)) for _ in range(2)]
        compiled = torch.compile(function, backend="gradine")
        assert_same((compiled(*inputs[0]), inputs[0]), (function(*inputs[1]), inputs[1]))


DISTRIBUTED = """
import copy, sys, torch
from torch import distributed, nn

rank = int(sys.argv[1])
distributed.init_process_group("gloo", init_method="file://" + sys.argv[2], rank=rank, world_size=2)
torch.manual_seed(0)
layers = [(nn.Conv2d(128, 128, 3), nn.BatchNorm2d(128), nn.ReLU()) for _ in range(3)]
theirs = nn.Sequential(*sum(layers, ())).double()
ours = copy.deepcopy(theirs)
# Each layer fills a bucket, and Dynamo cuts the graph after each.
models = [nn.parallel.DistributedDataParallel(m, bucket_cap_mb=1) for m in (ours, theirs)]
assert "gradine" not in sys.modules
models[0] = torch.compile(models[0], backend="gradine", options={"precision": "high"})
torch.manual_seed(rank)
for x in torch.randn(3, 2, 128, 8, 8, dtype=torch.float64):
    for model in models:
        model(x).square().sum().backward()
state = [(m.state_dict(), [p.grad for p in m.parameters()]) for m in (ours, theirs)]
torch.testing.assert_close(*state, rtol=1e-10, atol=1e-10)
assert "gradine.torch" in sys.modules
distributed.destroy_process_group()
"""


@pytest.mark.slow
def test_two_processes_find_the_back_end_and_train_together(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    monkeypatch.setenv("CXX", "false")  # No C++ compiler is needed.
    commands = [[sys.executable, "-c", DISTRIBUTED, rank, tmp_path / "store"] for rank in "01"]
    processes = [subprocess.Popen(command) for command in commands]
    try:
        assert [process.wait(600) for process in processes] == [0, 0]
    finally:
        for process in processes:
            process.kill()

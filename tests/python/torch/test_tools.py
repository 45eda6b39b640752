"""PyTorch's tools do to an accelerated model what they do to the model without it."""

import copy
import io

import onnxruntime
import pytest
import torch
from peers import assert_same, randn
from torch import nn
from torch.ao import quantization
from torch.autograd import forward_ad
from torch.nn import functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint
from torch.utils.flop_counter import FlopCounterMode

from gradine.torch import accelerate

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
needs_jit = pytest.mark.skipif(not hasattr(torch.jit, "script"), reason="TorchScript was removed")
X = randn(2, 3, 8, 8).float()


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.pool = nn.MaxPool2d(2)
        self.head = nn.Linear(36, 2)

    def forward(self, x):
        return self.head(self.pool(self.stem(x)).view(-1, 36))


def pair(make=Network):
    """An accelerated model, the same without, and the report."""
    torch.manual_seed(0)
    theirs = make().eval()
    ours = copy.deepcopy(theirs)
    return ours, theirs, accelerate(ours)


def test_classes_stay():
    ours, theirs, _ = pair()
    assert [type(m) for m in ours.modules()] == [type(m) for m in theirs.modules()]


def test_quantisation_aware_training_quantises():
    results = []
    for model in pair()[:2]:
        model.qconfig = quantization.get_default_qat_qconfig()
        prepared = quantization.prepare_qat(model.train())
        assert type(prepared.stem[0]) is torch.ao.nn.qat.Conv2d
        results.append(prepared(X))
    assert_same(*results, 1e-5)
    assert not torch.allclose(results[0], pair()[1].train()(X), atol=1e-4)


def test_modules_fuse():
    ours, theirs, _ = pair()
    fused = quantization.fuse_modules(ours, ["stem.0", "stem.1", "stem.2"])
    assert type(fused.stem[0]) is torch.ao.nn.intrinsic.ConvReLU2d
    assert_same(fused(X), theirs(X), 1e-5)


def test_flops_are_counted():
    *models, report = pair()
    counts = []
    for model in models:
        with FlopCounterMode(display=False) as counter:
            model(X).sum().backward()
        counts.append(counter.get_flop_counts())
    assert counts[0] == counts[1] and counts[0]["Global"]
    assert "FLOP counter" in str(report)


@pytest.mark.parametrize("dynamo", [False, True])
def test_onnx_exporters(dynamo):
    ours, theirs, report = pair()
    file = io.BytesIO()
    if dynamo:
        data = torch.onnx.export(ours, (X,), dynamo=True).model_proto.SerializeToString()
    else:
        torch.onnx.export(ours, (X,), file, dynamo=False)
        data = file.getvalue()
    session = onnxruntime.InferenceSession(data)
    (y,) = session.run(None, {session.get_inputs()[0].name: X.numpy()})
    assert_same(torch.from_numpy(y), theirs(X), 1e-5)
    assert report.passed and not report.taken


CAPTURES = {
    "jit.trace": lambda model: torch.jit.trace(model, X),
    "jit.script": lambda model: torch.jit.script(model),
    "fx": torch.fx.symbolic_trace,
    "export": lambda model: torch.export.export(model, (X,)).module(),
    "strict export": lambda model: torch.export.export(model, (X,), strict=True).module(),
}


@pytest.mark.parametrize(
    "tool", [pytest.param(name, marks=[needs_jit] * ("jit" in name)) for name in CAPTURES]
)
def test_a_captured_graph_has_pytorchs_operators(tool):
    ours, theirs, _ = pair()
    captured = CAPTURES[tool](ours)
    assert_same(captured(X), theirs(X), 1e-5)
    graph = str(getattr(captured, "inlined_graph", captured.graph))
    assert "gradine::" not in graph and "ops.gradine" not in graph


@needs_jit
def test_a_scripted_part_gets_contiguous_tensors():
    ours, theirs, _ = pair()
    model = nn.Sequential(nn.Conv2d(3, 3, 1), torch.jit.script(theirs))
    expected = model(X)
    report = accelerate(model)
    assert_same(model(X), expected, 1e-5)
    assert report.taken == {"conv2d": 1} and report.left["1.head"].endswith("compiled")


def test_compiling_with_graph_breaks():
    class Broken(Network):
        def forward(self, x):
            x = self.stem(x)
            torch._dynamo.graph_break()
            return self.head(self.pool(x).view(-1, 36))

    graphs = []
    ours, theirs, report = pair(lambda: nn.Sequential(Broken()))
    compiled = torch.compile(ours, backend=lambda graph, _: graphs.append(graph) or graph)
    assert_same(compiled(X), theirs(X), 0)
    assert len(graphs) == 2 and not report.taken


def per_sample_gradients(model):
    def loss(parameters, x):
        return torch.func.functional_call(model, parameters, x[None]).square().sum()

    return torch.vmap(torch.func.grad(loss), (None, 0))(dict(model.named_parameters()), X)


def forward_mode(model):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(model(forward_ad.make_dual(X, X))).tangent


@pytest.mark.parametrize(
    "transform",
    [
        per_sample_gradients,
        forward_mode,
        lambda model: torch.func.jvp(model, (X,), (X,)),
        lambda model: torch.func.jacrev(model)(X),
        lambda model: torch.autograd.functional.jacobian(model, X, vectorize=True),
    ],
    ids=["vmap of grad", "forward mode", "jvp", "jacrev", "batched backward"],
)
def test_function_transforms(transform):
    ours, theirs, _ = pair()
    assert_same(transform(ours), transform(theirs), 1e-5)


class Critic(nn.Module):
    def __init__(self):
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(3, 4, 3), nn.GroupNorm(2, 4), nn.AvgPool2d(2))
        self.tokens = nn.Sequential(nn.LayerNorm(4), nn.Linear(4, 4))

    def forward(self, x):
        tokens = self.tokens(self.stem(x).flatten(2).mT)
        return F.scaled_dot_product_attention(tokens, tokens, tokens.tanh())


def test_a_gradient_penalty_through_norms_and_attention():
    def gradients(model):
        x = X.double().requires_grad_()
        (slope,) = torch.autograd.grad(model(x).square().sum(), x, create_graph=True)
        penalty = (slope.view(2, -1).norm(dim=1) - 1).square().sum()
        return torch.autograd.grad(penalty, list(model.parameters()))

    ours, theirs, report = pair(lambda: Critic().double())
    with sdpa_kernel(SDPBackend.MATH):  # PyTorch's fused kernel has no second gradient.
        expected = gradients(theirs)
    assert_same(gradients(ours), expected, 1e-9)
    assert "scaled_dot_product_attention" in report.taken


@pytest.mark.parametrize("use_reentrant", [False, True])
def test_checkpoints_of_modules_and_of_functions(use_reentrant):
    class Checkpointed(Network):
        def tail(self, x):
            return F.linear(F.max_pool2d(x, 2).view(-1, 36), self.head.weight)

        def forward(self, x):
            x = checkpoint(self.stem, x, use_reentrant=use_reentrant)
            x = F.conv2d(x, self.stem[0].weight[:, :1, :1, :1], groups=4)
            return checkpoint(self.tail, x, use_reentrant=use_reentrant) + self.head.bias

    *models, report = pair(lambda: Checkpointed().double())
    for model in models:
        model(X.double().requires_grad_()).square().sum().backward()
    assert_same(*([p.grad for p in model.parameters()] for model in models))
    assert report.taken == {"conv2d": 3, "batch_norm": 2}

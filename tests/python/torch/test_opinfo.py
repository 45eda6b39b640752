"""The inputs with which PyTorch tests its own functions and layers, in float64."""

import copy
import inspect
from collections import Counter
from functools import partial

import pytest
import torch
from peers import randn
from torch.utils._pytree import tree_leaves, tree_map_only

from gradine.torch import accelerate, functional, nn

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

FUNCTIONS = [name for name in functional.__all__ if name in vars(functional)]
LAYERS = [name for name in nn.__all__ if inspect.isclass(vars(nn).get(name))]
# What docs/pytorch.md lists as not supported, by a part of each message.
KNOWN_REFUSALS = (
    *("dropout_p is", "grid_sample: input has shape", "mode is 'lanczos'", "mode is 'inter-area'"),
    *("epsilon is -", "momentum is -", "batch_norm: input has shape [0]"),
)


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


def outcome(function, args, kwargs, parameters=()):
    """Results, gradients, and the arguments afterwards, which may have been written."""
    args, kwargs = tree_map_only(
        torch.Tensor, lambda x: x.detach().clone().requires_grad_(x.requires_grad), (args, kwargs)
    )
    tensors = [x for x in tree_leaves((args, kwargs)) if isinstance(x, torch.Tensor)]
    sources = [x for x in (*tensors, *parameters) if x.requires_grad]
    torch.manual_seed(0)
    results = tree_leaves(function(*args, **kwargs))
    y = results[0]
    if not y.requires_grad or kwargs.get("mode") == "inter-area":  # That has no gradient.
        return results, tensors
    dy = randn(*y.shape, seed=100)
    return results, tensors, torch.autograd.grad(y, sources, dy, materialize_grads=True)


def check(tally, what, direct, accelerated, expected):
    """An accelerated call always agrees. A direct one does unless it is a known refusal."""
    options = {"rtol": 1e-9, "atol": 1e-9, "equal_nan": True}
    for way, call in ("accelerated", accelerated), ("direct", direct):
        try:
            torch.testing.assert_close(call(), expected, **options)
            tally["passed"] += 1
        except (AssertionError, RuntimeError) as error:
            is_known = any(part in str(error) for part in KNOWN_REFUSALS)
            if way == "direct" and is_known:
                tally["refused"] += 1
            else:
                tally[f"FAILED {way}: {error}: {what}"] += 1


def layouts_of(x):
    """As it is, channels-last, and with its last two axes exchanged in memory."""
    if x.dim() < 3:
        return [x]
    return [x, x.movedim(1, -1).contiguous().movedim(-1, 1), x.mT.contiguous().mT]


def assert_all_passed(tally):
    print({key: count for key, count in tally.items() if not key.startswith("FAILED")})
    assert tally["passed"] > 0
    failures = [key for key in tally if key.startswith("FAILED")]
    assert not failures, "\n".join(failures)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_function(name):
    from torch.testing._internal.common_methods_invocations import op_db

    infos = [info for info in op_db if info.name in (f"nn.functional.{name}", name)]
    if not infos:
        pytest.skip("PyTorch has no inputs for it")
    theirs = getattr(torch.nn.functional, name, None) or getattr(torch, name)
    accelerate(model := Calling(theirs))
    tally = Counter()
    for info in infos:
        for sample in info.reference_inputs("cpu", torch.float64, requires_grad=True):
            expected = outcome(theirs, (sample.input, *sample.args), sample.kwargs)
            for x in layouts_of(sample.input):
                ways = (getattr(functional, name), model)
                calls = (partial(outcome, way, (x, *sample.args), sample.kwargs) for way in ways)
                check(tally, f"{x.stride()} {sample.summary()}", *calls, expected)
    assert_all_passed(tally)


@pytest.mark.parametrize("name", LAYERS)
def test_layer(name):
    from torch.testing._internal.common_modules import module_db

    infos = [info for info in module_db if info.module_cls is getattr(torch.nn, name)]
    if not infos:
        pytest.skip("PyTorch has no inputs for it")
    tally = Counter()
    for info, training in ((info, training) for info in infos for training in (True, False)):
        options = {"dtype": torch.float64, "requires_grad": True, "training": training}
        for sample in info.module_inputs_func(info, device="cpu", **options):
            made, call = sample.constructor_input, sample.forward_input
            theirs = info.module_cls(*made.args, **made.kwargs).double()
            ours = getattr(nn, name)(*made.args, **made.kwargs).double()
            ours.load_state_dict(theirs.state_dict())
            accelerate(accelerated := copy.deepcopy(theirs))

            def run(layer, call=call, training=training):
                results = outcome(layer.train(training), call.args, call.kwargs, layer.parameters())
                return results, layer.state_dict()

            ways = (lambda layer=layer: run(layer) for layer in (ours, accelerated))
            check(tally, f"{theirs} {sample.desc}", *ways, run(theirs))
    assert_all_passed(tally)

"""Our signatures are PyTorch's and torchvision's: names, order, kinds and defaults."""

import importlib
import inspect
import re
from contextlib import nullcontext

import pytest
import torch
import torchvision

from gradine.torch import _version, functional, nn, ops

OUR_OWN = {
    "deform_ps_roi_pool": "(input, rois, offsets, output_size, spatial_scale=1.0, group_size=1, "
    "part_size=None, sample_per_part=1, trans_std=0.1)",
    "deform_roi_pool": "(input, rois, offsets, output_size, spatial_scale=1.0, sampling_ratio=0, "
    "gamma=0.1)",
    "ms_deform_attn": "(value, spatial_shapes, level_start_index, sampling_locations, "
    "attention_weights)",
    "permute_copy": "(input, dims)",
}
VISION_LAYERS = [n for n in ops.__all__ if n[0].isupper() and hasattr(torchvision.ops, n)]


def is_module(module, name):
    return inspect.ismodule(getattr(module, name))


def own_names(module):
    return [name for name in module.__all__ if name in vars(module) and not is_module(module, name)]


def spelled(function):
    """The signature without annotations."""
    parameters = inspect.signature(function).parameters.values()
    return str(inspect.Signature([p.replace(annotation=p.empty) for p in parameters]))


def their_signature(module, name):
    function = getattr(module, name)
    if inspect.isbuiltin(function):
        return re.search(rf"{name}(\(.*?\)) ->", " ".join(function.__doc__.split()))[1]
    # The max poolings only dispatch on `return_indices`.
    return spelled(getattr(module, name + "_with_indices", function))


@pytest.mark.parametrize("name", own_names(functional))
def test_functional(name):
    expected = OUR_OWN.get(name) or their_signature(torch.nn.functional, name)
    assert spelled(getattr(functional, name)) == expected


@pytest.mark.parametrize("name", [name for name in ops.__all__ if name.islower()])
def test_ops(name):
    expected = OUR_OWN.get(name) or their_signature(torchvision.ops, name)
    assert spelled(getattr(ops, name)) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [(nn, torch.nn, name) for name in own_names(nn)]
    + [(ops, torchvision.ops, name) for name in VISION_LAYERS],
)
def test_layers(ours, theirs, name):
    layer, base = getattr(ours, name), getattr(theirs, name)
    assert layer is not base and issubclass(layer, base)
    assert spelled(layer) == spelled(base)
    assert spelled(layer.forward) == spelled(base.forward)


@pytest.mark.parametrize(("ours", "theirs"), [(nn, torch.nn), (functional, torch.nn.functional)])
def test_other_names_are_passed_on(ours, theirs):
    exec(f"from {ours.__name__} import *", mine := {})
    exec(f"from {theirs.__name__} import *", expected := {})
    assert mine.keys() >= expected.keys()
    for name in expected.keys() - own_names(ours) - {"functional", "__builtins__"}:
        assert mine[name] is expected[name]
    with pytest.raises(AttributeError, match="neither gradine.torch"):
        _ = ours.Conv4d


def test_modules_are_found_where_pytorch_has_them():
    import gradine.torch.nn.functional as F

    assert F is functional is nn.functional
    assert nn.init is torch.nn.init and ops.box_area is torchvision.ops.box_area


@pytest.mark.parametrize(("version", "is_refused"), [("2.7.1+cpu", True), ("2.10.0a0", False)])
def test_an_old_pytorch_is_refused_at_import(version, is_refused, monkeypatch):
    monkeypatch.setattr(torch, "__version__", version)
    message = re.escape(f"needs PyTorch 2.8 or later, but this is {version}")
    with pytest.raises(ImportError, match=message) if is_refused else nullcontext():
        importlib.reload(_version)

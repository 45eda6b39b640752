"""Our signatures are PyTorch's and torchvision's: names, order, kinds and defaults."""

import inspect
import re

import pytest
import torch
import torchvision

from gradine.torch import functional, nn, ops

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


@pytest.mark.parametrize("name", functional.__all__)
def test_functional(name):
    expected = OUR_OWN.get(name) or their_signature(torch.nn.functional, name)
    assert spelled(getattr(functional, name)) == expected


@pytest.mark.parametrize("name", [name for name in ops.__all__ if name.islower()])
def test_ops(name):
    expected = OUR_OWN.get(name) or their_signature(torchvision.ops, name)
    assert spelled(getattr(ops, name)) == expected


@pytest.mark.parametrize(
    ("ours", "theirs", "name"),
    [(nn, torch.nn, name) for name in nn.__all__]
    + [(ops, torchvision.ops, name) for name in VISION_LAYERS],
)
def test_layers(ours, theirs, name):
    layer, base = getattr(ours, name), getattr(theirs, name)
    assert layer is not base and issubclass(layer, base)
    assert spelled(layer) == spelled(base)
    assert spelled(layer.forward) == spelled(base.forward)

"""Today's architectures, from both of PyTorch's exporters at batch 1, against ONNX Runtime.

Exporting takes minutes. GRADINE_EXPORTS may name a folder that keeps the files between runs.
"""

import os
from pathlib import Path

import numpy as np
import pytest
from architectures import ARCHITECTURES, exported, image_size
from onnx_driver import assert_close, drive, images, runtime_outputs, session_of

pytestmark = pytest.mark.slow

# PyTorch's older exporter has no translation of `fold`, nor of this use of `unfold`.
NOT_EXPORTED = {
    (name, "old")
    for name in ("MobileViTV2ForImageClassification", "volo_d1_224", "eca_halonext26ts")
}
# It writes these with a GridSample of a type that ONNX Runtime has no kernel for.
NOT_RUN = {
    (name, "old")
    for name in ("DeformableDetrForObjectDetection", "Mask2FormerForUniversalSegmentation")
}
FILES = [
    (name, exporter)
    for name in ARCHITECTURES
    for exporter in ("old", "new")
    if (name, exporter) not in NOT_EXPORTED | NOT_RUN
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return Path(os.environ.get("GRADINE_EXPORTS") or tmp_path_factory.mktemp("exports"))


def assert_outputs(tensors, expected):
    assert len(tensors) == len(expected)
    for i, values in enumerate(expected):
        assert_close(tensors[str(i)], values)


def assert_each_example_matches(file, x):
    session = session_of(file)
    alone = [session.run(None, {session.get_inputs()[0].name: one[None]}) for one in x]
    assert_outputs(drive("read", file, "eval", "outputs", inputs=[x[:1]]).tensors, alone[0])
    expected = [np.concatenate(parts) for parts in zip(*alone, strict=True)]
    assert_outputs(drive("read", file, "eval", "outputs", inputs=[x]).tensors, expected)


def assert_gradients_are_the_slope(file, x):
    """A small step of gradient descent lowers the loss by its squared length over the rate."""
    rate = 1e-9
    keep = ["outputs", "state"]
    actions = ["prefix", "before ", *keep, "shrink", rate, "prefix", "after ", *keep]
    kept = drive("f64", "read", file, "eval", *actions, inputs=[x]).tensors
    drop = length = 0
    for name in [key.removeprefix("before ") for key in kept if key.startswith("before ")]:
        before, after = kept[f"before {name}"], kept[f"after {name}"]
        if name.isdigit():
            drop += np.mean(before**2 - after**2)
        else:
            length += np.sum((before - after) ** 2)
    assert drop > 0 and drop == pytest.approx(length / rate, rel=1e-2)


def assert_tuned_file_matches(file, x, tuned):
    actions = ["read", file, "shrink", 1e-6, "write", tuned, "eval", "outputs"]
    assert_outputs(drive(*actions, inputs=[x]).tensors, runtime_outputs(tuned, x))


@pytest.mark.parametrize(("name", "exporter"), FILES)
def test_it_matches_and_trains_at_another_batch_size(name, exporter, folder, tmp_path):
    file, size = exported(name, exporter, folder), image_size(name)
    x = images(3, 3, size, size)
    assert_each_example_matches(file, x)
    assert_gradients_are_the_slope(file, x)
    assert_tuned_file_matches(file, x, tmp_path / "tuned.onnx")

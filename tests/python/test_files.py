"""ONNX networks and pictures."""

import os
import runpy
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from PIL import Image

import gradine as gr
from gradine import io, nn

COLOURS = {"blue": (40, 40, 200), "green": (40, 200, 40), "röt": (200, 40, 40)}


def backbone():
    init = nn.Initializer()
    return nn.Sequential(
        *(nn.Conv(init, 3, 16, (3, 3)), nn.BatchNorm(init, 16), gr.relu, nn.Dropout(init)),
        *(lambda x: gr.mean(x, (2, 3)), nn.Linear(init, 16, 5)),
    )


def in_onnx_runtime(data, x):
    return onnxruntime.InferenceSession(data).run(None, {"input": x})[0]


@pytest.fixture
def photos(tmp_path):
    random = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        (tmp_path / "photos" / name).mkdir(parents=True)
        for i in range(10):
            pixels = (colour + random.integers(-40, 40, (8, 8, 3))).astype(np.uint8)
            Image.fromarray(pixels).save(tmp_path / "photos" / name / f"{i}.png")
    (tmp_path / "photos/blue/broken.png").write_bytes(b"\x89PNG")
    return tmp_path / "photos"


def test_a_layer_goes_to_onnx_and_back():
    model = backbone()
    exported = io.to_onnx(model, (3, 8, 8))
    assert model.training
    x = np.random.default_rng(0).normal(size=(4, 3, 8, 8)).astype(np.float32)
    again = io.parse_onnx(exported.serialize(), dtype="f64")
    assert (again.input_shape, again.classes, again.dtype) == ((3, 8, 8), 5, "f64")
    with model.evaluating(), again.evaluating():
        expected = model(x).read()
        np.testing.assert_allclose(again.outputs(x)[0].read(), expected, atol=1e-5)
    np.testing.assert_allclose(in_onnx_runtime(exported.serialize(), x), expected, atol=1e-5)


def test_freezing_reaches_the_layer_around_the_network():
    network = io.to_onnx(backbone(), (3, 8, 8))
    model = nn.Sequential(network, gr.relu)
    network.freeze("0")
    assert len(model.parameters()) == 4 and "0.0.weight" in model.state()
    assert [layer.name for layer in network.layers() if layer.frozen] == ["0"]
    network.freeze_backbone()
    assert [each.shape for each in model.parameters()] == [(5, 16), (5,)]


def test_the_example_fine_tunes_a_file(photos, tmp_path, monkeypatch):
    io.write_onnx(tmp_path / "net.onnx", io.to_onnx(backbone(), (3, 8, 8)))
    arguments = [tmp_path / "net.onnx", photos, tmp_path / "tuned.onnx"]
    monkeypatch.setattr(sys, "argv", ["", *map(str, arguments)])
    runpy.run_path(Path(__file__).parents[2] / "examples/fine_tune.py")

    tuned = io.read_onnx(tmp_path / "tuned.onnx")
    onnx.checker.check_model(tmp_path / "tuned.onnx")
    classes, preprocessing = io.stored_task(tuned.metadata)
    assert classes == list(COLOURS) and preprocessing.mean == (0.485, 0.456, 0.406)
    held_out = io.read_image_folder(photos).validation
    x, labels = io.ImageDataset(held_out, preprocessing).batch(range(len(held_out)))
    assert len(labels) > 0
    assert np.array_equal(in_onnx_runtime(tuned.serialize(), x).argmax(1), labels)


def test_pictures_are_what_pillow_sees(photos):
    folder = io.read_image_folder(photos, validation_share=0)
    assert len(folder.train) == 30 and len(io.list_images(photos)) == 31
    assert any("broken.png" in note for note in folder.notes)
    raw = io.Preprocessing((3, 8, 8), mean=[0], deviation=[1 / 255])
    file, label = folder.train[12]
    pixels = np.asarray(Image.open(file)).transpose(2, 0, 1)
    np.testing.assert_allclose(io.read_image(file, raw), pixels, atol=1e-3)

    data = io.ImageDataset(folder.train, raw, flip=1, crop=1)
    np.testing.assert_allclose(data.batch([12], seed=0)[0][0], pixels[..., ::-1], atol=1e-3)
    data = io.ImageDataset(folder.train, raw)
    (first, _), labels = data.batch([12, 0], seed=1)
    assert labels.tolist() == [label, 0]
    assert np.array_equal(first, data.batch([12], seed=1)[0][0])
    assert not np.array_equal(first, data.batch([12], seed=2)[0][0])


def test_metadata_of_any_bytes_survives():
    model = io.to_onnx(backbone(), (3, 8, 8))
    model.metadata["note"] = os.fsdecode(b"caf\xe9\0")
    assert io.parse_onnx(model.serialize()).metadata == model.metadata
    assert io.stored_task(model.metadata) is None


def test_faults(photos):
    model = io.to_onnx(backbone(), (3, 8, 8))
    file = photos / "blue/0.png"
    for kind, message, fault in [
        (OSError, "0.png", lambda: io.read_onnx(file)),
        (OSError, "broken.png", lambda: io.read_image(photos / "blue/broken.png")),
        (OSError, "caf", lambda: io.read_image(os.fsdecode(b"caf\xe9"))),
        (ValueError, "fit is 'pad'", lambda: io.read_image(file, io.Preprocessing(fit="pad"))),
        (ValueError, "1", lambda: io.ImageDataset([(file, 0)]).batch([1])),
        (ValueError, "'layer9'", lambda: model.freeze("layer9")),
        (TypeError, "to_onnx", lambda: io.write_onnx(photos / "a.onnx", backbone())),
        (TypeError, "gives tuple", lambda: io.to_onnx(nn.Sequential(lambda x: (x, x)), (1,))),
        (NotImplementedError, "Layer has no forward", lambda: io.to_onnx(nn.Layer(), (1,))),
    ]:
        with pytest.raises(kind, match=message):
            fault()


def test_an_export_trains_what_its_layer_trains():
    class Model(nn.Layer):
        def __init__(self):
            self.position, self.temperature = gr.parameter(np.zeros(4), "f32"), gr.parameter(2.0)
            self.fc = nn.Linear(nn.Initializer(), 4, 4)
            self.add_state("anchors", np.arange(4, dtype=np.float32))

        def forward(self, x):
            return self.fc(x + self.position) * self.temperature + self.anchors + self.position

    model = io.parse_onnx(io.to_onnx(Model(), (4,)).serialize())
    trained = {name for name, var in model.state().items() if var in set(model.parameters())}
    assert trained == {"position", "temperature", "fc.weight", "fc.bias"}
    assert "anchors" in model.state()

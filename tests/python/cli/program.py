"""The program, and small networks and folders for it, in the working folder."""

import json
import os
import subprocess
import warnings
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from PIL import Image

BUILD = Path(os.environ.get("GRADINE_BUILD", Path(__file__).parents[3] / "build/release"))
UNIT = "--mean 0 --std 1"
COLOURS = {"red": 0, "green": 1, "blue": 2}


def attempt(words):
    command = [BUILD / "bin/gradine", *words.split(), "--json", "--threads", "1"]
    return subprocess.run(command, capture_output=True, text=True)


def run(words):
    done = attempt(words)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def refusal(words):
    done = attempt(words)
    assert done.returncode == 1 and not done.stdout
    return done.stderr


def write_pictures(classes=COLOURS, root="data", count=16, side=8, seed=0):
    """Noise, in which a class makes its channel brighter. Returns one file."""
    random = np.random.default_rng(seed)
    for name, channel in classes.items():
        Path(root, name).mkdir(parents=True)
        for i in range(count):
            pixels = random.integers(0, 100, (side, side, 3), np.uint8)
            pixels[..., channel] += 120
            Image.fromarray(pixels).save(file := f"{root}/{name}/{i}.png")
    return file


def pixels(file):
    """[1, 3, H, W], from 0 to 1."""
    return np.float32(Image.open(file)).transpose(2, 0, 1)[None] / 255


# From `a` to 8 features `f`.
BACKBONE = "c = Conv(a, cw, cb) r = Relu(c) g = GlobalAveragePool(r) f = Flatten(g)"
WEIGHTS = "float[8,3,3,3] cw = {}, float[8] cb = {}, float[5,8] w = {}, float[5] b = {}"
HEAD = "y = Gemm<transB = 1>(f, w, b)"


def write_model(front="a = Identity(x)", head=HEAD, weights="", x="n,3,8,8", y="n,5", **metadata):
    """A weight that is given as `= {}` gets random values."""
    tensors = ", ".join(filter(None, [WEIGHTS, weights])).replace("= {}", "= {12345}")
    model = onnx.parser.parse_model(
        f"""<ir_version: 8, opset_import: ["": 17]> g (float[{x}] x) => (float[{y}] y)
        <{tensors}> {{ {front} {BACKBONE} {head} }}"""
    )
    for seed, tensor in enumerate(model.graph.initializer):
        if tensor.float_data == [12345]:
            values = np.random.default_rng(seed).normal(0, 0.3, tuple(tensor.dims))
            tensor.CopyFrom(onnx.numpy_helper.from_array(np.float32(values), tensor.name))
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, "model.onnx")
    return model


def export(network, side=8, **options):
    import torch

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        x = torch.randn(1, 3, side, side)
        torch.onnx.export(network.eval(), (x,), "model.onnx", verbose=False, **options)


def runtime(x, file="model.onnx"):
    """What ONNX Runtime gives for a batch."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(file, options)
    return session.run(None, {session.get_inputs()[0].name: np.array(x, np.float32, order="C")})[0]


def softmax(logits):
    odds = np.exp(logits - logits.max())
    return odds / odds.sum()


def predicted(picture, flags="", file="model.onnx"):
    """The probabilities by the classes' names."""
    (row,) = run(f"predict --model {file} --top 99 {flags} {picture}")
    return dict(zip(row["classes"], row["probabilities"], strict=True))


def assert_predicts(picture, expected, flags="", file="model.onnx"):
    """`expected` is in the order of the model's outputs."""
    got = predicted(picture, flags, file)
    names = classes_of(file) or [str(i) for i in range(len(got))]
    np.testing.assert_allclose([got[name] for name in names], np.ravel(expected), atol=1e-4)


def tune(flags=UNIT, file="model.onnx", data="data"):
    """Writes tuned.onnx, which must have learnt the classes and be a valid file."""
    words = f"train --model {file} --data {data} --out tuned.onnx --batch 8 --lr 0.03 {flags}"
    last = run(words)[-1]
    assert last["held_out"] and last["accuracy"] >= 0.9
    onnx.checker.check_model("tuned.onnx", full_check=True)
    return last


def metadata_of(file="tuned.onnx"):
    return {entry.key: entry.value for entry in onnx.load(file).metadata_props}


def classes_of(file="tuned.onnx"):
    return json.loads(metadata_of(file).get("gradine.classes", "[]"))


def tensors_of(file):
    return {t.name: onnx.numpy_helper.to_array(t) for t in onnx.load(file).graph.initializer}

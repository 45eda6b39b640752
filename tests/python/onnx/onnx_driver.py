"""Runs tests/onnx/driver.cpp, and the peers that its results are compared with."""

import os
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
from safetensors.numpy import load_file, save_file

BUILD = Path(os.environ.get("GRADINE_BUILD", Path(__file__).parents[3] / "build/release"))


class Refused(Exception):
    """The message starts with the type of the C++ exception."""


@dataclass
class Result:
    tensors: dict
    lines: list


def drive(*actions, inputs=()):
    with tempfile.TemporaryDirectory() as folder:
        given, kept = Path(folder, "given"), Path(folder, "kept")
        save_file({str(i): np.array(x, order="C") for i, x in enumerate(inputs)}, given)
        command = [BUILD / "bin/onnx_driver", "feed", given, *map(str, actions), "save", kept]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 1:
            raise Refused(done.stderr)
        done.check_returncode()
        return Result(load_file(kept), done.stdout.splitlines())


def model_of(body, weights="", opset=17, signature="(float[1,4] x) => (float[1,4] y)"):
    """A weight that is given as `= {}` gets random values."""
    text = f'<ir_version: 8, opset_import: ["": {opset}]> g {signature} <{weights}> {{ {body} }}'
    model = onnx.parser.parse_model(text.replace("= {}", "= {12345}"))
    for seed, tensor in enumerate(model.graph.initializer):
        if tensor.float_data == [12345]:
            values = np.random.default_rng(seed).random(tuple(tensor.dims), np.float32)
            tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    return model


def session_of(file, **more):
    """ONNX Runtime's, if onnx.checker accepts the file."""
    onnx.checker.check_model(file, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(file, options, **more)


def runtime_outputs(file, *inputs):
    session = session_of(file)
    names = [declared.name for declared in session.get_inputs()]
    return session.run(None, dict(zip(names, inputs, strict=True)))


def assert_close(actual, expected):
    """To 1e-4 of the largest value, however small that is."""
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-4 * np.abs(expected).max())


def images(*shape):
    return np.random.default_rng(0).standard_normal(shape, dtype=np.float32)

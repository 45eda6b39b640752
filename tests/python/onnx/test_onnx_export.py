"""Models built in C++, in ONNX Runtime and read back."""

import subprocess

import pytest
from onnx_driver import BUILD, assert_close, drive, images, runtime_outputs


@pytest.mark.parametrize(
    "name", "activations movements windows layers regions logic selections sampling tokens".split()
)
def test_the_file_computes_what_the_layer_does(name, tmp_path):
    file, x = tmp_path / "built.onnx", images(3, 4, 10, 10)
    ours = drive("build", name, "write", file, "read", file, "eval", "outputs", inputs=[x]).tensors
    assert_close(runtime_outputs(file, x)[0], ours["built"])
    assert_close(ours["0"], ours["built"])


def test_the_program_exports_small_cnn(tmp_path):
    file, x = tmp_path / "small.onnx", images(3, 1, 28, 28)
    command = "train --model small-cnn --data synthetic --steps 2 --batch 8 --out".split()
    subprocess.run([BUILD / "bin/gradine", *command, file], check=True)
    ours = drive("read", file, "eval", "logits", inputs=[x]).tensors["logits"]
    assert_close(runtime_outputs(file, x)[0], ours)

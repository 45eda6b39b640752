"""Models built in C++, in ONNX Runtime and read back."""

import pytest
from onnx_driver import assert_close, drive, images, runtime_outputs


@pytest.mark.parametrize(
    "name", ["small-cnn", "activations", "movements", "windows", "layers", "regions"]
)
def test_the_file_computes_what_the_layer_does(name, tmp_path):
    file, x = tmp_path / "built.onnx", images(3, 4, 10, 10)
    ours = drive("build", name, "write", file, "read", file, "eval", "outputs", inputs=[x]).tensors
    assert_close(runtime_outputs(file, x)[0], ours["built"])
    assert_close(ours["0"], ours["built"])

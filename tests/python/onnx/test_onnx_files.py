"""Small files written out as text: what exporters leave in them, and what can be wrong."""

import os
import subprocess

import numpy as np
import onnx
import pytest
from onnx_driver import BUILD, Refused, assert_close, drive, images, model_of, runtime_outputs


@pytest.fixture
def file(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder/model.onnx"


def saved(file, *arguments, **options):
    onnx.save(model_of(*arguments, **options), file)
    return file


def assert_refused(file, kind, cause):
    with pytest.raises(Refused) as error:
        drive("read", file)
    assert str(error.value).startswith(f"{kind}: {file}: ") and cause in str(error.value)
    assert str(error.value).count("\n") == 1


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html><html>Not found</html>", "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"PK\3\4\0\0", "zip archive"),
        (model_of("y = Relu(x)").SerializeToString()[:30], "truncated"),
    ],
)
def test_what_is_no_model(file, contents, cause):
    file.write_bytes(contents)
    assert_refused(file, "FileError", cause)


@pytest.mark.parametrize(
    ("body", "weights", "cause"),
    [
        ("a = Add(x, y) y = Relu(a)", "", "cycle"),
        ("y = Add(x, ghost)", "", "reads 'ghost', which nothing makes"),
        ("y = Relu(x) y = Tanh(x)", "", "two values are named 'y'"),
        ("a = Relu(x)", "", "nothing makes the output 'y'"),
        ("y = Add(x, w)", "float[1048576,1048576] w = {1}", "needs 1099511627776 values"),
        ("y = Add(x, w)", "float[1099511627776] w = {1}", "expected extents from 0 to"),
        ("y = Add(x, w)", "float[3] w = {}", "node 'y' (Add): add: "),
        ("y = Gemm(x)", "", "input 1 is missing"),
        ("y = Relu(w, x)", "float[4] w = {}", "input 1 is one more than it takes"),
        ("y = Softmax<axis = 1.5>(x)", "", "axis is FLOAT, expected INT"),
        ("y = Softmax<axis = 2>(x)", "", "the axis is 2"),
        ("y = Reshape(x, s)", "int64[2] s = {-1, 3}", "cannot become"),
        ("s = Div(n, n) y = Reshape(x, s)", "int64[1] n = {0}", "divides an integer by 0"),
    ],
)
def test_invalid_graphs(file, body, weights, cause):
    assert_refused(saved(file, body, weights), "FileError", cause)


@pytest.mark.parametrize(
    ("body", "weights", "opset", "cause"),
    [
        (
            "a = Sinh(x) b = my.Own(a) c = Sinh(b) y = Cosh(c) d = Tan(x)",
            "",
            17,
            ": Cosh, Sinh, my.Own\n",
        ),
        ("y = Relu(x)", "", 6, "opset 6, expected 7 to 29"),
        ("y = Relu(x)", "", 30, "opset 30, expected 7 to 29"),
        ("y = Add(x, w)", "int8[1] w = {1}", 17, "INT8"),
        pytest.param(f"y = Sum({'x, ' * 1024}x)", "", 17, "limit of 1024", id="many inputs"),
        ("s = Cast<to = 7>(x) y = Tile(x, s)", "", 17, "only as a constant"),
        (
            "r = Range(a, b, a) y = Gather(x, r)",
            "int64 a = {1}, int64 b = {999999999}",
            17,
            "limit",
        ),
    ],
)
def test_unsupported_graphs(file, body, weights, opset, cause):
    assert_refused(saved(file, body, weights, opset), "Unsupported", cause)


def test_a_small_file_cannot_ask_for_many_copies(file):
    names = [f"w{i}" for i in range(100)]
    body = " ".join(f"{name} = Identity(w)" for name in names) + f" y = Sum(x, {', '.join(names)})"
    assert_refused(saved(file, body, "float[65536,4] w = {}"), "Unsupported", "limit")


def with_external_data(file, **entries):
    model = model_of("y = MatMul(x, w)", "float[4,4] w = {}")
    (tensor,) = model.graph.initializer
    for data in file.with_name("data"), file.parents[1] / "outside":
        data.write_bytes(bytes(8) + tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in ({"offset": "8"} | entries).items():
        tensor.external_data.add(key=key, value=value)
    file.write_bytes(model.SerializeToString())
    return file


def test_external_data_is_read_and_written_inside(file, tmp_path):
    x, out = images(1, 4), tmp_path / "out.onnx"
    with_external_data(file, location="./data")
    y = drive("read", file, "outputs", "write", out, inputs=[x]).tensors["0"]
    assert_close(y, x @ np.fromfile(file.with_name("data"), np.float32)[2:].reshape(4, 4))
    assert_close(runtime_outputs(out, x)[0], y)


@pytest.mark.parametrize("snapshot", ["snapshots/main", "snapshots/main/onnx"])
def test_external_data_is_found_through_the_links_of_a_cache(file, tmp_path, snapshot):
    """Hugging Face's cache keeps all files in one folder, and links to them under their names."""
    with_external_data(file, location="weights")
    linked = tmp_path / snapshot / "model.onnx"
    linked.parent.mkdir(parents=True)
    linked.symlink_to(os.path.relpath(file, linked.parent))
    weights = linked.with_name("weights")
    weights.symlink_to(os.path.relpath(file.with_name("data"), linked.parent))
    assert drive("read", linked, "state").tensors["w"].tobytes() == weights.read_bytes()[8:]

    weights.unlink()
    weights.symlink_to(tmp_path / "outside")
    assert_refused(linked, "FileError", "out of the model's folder")


def test_external_data_may_be_a_link_within_the_folder(file):
    file.with_name("link").symlink_to("data")
    assert state_of(with_external_data(file, location="link")) == {"w"}


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ({"location": "../outside"}, "outside the model's folder"),
        ({"location": "{}/outside"}, "outside the model's folder"),
        ({"location": "link"}, "symbolic link"),
        ({"location": "up/outside"}, "symbolic link"),
        ({"location": "pipe"}, "a device or a pipe"),
        ({"location": "."}, "not a plain file"),
        ({"location": "absent\n"}, "No such file"),
        ({"location": "data", "offset": "9"}, "truncated"),
        ({"location": "data", "offset": "-8"}, "expected a number"),
        ({"location": "data", "length": "1099511627776"}, "needs 64 bytes"),
    ],
)
def test_bad_external_data(file, tmp_path, entries, cause):
    file.with_name("link").symlink_to(tmp_path / "outside")
    file.with_name("up").symlink_to(tmp_path)
    os.mkfifo(file.with_name("pipe"))
    with_external_data(file, **{key: value.format(tmp_path) for key, value in entries.items()})
    assert_refused(file, "FileError", cause)


def state_of(file):
    return set(drive("read", file, "state").tensors)


def test_merged_weights_come_apart_and_tied_ones_stay(file):
    body = """v = Identity(w) a = Gemm(x, w, zeros) b = Gemm(a, v, zeros) y = MatMul(b, w)"""
    saved(file, body, "float[4,4] w = {}, float[4] zeros = {0, 0, 0, 0}")
    assert state_of(file) == {"w", "v", "zeros", "b.bias"}


def test_preprocessing_and_numbers_do_not_train(file):
    body = "a = Sub(x, mean) b = MatMul(a, w) c = Mul(b, half) d = Mul(c, gain) y = Clip(d, half)"
    weights = "float[4] mean = {}, float[4,4] w = {}, float half = {0.5}, float[4] gain = {}"
    assert state_of(saved(file, body, weights)) == {"w", "gain"}


def test_what_only_decides_does_not_train(file):
    body = "a = MatMul(x, w) c = Greater(a, limits) y = Where(c, a, fill)"
    weights = "float[4,4] w = {}, float[4] limits = {}, float[4] fill = {}"
    assert state_of(saved(file, body, weights)) == {"w", "fill"}


def test_what_the_exporter_folded_from_no_parameter_does_not_train(file):
    body = "a = MatMul(x, w) b = Add(a, sines) c = Add(b, places) d = Add(c, mask) y = Softmax(d)"
    weights = (
        "float[4,4] w = {}, float[4] sines = {}, float[4] places = {}, float[4] mask = {0,0,0,0}"
    )
    model, out = model_of(body, weights), file.with_name("out.onnx")
    model.graph.metadata_props.add(
        key="pkg.torch.export.ExportedProgram.graph_signature",
        value="p_w: PARAMETER target='w'\np_table: PARAMETER target='table'\nx: USER_INPUT",
    )
    for name, sources in [("sines", ["arange"]), ("places", ["val_1", "table"]), ("mask", ["ge"])]:
        note = {"key": "pkg.onnxscript.optimizer.folded_from", "value": repr(sources)}
        model.graph.value_info.add(name=name).metadata_props.add(**note)
    onnx.save(model, file)
    drive("read", file, "write", out)
    assert state_of(file) == state_of(out) == {"w", "places"}


def test_guarded_attention_and_rms_norm_become_one_operator_each(file):
    body = """z = MatMul(x, mix) s = Mul(z, z) m = ReduceMean<axes = [-1]>(s) e = Add(m, half)
        r = Sqrt(e) i = Reciprocal(r) n = Mul(z, i) a = Mul(gain, n)
        q = Mul(a, half) t = Transpose<perm = [0, 2, 1]>(a) k = Mul(t, half) p = MatMul(q, k)
        h = Add(p, mask) w = Softmax(h) c = IsNaN(w) g = Where(c, zero, w) y = MatMul(g, a)"""
    weights = """float half = {0.5}, float zero = {0}, float[4] gain = {}, float[4,4] mix = {},
        float[2,2] mask = {0, 0, -inf, -inf}"""
    saved(file, body, weights, signature="(float[1,2,4] x) => (float[1,2,4] y)")
    x = images(1, 2, 4)
    ours = drive("read", file, "outputs", "operators", "slopes", inputs=[x])
    assert {"rms_norm", "scaled_dot_product_attention"} <= set(ours.lines)
    assert not {"mul", "softmax"} & set(ours.lines) and np.isfinite(ours.tensors["gain"]).all()
    assert_close(ours.tensors["0"], runtime_outputs(file, x)[0])


def test_dropout_drops_in_training_mode_alone(file):
    saved(file, "y = Dropout(x, ratio, on)", "float ratio = {0.25}, bool on = {1}")
    x, out = np.ones((500, 4), np.float32), file.with_name("out.onnx")
    dropped = drive("read", file, "outputs", "write", out, inputs=[x]).tensors["0"]
    assert 0.2 < (dropped == 0).mean() < 0.3
    assert (drive("read", file, "eval", "outputs", inputs=[x]).tensors["0"] == 1).all()
    assert (runtime_outputs(out, x[:1])[0] == 1).all()


IMAGE = "(float[1,2,4,4] x) => (float[1,5] y)"
HEADS = {
    "convolution": (
        "a = Conv(x, w, b) p = GlobalAveragePool(a) s = Softmax(p) y = Reshape(s, to)",
        "float[5,2,3,3] w = {}, float[5] b = {}, int64[2] to = {1, 5}",
    ),
    "product": (
        "a = Reshape(x, to) m = MatMul(a, w) s = Add(b, m) y = Softmax(s)",
        "float[32,5] w = {}, float[5] b = {}, int64[2] to = {1, -1}",
    ),
    "transposed": (
        "a = Flatten(x) t = Transpose(w) m = MatMul(a, t) y = Softmax(m)",
        "float[5,32] w = {}",
    ),
}


@pytest.mark.parametrize("head", HEADS)
def test_each_kind_of_classifier_is_replaced_under_its_softmax(file, head):
    x, out = images(3, 2, 4, 4), file.with_name("out.onnx")
    saved(file, *HEADS[head], 11, IMAGE)
    logits = drive("read", file, "classes", 3, "logits", "write", out, inputs=[x]).tensors["logits"]
    odds = np.exp(logits[2:])
    assert_close(runtime_outputs(out, x[2:])[0], odds / odds.sum())


def test_old_softmax_and_shape_arithmetic(file):
    body = """s = Shape(x) n = Gather(s, zero) first = Unsqueeze<axes = [0]>(n)
        to = Concat<axis = 0>(first, rest) a = Reshape(x, to) e = Expand(a, wide) y = Softmax(e)"""
    weights = "int64 zero = {0}, int64[2] rest = {1, -1}, int64[2] wide = {3, 1}"
    saved(file, body, weights, 11, "(float[n,4] x) => (float[n,3,4] y)")
    x = images(5, 4)
    assert_close(
        drive("read", file, "outputs", inputs=[x]).tensors["0"], runtime_outputs(file, x)[0]
    )


def test_the_library_exports_no_message_of_onnx():
    command = ["nm", "--dynamic", "--defined-only", "--demangle", BUILD / "lib/libgradine_io.so"]
    symbols = subprocess.run(command, check=True, capture_output=True, text=True).stdout
    assert "read_onnx" in symbols
    assert "onnx::" not in symbols.replace("gradine::io::onnx::", "")

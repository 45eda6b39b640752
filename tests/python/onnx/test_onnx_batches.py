"""At any batch size, each example gets what ONNX Runtime gives it alone."""

import os
from itertools import product

import numpy as np
import onnx
import pytest
from onnx_driver import Refused, assert_close, drive, images, model_of, runtime_outputs, session_of
from random_graphs import RandomGraph

TRIALS = 15 * int(os.environ.get("GRADINE_TRIALS", "1"))
FIRST_SEED = TRIALS * int(os.environ.get("GRADINE_SEED", "0"))


def alone(file, x, batch=1):
    """A file for a larger batch is given copies of the example."""
    # That fusion is wrong for a product with a vector.
    session = session_of(file, disabled_optimizers=["MatmulTransposeFusion"])
    rows = [session.run(None, {"x": np.stack([example] * batch)})[0] for example in x]
    return np.concatenate([row[: len(row) // batch] for row in rows])


def assert_any_batch(file, x, expected):
    """Also after a resize, in the written file, and when that is read and written again."""
    first, second = file.with_name("first.onnx"), file.with_name("second.onnx")
    actions = ["read", file, "eval", "outputs", "write", first]
    for built in 1, 4:
        actions += ["prefix", f"from {built} ", "resized", built]
    actions += ["read", first, "eval", "prefix", "again ", "outputs", "write", second]
    for name, actual in drive(*actions, inputs=[x]).tensors.items():
        assert actual.shape == expected.shape, name
        assert_close(actual, expected)
    assert_close(runtime_outputs(first, x)[0], expected)
    graph = onnx.load(first).graph
    assert graph.input[0].type.tensor_type.shape.dim[0].dim_param
    assert {tensor.name for tensor in graph.initializer} <= {
        name for node in graph.node for name in node.input
    }
    assert first.read_bytes() == second.read_bytes()
    return first


def assert_gradients_add_up(file, x):
    whole = drive("f64", "read", file, "slopes", inputs=[x]).tensors
    parts = [drive("f64", "read", file, "slopes", inputs=[one[None]]).tensors for one in x]
    for name, actual in whole.items():
        np.testing.assert_allclose(actual, sum(part[name] for part in parts), 1e-9, 1e-9)


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


@pytest.mark.parametrize("batch", [1, "n", 2, 3])
@pytest.mark.parametrize("seed", range(FIRST_SEED, FIRST_SEED + TRIALS))
def test_random_graphs(file, seed, batch):
    graph = RandomGraph([seed, ord(str(batch))], batch)
    onnx.save(graph.model, file)
    x = images(2 + seed % 2, *graph.example)
    assert_any_batch(file, x, alone(file, x, graph.batch))
    assert_gradients_add_up(file, x)


def saved(file, signature, body, weights="", opset=17):
    onnx.save(model_of(body, weights, opset, signature), file)
    return file


@pytest.mark.parametrize("batch", ["n", 2])
@pytest.mark.parametrize(
    ("body", "shape"),
    [
        ("y = Transpose<perm = [1, 0, 2]>(x)", "2,{},3"),
        ("t = Transpose(x) y = Flatten(t)", "3,?"),
        ("t = Tanh(x) y = Concat<axis = 0>(x, t)", "?,2,3"),
    ],
)
def test_an_output_has_the_batch_where_the_file_has_it(file, batch, body, shape):
    signature = "(float[{},2,3] x) => (float[" + shape + "] y)"
    x = images(3, 2, 3)
    expected = runtime_outputs(saved(file, signature.format(3, 3), body), x)[0]
    assert_any_batch(saved(file, signature.format(batch, batch), body), x, expected)


# Each makes `r` from `x` and `a`, which are [N, 3, 4, 4], or from the transpose `t`.
SELECTIONS = {
    "where": "c = Greater(a, half) n = Not(c) s = Sin(a) r = Where(n, s, row)",
    "top": "v, i = TopK<axis = 1>(a, two) g = GatherElements<axis = 1>(x, i) r = Add(v, g)",
    "top of first": "v, i = TopK<axis = 0>(t, two) g = GatherElements(t, i) r = Transpose(g)",
    "scatter": "v, i = TopK(a, two) n = Neg(v) r = ScatterElements<axis = -1>(x, i, n)",
    "one hot": """i = ArgMax<axis = 1>(a) m = ReduceMax(a, axis1) s = Shape(a)
        z = ConstantOfShape(s) r = ScatterElements<axis = 1>(z, i, m)""",
    "sums": "c = CumSum<reverse = 1>(t, zero) r = Transpose(c)",
    "products": "r = ReduceProd(a, axis1)",
    "triangle": "r = Trilu(a)",
    "rows": "g = GatherND(t, rows) n = Neg(g) s = ScatterND(t, rows, n) r = Transpose(s)",
    "looked up": "i = ArgMax<axis = 1, keepdims = 0>(a) r = Gather(row, i)",
    "shared axes": "i = ArgMax<axis = -1>(a) r = GatherND<batch_dims = 3>(a, i)",
    "einsum": """e = Einsum<equation = "ij...,j">(t, row)
        r = Einsum<equation = "cni,ncij->nij">(e, a)""",
    "diagonal": 'r = Einsum<equation = "...ii->...i">(a)',
    "grid": "g = Slice(a, axis1, three, three) s = Sin(g) r = GridSample(a, s)",
    "attention": "r = Attention<is_causal = 1>(a, x, a)",
    "biased attention": "r = Attention(a, x, a, w)",
    "own bias": "r = Attention(a, x, a, x)",
    "rms": "r = RMSNormalization(a, row)",
    "fold": "f = Reshape(a, columns) r = Col2Im(f, image, block)",
}
# These index an example's first axis, which in a larger batch picks among the examples.
PICKS = {
    "picks": "i = ArgMax<axis = 0, keepdims = 0>(t) r = Gather<axis = 1>(t, i)",
    "tuples": "v, i = TopK<axis = 0>(t, two) f = Reshape(i, pairs) r = GatherND(t, f)",
    "scattered tuples": """i = ArgMax<axis = 0>(t) f = Reshape(i, pairs) g = GatherND(t, f)
        r = ScatterND<reduction = "add">(t, f, g)""",
    "constant updates": "n = Expand(half, part) s = ScatterND(t, rows, n) r = Mul(s, t)",
}
SELECTED = """float[4,4] w = {}, float[4] row = {}, float half = {0.5}, int64 zero = {0},
    int64[1] axis1 = {1}, int64[1] two = {2}, int64[1] three = {3}, int64[2,1] rows = {3, 1},
    int64[2] pairs = {-1, 2}, int64[3] columns = {0, 12, 4}, int64[2] image = {3, 3},
    int64[2] block = {2, 2}, int64[4] part = {2, 4, 3, 1}"""


@pytest.mark.parametrize(
    ("name", "batch"), [*product(SELECTIONS, [1, 2]), *product(PICKS, [1])], ids=str
)
def test_selection_and_attention(file, name, batch):
    body = f"a = MatMul(x, w) t = Transpose(a) {(SELECTIONS | PICKS)[name]} y = Reshape(r, flat)"
    weights = f"{SELECTED}, int64[2] flat = {{{batch}, -1}}"
    saved(file, f"(float[{batch},3,4,4] x) => (float[{batch},?] y)", body, weights, 23)
    x = images(3, 3, 4, 4)
    assert_any_batch(file, x, alone(file, x, batch))
    assert_gradients_add_up(file, x)


def test_a_batch_axis_that_was_squeezed_away_comes_back(file):
    saved(file, "(float[1,3,1] x) => (float[3] y)", "s = Squeeze(x) y = Softmax(s)")
    x = images(3, 3, 1)
    assert_any_batch(file, x, alone(file, x).reshape(3, 3))


def test_an_open_batch_with_a_one_written_in(file):
    saved(file, "(float[n,2,2] x) => (float[1,?] y)", "y = Reshape(x, to)", "int64[2] to = {1, -1}")
    x = images(3, 2, 2)
    assert_any_batch(file, x, x.reshape(3, 4))


@pytest.mark.parametrize(("traced", "declared"), [(2, "n"), (4, 4)])
def test_an_open_batch_with_another_size_written_in(file, traced, declared):
    signature = f"(float[n,2,2] x) => (float[{declared},4] y)"
    saved(file, signature, "y = Reshape(x, to)", f"int64[2] to = {{{traced}, 4}}")
    x = images(3, 2, 2)
    assert_any_batch(file, x, x.reshape(3, 4))


def test_open_image_sizes_stay_open_in_the_written_file(file):
    body = """f = Reshape(x, tokens) t = Transpose<perm = [2, 0, 1]>(f) c = Concat<axis = 0>(cls, t)
        s = Softmax<axis = 0>(c) y = ReduceMax<axes = [0], keepdims = 0>(s)"""
    weights = "int64[3] tokens = {1, 3, -1}, float[1,1,3] cls = {}"
    saved(file, "(float[1,3,h,w] x) => (float[1,3] y)", body, weights)
    for x in images(3, 3, 2, 5), images(2, 3, 1, 1):
        assert_any_batch(file, x, alone(file, x))


def test_rows_of_a_table(file):
    body = "i = Squeeze(x) g = Gather<axis = 1>(table, i) y = Flatten<axis = 0>(g)"
    saved(file, "(int64[1,2] x) => (float[1,12] y)", body, "float[2,5,3] table = {}")
    x = np.array([[0, 4], [2, 2]])
    assert_any_batch(file, x, alone(file, x))


def test_inputs_that_share_a_batch(file):
    body = "m = ReduceMean<keepdims = 0>(b) y = Sub(a, m)"
    saved(file, "(float[1,2] a, float[1,3] b) => (float[1,2] y)", body)
    a, b, out = images(2, 2), images(2, 3) + 1, file.with_name("out.onnx")
    expected = a - b.mean(1, keepdims=True)
    assert_close(drive("read", file, "outputs", "write", out, inputs=[a, b]).tensors["0"], expected)
    assert_close(runtime_outputs(out, a, b)[0], expected)


def test_a_class_token_for_each_of_a_fixed_batch_trains_as_one(file):
    body = """a = MatMul(x, w) c = Concat<axis = 1>(cls, a) t = Tanh(c)
        y = ReduceMean<axes = [1], keepdims = 0>(t)"""
    weights = "float[2,2] w = {}, float[3,1,2] cls = {1, 2, 1, 2, 1, 2}"
    saved(file, "(float[3,2,2] x) => (float[3,2] y)", body, weights)
    x, out = images(5, 2, 2), file.with_name("out.onnx")
    actions = ["read", file, "step", 1, "step", 1, "state", "logits", "write", out]
    ours = drive(*actions, inputs=[x, np.zeros(5, np.int64)]).tensors
    assert (ours["cls"] == ours["cls"][0]).all() and (ours["cls"][0] != [1, 2]).all()
    assert_any_batch(out, x, ours["logits"])


def test_a_convolution_whose_weights_come_from_the_example(file):
    body = "m = ReduceMean<axes = [1, 2, 3]>(x) k = Mul(w, m) c = Conv(x, k) y = Flatten(c)"
    saved(file, "(float[1,2,3,3] x) => (float[1,12] y)", body, "float[3,2,2,2] w = {}")
    x = images(3, 2, 3, 3)
    assert_close(drive("read", file, "outputs", inputs=[x]).tensors["0"], alone(file, x))
    with pytest.raises(Refused, match="cannot become"):
        drive("read", file, "resized", 2, inputs=[x])


@pytest.mark.parametrize(
    ("body", "weights", "cause"),
    [
        ("y = Softmax<axis = 0>(x)", "", r"\(Softmax\): it works across the batch"),
        ("t = Transpose(x) y = MatMul(x, t)", "", r"\(MatMul\): it works across the batch"),
        ("t = Transpose(x) y = Add(x, t)", "", r"\(Add\): it works across the batch"),
        ("y = Gather(x, swap)", "int64[2] swap = {1, 0}", "it works across the batch"),
        ("y = Add(x, w)", "float[2,2] w = {}", "each example of the batch other values of 'w'"),
    ],
)
def test_a_file_that_mixes_its_examples_keeps_its_batch(file, body, weights, cause):
    saved(file, "(float[2,2] x) => (float[2,2] y)", body, weights)
    x, out = images(2, 2), file.with_name("out.onnx")
    ours = drive("read", file, "outputs", "write", out, inputs=[x]).tensors["0"]
    assert_close(ours, runtime_outputs(file, x)[0])
    assert onnx.load(out).graph == onnx.load(file).graph
    with pytest.raises(Refused, match=f"^Unsupported: .*{cause}.* batch size of 2, and not 3"):
        drive("read", file, "outputs", inputs=[images(3, 2)])
    with pytest.raises(Refused, match="cannot become"):
        drive("read", file, "resized", 2, inputs=[images(3, 2)])


def test_a_written_file_that_another_tool_changed_is_read_as_it_is(file):
    body = "t = Transpose(x) s = Softmax<axis = 0>(t) y = Reshape(s, to)"
    saved(file, "(float[1,3] x) => (float[1,3] y)", body, "int64[2] to = {1, 3}")
    x = images(3, 3)
    model = onnx.load(assert_any_batch(file, x, expected := alone(file, x)))
    next(node for node in model.graph.node if node.op_type == "Softmax").op_type = "LogSoftmax"
    onnx.save(model, file)
    assert_any_batch(file, x, np.log(expected))

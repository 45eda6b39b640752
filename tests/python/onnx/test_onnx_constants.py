"""Constants fold as in ONNX Runtime, and old opsets compute what they do there."""

import numpy as np
import onnx
import pytest
from onnx_driver import assert_close, drive, images, model_of, runtime_outputs

BIG = 2**53 + 1
SQUARES = "r = Range(one, many, one) s = Mul(r, r)"
STEPS = "float one = {1}, float many = {500}"

# Each gives integers `y`, or reals `f` that are then cast.
ARITHMETIC = {
    "roots by Pow": (f"{SQUARES} f = Pow(s, half)", STEPS + ", float half = {0.5}"),
    "f64 roots": (
        f"{SQUARES} d = Cast<to = 11>(s) f = Pow(d, half)",
        STEPS + ", double half = {0.5}",
    ),
    "roots": (f"{SQUARES} f = Sqrt(s)", STEPS),
    "quotients": (f"{SQUARES} f = Div(s, r)", STEPS),
    "reciprocals": (f"{SQUARES} i = Reciprocal(r) f = Mul(s, i)", STEPS),
    "powers of two": (
        "r = Range(one, to, one) f = Pow(two, r)",
        "float one = {1}, float two = {2}, float to = {60}",
    ),
    "f32 products": (
        "f = Mul(a, b)",
        "float[3] a = {10, 100, 1000}, float[3] b = {0.7, 0.29, 0.009}",
    ),
    "f64 products": ("f = Mul(a, b)", "double[2] a = {100, 16777217}, double[2] b = {0.29, 1}"),
    "through f64": ("f = Cast<to = 11>(a)", "int64[1] a = {16777217}"),
    "through f32": ("f = Cast<to = 1>(a)", "int64[1] a = {16777217}"),
    "f32 steps": ("r = Range(a, b, a) f = Div(r, a)", "float a = {0.1}, float b = {3}"),
    "rounding": ("f = Round(a)", "float[4] a = {0.5, 1.5, -2.5, 2.6}"),
    "extremes": ("m = Max(a, b) f = Min(m, b, a)", "float[2] a = {1.5, -7.5}, float[1] b = {3}"),
    "means": ("f = ReduceMean<axes = [1], keepdims = 0>(a)", "float[1,3] a = {41, 41, 41}"),
    "large sums": ("s = Add(a, a) y = Sub(s, b)", f"int64[1] a = {{{BIG}}}, int64[1] b = {{1}}"),
    "large products": (
        "y = Mul(a, b)",
        f"int64[2] a = {{{BIG}, {2**63 - 1}}}, int64[2] b = {{3, -1}}",
    ),
    "large quotients": (
        "y = Div(a, b)",
        f"int64[3] a = {{{3 * BIG}, -7, 7}}, int64[3] b = {{3, 2, -2}}",
    ),
    "large rests": ("y = Mod(a, b)", f"int64[3] a = {{{BIG}, -7, 7}}, int64[3] b = {{2, 3, -3}}"),
    "large choices": (
        "e = Equal(a, b) n = Neg(a) m = Abs(n) y = Where(e, n, m)",
        f"int64[2] a = {{{BIG}, {BIG}}}, int64[2] b = {{{BIG - 1}, {BIG}}}",
    ),
    "large bounds": ("y = Clip(a, b)", f"int64[2] a = {{0, {2**63 - 2}}}, int64 b = {{{BIG}}}"),
    "large ranges": (
        "y = Range(a, b, c)",
        f"int64 a = {{{BIG}}}, int64 b = {{{BIG + 6}}}, int64 c = {{2}}",
    ),
    "whole powers": ("y = Pow(a, b)", "int64[2] a = {94906267, -3}, int64[1] b = {2}"),
    "some axes": ("y = ReduceProd<axes = [0], keepdims = 0>(a)", "int64[2,2] a = {2, 3, 5, 7}"),
    "narrowing": ("n = Cast<to = 6>(a) y = Cast<to = 7>(n)", f"int64[1] a = {{{2**32 + 5}}}"),
}


@pytest.mark.parametrize("name", ARITHMETIC)
def test_constants_fold_exactly(name, tmp_path):
    body, weights = ARITHMETIC[name]
    if " f = " in f" {body}":
        body += " y = Cast<to = 7>(f)"
    file, x = tmp_path / "model.onnx", images(1, 1)
    onnx.save(model_of(body, weights, 17, "(float[1,1] x) => (int64[?] y)"), file)
    actions = ["read", file, "outputs", "f64", "read", file, "prefix", "f64 ", "outputs"]
    for actual in drive(*actions, inputs=[x]).tensors.values():
        assert actual.tolist() == runtime_outputs(file, x)[0].tolist()


def test_a_shape_may_come_from_any_operator(tmp_path):
    body = """p = MatMul(a, a) s = Softmax(p) m = ArgMax<axis = 1, keepdims = 0>(s)
        c = CumSum(m, zero) to, i = TopK(c, two) y = Reshape(x, to)"""
    weights = "float[2,2] a = {1, 2, 3, 4}, int64 zero = {0}, int64[1] two = {2}"
    file, x = tmp_path / "model.onnx", images(1, 2)
    onnx.save(model_of(body, weights, 17, "(float[1,2] x) => (float[2,1] y)"), file)
    assert_close(drive("read", file, "outputs", inputs=[x]).tensors["0"], x.T)


def test_many_large_constants_do_not_use_up_what_shapes_need(tmp_path):
    body = "m0 = ConstantOfShape(large) " + " ".join(f"m{i + 1} = Neg(m{i})" for i in range(40))
    body += " first = Gather(m40, zero) a = Add(x, first) s = Shape(a) t = Abs(s) y = Reshape(a, t)"
    file, x = tmp_path / "model.onnx", images(1, 4)
    onnx.save(model_of(body, "int64[1] large = {1000000}, int64 zero = {0}"), file)
    assert_close(drive("read", file, "outputs", inputs=[x]).tensors["0"], x)


NORM = "float[4] s = {}, float[4] b = {}, float[4] m = {}, float[4] v = {}"
OLD = [
    (7, "y = BatchNormalization<spatial = 1>(x, s, b, m, v)", NORM),
    (7, "y = Clip<min = -0.5, max = 0.25>(x)", ""),
    (10, "y = Clip<max = 0.25>(x)", ""),
    (7, "y, mask = Dropout<ratio = 0.5>(x)", ""),
    (8, "y = Pad<pads = [0, 0, 1, 2, 0, 1, 0, 1], value = 1.5>(x)", ""),
    (10, 'y = Pad<pads = [0, 0, 1, 2, 0, 0, 0, 1], mode = "reflect">(x)', ""),
    (9, "y = Slice<starts = [1, -3], ends = [3, 99], axes = [1, 3]>(x)", ""),
    (7, "y = Slice<starts = [0, 1], ends = [1, 3]>(x)", ""),
    (7, "y = Upsample<scales = [1.0, 1.0, 2.0, 1.5]>(x)", ""),
    (9, 'y = Upsample<mode = "linear">(x, s)', "float[4] s = {1, 1, 2, 3}"),
    (10, "y = Resize(x, s)", "float[4] s = {1, 1, 0.7, 1.5}"),
    (10, 'y = Resize<mode = "linear">(x, s)', "float[4] s = {1, 1, 0.7, 1.5}"),
    (7, "y = LRN<size = 3, alpha = 0.5, beta = 0.6, bias = 2.0>(x)", ""),
    (8, "y = Softmax(x)", ""),
    (9, "y, i = TopK<k = 2>(x)", ""),
    (10, "v, i = TopK(x, k) y = Scatter<axis = 3>(x, i, v)", "int64[1] k = {2}"),
]


@pytest.mark.parametrize(("opset", "body", "weights"), OLD)
def test_old_opsets(opset, body, weights, tmp_path):
    file, out, x = tmp_path / "model.onnx", tmp_path / "out.onnx", images(3, 4, 6, 6)
    onnx.save(model_of(body, weights, opset, "(float[1,4,6,6] x) => (float[1,?,?,?] y)"), file)
    expected = np.concatenate([runtime_outputs(file, one[None])[0] for one in x])
    ours = drive("read", file, "eval", "outputs", "write", out, inputs=[x]).tensors["0"]
    assert_close(ours, expected)
    assert_close(runtime_outputs(out, x)[0], expected)

"""Local functions, If and sequences, which become plain nodes when a file is loaded."""

import numpy as np
import onnx
import pytest
from onnx_driver import Refused, assert_close, drive, images, model_of, runtime_outputs, session_of

HEAD = '<ir_version: 10, opset_import: ["": 18, "my": 1]> g (float[1,4] x) => (float[1,4] y)'
OWN = '<domain: "my", opset_import: ["": 18, "my": 1]>'


@pytest.fixture
def file(tmp_path):
    return tmp_path / "model.onnx"


def assert_as_in_runtime(file, x):
    """For each example, also in the written file."""
    out, session = file.with_name("out.onnx"), session_of(file)
    expected = np.concatenate([session.run(None, {"x": one[None]})[0] for one in x])
    assert_close(drive("read", file, "outputs", "write", out, inputs=[x]).tensors["0"], expected)
    assert_close(runtime_outputs(out, x)[0], expected)
    assert_close(drive("read", out, "outputs", inputs=[x]).tensors["0"], expected)
    return out


def with_functions(file, body, *functions, weights=""):
    text = f"{HEAD} <{weights}> {{ {body} }}" + "".join(f"\n{OWN} {one}" for one in functions)
    onnx.save(onnx.parser.parse_model(text), file)
    return file


LEAK = "Leak <slope: float = 0.5> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }"


@pytest.mark.parametrize(
    ("body", "functions"),
    [
        ("t = my.Leak<slope = 0.1>(x) y = my.Leak(t)", [LEAK]),
        (
            "y = my.Twice<rate = 0.2>(x)",
            [
                LEAK,
                """Twice <rate> (x) => (t) {
                    y = my.Leak<slope: float = @rate>(x) t = my.Leak<slope: float = @rate>(y) }""",
            ],
        ),
        ("y = my.Soft(x)", ["Soft <axis> (a) => (b) { b = Softmax<axis: int = @axis>(a) }"]),
        ("y = my.Cap(x)", ["Cap (a, low) => (b) { c = Tanh(a) b = Clip(c, low) }"]),
        (
            "t = my.Pick(x) y = my.Pick(t)",
            [
                """Pick (a) => (b) { c = Constant<value = bool {1}>() b = If(c) <
                    then_branch = g () => (float[1,4] t) { t = Tanh(a) },
                    else_branch = h () => (float[1,4] t) { t = Neg(a) }> }"""
            ],
        ),
    ],
    ids=["defaults", "nested", "no attribute", "fewer inputs", "branches"],
)
def test_functions(file, body, functions):
    assert_as_in_runtime(with_functions(file, body, *functions), images(3, 4))


def test_functions_are_told_apart_by_their_overloads(file):
    with_functions(
        file, "y = my.F(x)", "F (a) => (b) { b = Neg(a) }", "G (a) => (b) { b = Abs(a) }"
    )
    model, x = onnx.load(file), images(2, 4)
    model.functions[1].name = "F"
    model.functions[1].overload = model.graph.node[0].overload = "other"
    onnx.save(model, file)
    assert_close(drive("read", file, "outputs", inputs=[x]).tensors["0"], abs(x))


def test_the_weights_that_a_function_is_given_train(file):
    scale = "Scale (a, w) => (b) { b = PRelu(a, w) }"
    with_functions(file, "y = my.Scale(x, w)", scale, weights="float[4] w = {1, 2, 3, 4}")
    assert drive("read", file, "slopes", inputs=[-np.ones((1, 4))]).tensors["w"].tolist() == [
        2,
        4,
        6,
        8,
    ]


def test_functions_cannot_ask_for_endless_nodes(file):
    with_functions(file, "y = my.F(x)", "F (a) => (b) { b = my.F(a) }")
    with pytest.raises(Refused, match="^Unsupported: .*call themselves"):
        drive("read", file)
    doubling = [f"F{i} (a) => (b) {{ t = my.F{i + 1}(a) b = my.F{i + 1}(t) }}" for i in range(40)]
    with_functions(file, "y = my.F0(x)", *doubling, "F40 (a) => (b) { b = Neg(a) }")
    with pytest.raises(Refused, match="^Unsupported: .*limit"):
        drive("read", file)


def branches(condition, then, otherwise, output="y", tensors=""):
    return f"""{output} = If({condition}) <
        then_branch = g () => (float[?,?] t{output}) <{tensors}> {{ {then} }},
        else_branch = h () => (float[?,?] t{output}) {{ {otherwise} }}>"""


IS_WIDE = "s = Shape<start = 1>(x) wide = Greater(s, three) a = Tanh(x) "
BY_WIDTH = IS_WIDE + branches("wide", "ty = Mul(a, x)", "ty = Neg(a)")


@pytest.mark.parametrize("width", [2, 4])
@pytest.mark.parametrize(
    "body",
    [
        BY_WIDTH,
        IS_WIDE
        + branches(
            "wide",
            "narrow = Not(wide) " + branches("narrow", "tty = Abs(x)", "tty = Exp(a)", "ty"),
            "ty = Identity(a)",
        ),
        IS_WIDE
        + branches("wide", "b = Abs(a) tz = Neg(b)", "b = Exp(a) tz = Neg(b)", "z")
        + branches("wide", "b = Exp(z) ty = Neg(b)", "b = Abs(z) ty = Neg(b)"),
    ],
    ids=["plain", "nested", "same names"],
)
def test_if_takes_the_branch_that_the_shapes_decide(file, body, width):
    signature = f"(float[1,{width}] x) => (float[1,{width}] y)"
    onnx.save(model_of(body, "int64 three = {3}", 18, signature), file)
    assert_as_in_runtime(file, images(3, width))


def test_a_branch_has_its_own_weights_and_the_other_may_hold_anything(file):
    body = branches("on", "ty = PRelu(x, w)", "ty = Tan(x)", tensors="float[4] w = {1, 2, 3, 4}")
    onnx.save(model_of(body, "bool on = {1}"), file)
    assert_as_in_runtime(file, images(3, 4))
    assert set(drive("read", file, "state").tensors) == {"w"}


def test_no_size_takes_the_wrong_branch(file):
    onnx.save(model_of(BY_WIDTH, "int64 three = {3}", 18, "(float[1,w] x) => (float[1,w] y)"), file)
    out = assert_as_in_runtime(file, images(3, 5))
    for one in file, out:
        with pytest.raises(Refused, match="takes its other branch"):
            drive("read", one, "outputs", inputs=[images(3, 2)])
    with pytest.raises(Exception, match="takes its other branch"):
        runtime_outputs(out, images(3, 2))


@pytest.mark.parametrize(
    ("split", "at"),
    [
        ("<axis = 1>(x, two)", 1),
        ("<axis = -1>(x, two)", -1),
        ("<axis = 2>(x, lengths)", 1),
        ("<axis = 1>(x)", -2),
        ("<axis = 2, keepdims = 0>(x)", 3),
        ("<keepdims = 0>(x)", 0),
    ],
)
def test_parts_of_a_sequence(file, split, at):
    body = f"s = SplitToSequence{split} p = SequenceAt(s, at) y = Flatten<axis = 0>(p)"
    weights = f"int64 two = {{2}}, int32[3] lengths = {{1, 3, 1}}, int64 at = {{{at}}}"
    onnx.save(model_of(body, weights, 18, "(float[1,4,5] x) => (float[1,?] y)"), file)
    assert_as_in_runtime(file, images(3, 4, 5))


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (
            "m = ReduceMax<keepdims = 0>(x) c = IsNaN(m) "
            + branches("c", "ty = Abs(x)", "ty = Neg(x)"),
            r"\(If\): it is supported only with a condition that is a constant",
        ),
        (branches("on", "ty = Tan(x)", "ty = Neg(x)"), "operators that are not supported: Tan"),
        ("y = SplitToSequence(x)", "the output 'y' is a sequence"),
        ("s = SplitToSequence(x) y = Identity(s)", r"\(Identity\): it reads a sequence"),
    ],
)
def test_what_is_refused(file, body, cause):
    onnx.save(model_of(body, "bool on = {1}"), file)
    with pytest.raises(Refused, match=f"^Unsupported: .*{cause}"):
        drive("read", file)

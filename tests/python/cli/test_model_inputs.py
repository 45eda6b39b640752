"""The layout and the scaling of a network's input are read off its file."""

import numpy as np
import pytest
from program import (
    UNIT,
    assert_predicts,
    attempt,
    metadata_of,
    pixels,
    refusal,
    run,
    runtime,
    softmax,
    tune,
    write_model,
    write_pictures,
)

MEAN, STD = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]]).reshape(2, 3, 1, 1)
TO_NCHW = "a = Transpose<perm = [0, 3, 1, 2]>(x)"


def colours(name, values):
    return f"float[1,3,1,1] {name} = {{{', '.join(map(str, np.ravel(values)))}}}"


RANGES = {
    "unit": lambda x: x,
    "bytes": lambda x: 255 * x,
    "imagenet": lambda x: (x - MEAN) / STD,
}
ONE = "float[3] one = {1, 1, 1}, float[3] zero = {0, 0, 0}"
SCALINGS = {
    "none": ("a = Identity(x)", "", "imagenet"),
    "standardised": (
        "s = Sub(x, m) a = Div(s, d)",
        f"{colours('m', MEAN)}, {colours('d', STD)}",
        "unit",
    ),
    "multiplied": (
        "s = Mul(x, d) a = Add(m, s)",
        f"{colours('m', -MEAN / STD)}, {colours('d', 1 / STD)}",
        "unit",
    ),
    "signed": ("s = Add(x, x) a = Sub(s, m)", "float m = {1}", "unit"),
    "rescaled": ("a = Mul(x, d)", "float d = {0.003921569}", "bytes"),
    "inception": ("s = Div(x, d) a = Sub(s, m)", "float d = {127.5}, float m = {1}", "bytes"),
    "caffe": (
        "s = Gather<axis = 1>(x, order) t = Sub(s, m) a = Mul(t, d)",
        f"int64[3] order = {{2, 1, 0}}, {colours('m', [104, 117, 123])}, float d = {{0.017}}",
        "bytes",
    ),
    "padded": (
        "p = Pad(x, pads) s = Sub(p, m) a = Div(s, m)",
        "int64[8] pads = {0, 0, 1, 1, 0, 0, 1, 1}, float m = {0.5}",
        "unit",
    ),
    "batch norm": (
        "a = BatchNormalization(x, one, zero, m, v)",
        f"{ONE}, float[3] m = {{123, 117, 104}}, float[3] v = {{3400, 3300, 3350}}",
        "bytes",
    ),
    "transform_input": (
        "s = Mul(x, d) a = Add(s, m)",
        f"{colours('d', 2 * STD)}, {colours('m', 2 * MEAN - 1)}",
        "imagenet",
    ),
}


@pytest.mark.parametrize("name", SCALINGS)
def test_a_network_that_scales_for_itself_is_not_scaled_twice(name):
    front, weights, expects = SCALINGS[name]
    picture = write_pictures()
    write_model(front, weights=weights)
    x = RANGES[expects](pixels(picture))
    assert_predicts(picture, softmax(runtime(x)))
    told = attempt(f"predict --model model.onnx {picture}").stderr
    assert ("assumed: ImageNet's" in told) == (name == "none")
    tune("")
    assert_predicts(picture, softmax(runtime(x, "tuned.onnx")), file="tuned.onnx")


@pytest.mark.parametrize(
    ("front", "weights"),
    [
        ("s = Add(x, m) a = Div(s, d)", "float m = {1}, float d = {2}"),
        ("m = ReduceMean<axes = [1, 2, 3]>(x) a = Sub(x, m)", ""),
    ],
)
def test_a_scaling_from_an_unknown_range_needs_flags(front, weights):
    picture = write_pictures()
    write_model(front, weights=weights)
    for command in "train --data data", "eval --data data", f"predict {picture} --mean 0":
        assert "--mean 0 --std 1/255" in refusal(f"{command} --model model.onnx")
    assert_predicts(picture, softmax(runtime(255 * pixels(picture))), "--mean 0 --std 1/255")
    run("inspect model.onnx")


@pytest.mark.parametrize("shape", ["n,8,8,3", "1,8,8,3", "n,h,w,3", "n,h,w,k"])
def test_channels_last(shape):
    picture = write_pictures()
    write_model(TO_NCHW, x=shape)
    x = pixels(picture).transpose(0, 2, 3, 1)
    assert_predicts(picture, softmax(runtime(x)), f"{UNIT} --size 8")
    tune(f"{UNIT} --size 6x4")
    assert runtime(np.zeros((3, 6, 4, 3)), "tuned.onnx").shape == (3, 3)
    assert run("eval --model tuned.onnx --data data")[-1]["accuracy"] >= 0.9


def test_a_layout_that_nothing_tells_needs_a_flag_once():
    picture = write_pictures(side=3)
    write_model("a = Reshape(x, to)", weights="int64[4] to = {-1, 3, 3, 3}", x="n,3,3,3")
    assert "--layout nhwc" in refusal(f"predict --model model.onnx {picture}")
    run(f"train --model model.onnx --data data --steps 1 --layout nhwc {UNIT} --out tuned.onnx")
    expected = softmax(runtime(pixels(picture).transpose(0, 2, 3, 1), "tuned.onnx"))
    assert_predicts(picture, expected, file="tuned.onnx")


def test_grey_pictures_without_an_axis_for_channels():
    picture = write_pictures()
    write_model(
        "u = Unsqueeze(x, one) a = Concat<axis = 1>(u, u, u)",
        weights="int64[1] one = {1}",
        x="n,8,8",
    )
    luma = np.tensordot([0.299, 0.587, 0.114], pixels(picture), (0, 1))
    assert_predicts(picture, softmax(runtime(luma)), UNIT)


def test_what_other_tools_say_of_the_input():
    picture = write_pictures()
    write_model(
        **{"Image.NominalPixelRange": "NominalRange_0_255", "Image.BitmapPixelFormat": "Bgr8"}
    )
    assert_predicts(picture, softmax(runtime(255 * pixels(picture)[:, ::-1])))
    write_model(x="n,3,h,w", author="Ultralytics", imgsz="[8, 8]")
    assert_predicts(picture, softmax(runtime(pixels(picture))))
    tune("--size 6")
    assert metadata_of()["imgsz"] == "[6, 6]"

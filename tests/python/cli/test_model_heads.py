"""Probabilities are the file's own, any head can be replaced, and classes go by their names."""

import ast
import gzip
import json
import struct
import unicodedata
from pathlib import Path

import numpy as np
import onnx
import pytest
from PIL import Image
from program import (
    COLOURS,
    UNIT,
    assert_predicts,
    attempt,
    classes_of,
    metadata_of,
    pixels,
    predicted,
    refusal,
    run,
    runtime,
    softmax,
    tensors_of,
    tune,
    write_model,
    write_pictures,
)

DENSE = "z = Gemm<transB = 1>(f, w, b)"
SECOND = "float[8,5] w2 = {}, float two = {2}"
NORM = "float[5] s = {}, float[5] t = {}, float[5] m = {}, float[5] v = {1, 2, 3, 2, 1}"
HEADS = {
    "softmax": (f"{DENSE} y = Softmax(z)", "", np.asarray),
    "log softmax": (f"{DENSE} y = LogSoftmax(z)", "", np.exp),
    "spelled softmax": (
        f"{DENSE} e = Exp(z) s = ReduceSum(e, one) y = Div(e, s)",
        "int64[1] one = {1}",
        np.asarray,
    ),
    "sigmoids": (f"{DENSE} y = Sigmoid(z)", "", np.asarray),
    "averaged": (f"{DENSE} u = MatMul(f, w2) s = Add(z, u) y = Div(s, two)", SECOND, softmax),
    "averaged softmaxes": (
        f"{DENSE} u = MatMul(f, w2) p = Softmax(z) q = Softmax(u) s = Add(p, q) y = Div(s, two)",
        SECOND,
        np.asarray,
    ),
    "batch norm": (f"{DENSE} y = BatchNormalization(z, s, t, m, v)", NORM, softmax),
    "cosine": (
        "l = ReduceL2<axes = [1]>(w) u = Div(w, l) t = Transpose(u) z = MatMul(f, t) y = Mul(z, s)",
        "float s = {4}",
        softmax,
    ),
    "joined": (
        "z = MatMul(f, w2) u = MatMul(f, w3) y = Concat<axis = 1>(z, u)",
        "float[8,2] w2 = {}, float[8,3] w3 = {}",
        softmax,
    ),
}


@pytest.mark.parametrize("name", HEADS)
def test_each_head_gives_its_own_probabilities_before_and_after_it_is_replaced(name):
    head, weights, as_probabilities = HEADS[name]
    picture = write_pictures()
    write_model(head=head, weights=weights)
    assert_predicts(picture, as_probabilities(runtime(pixels(picture))), UNIT)
    tune(f"{UNIT} --epochs 20")
    probabilities = as_probabilities(runtime(pixels(picture), "tuned.onnx"))
    assert_predicts(picture, probabilities, file="tuned.onnx")
    assert probabilities[0, classes_of().index("blue")] > 0.7 and probabilities.sum() < 1.3
    assert tensors_of("tuned.onnx")["cw"].shape == (8, 3, 3, 3)


@pytest.mark.parametrize(
    ("ending", "shape", "as_probability"),
    [
        ("y = Sigmoid(z)", "n,1", np.asarray),
        ("p = Sigmoid(z) y = Squeeze(p, one)", "n", np.asarray),
        ("y = Identity(z)", "n,1", lambda z: 1 / (1 + np.exp(-z))),
    ],
)
def test_one_output_is_two_classes(ending, shape, as_probability):
    picture = write_pictures({"no": 0, "yes": 1})
    weights = "float[8,1] w1 = {}, float[1] b1 = {-2}, int64[1] one = {1}"
    write_model(head=f"z = Gemm(f, w1, b1) {ending}", weights=weights, y=shape)
    p = as_probability(runtime(pixels(picture))).item()
    assert_predicts(picture, [1 - p, p], UNIT)
    tune()
    assert as_probability(runtime(pixels(picture), "tuned.onnx")).item() > 0.8

    picture = write_pictures(root="three")
    tune(data="three")
    assert runtime(pixels(picture), "tuned.onnx").argmax() == classes_of().index("blue")


@pytest.mark.parametrize(
    ("head", "shape"),
    [
        ("y = Identity(f)", "n,8"),
        ("y = Identity(g)", "n,8,1,1"),
        ("y = Identity(r)", "n,8,6,6"),
        ("y = Transpose<perm = [0, 2, 3, 1]>(r)", "n,6,6,8"),
        ("s = Reshape(r, to) y = Transpose<perm = [0, 2, 1]>(s)", "n,36,8"),
        ("u = MatMul(f, square) y = Add(f, u)", "n,8"),
    ],
)
def test_a_backbone_gets_a_head(head, shape):
    picture = write_pictures()
    write_model(head=head, weights="int64[3] to = {0, 8, -1}, float[8,8] square = {}", y=shape)
    if "MatMul" in head or "6" in shape:
        assert "is no classifier" in refusal(f"predict --model model.onnx {picture}")
    tune(f"{UNIT} --freeze backbone --epochs 30")
    before, after = tensors_of("model.onnx"), tensors_of("tuned.onnx")
    assert (after["cw"] == before["cw"]).all() and after["classifier.weight"].shape == (3, 8)
    assert_predicts(picture, softmax(runtime(pixels(picture), "tuned.onnx")), file="tuned.onnx")


def tuned_on(classes):
    write_pictures(classes)
    write_model()
    tune()
    Path("tuned.onnx").rename("known.onnx")


@pytest.mark.parametrize(
    ("later", "order"),
    [
        ({"birds": 1, "café": 0, "fish": 2}, ["café", "birds", "fish"]),
        ({unicodedata.normalize("NFD", "café"): 0, "FISH": 2}, ["café", "FISH"]),
        ({"ants": 0, "bees": 0, "dogs": 1, "fish": 2}, ["ants", "dogs", "fish", "bees"]),
    ],
)
def test_a_known_class_keeps_its_row(later, order):
    tuned_on({"café": 0, "dogs": 1, "fish": 2})
    write_pictures(later, "later", seed=1)
    run("train --model known.onnx --data later --steps 1 --lr 1e-12 --out tuned.onnx")
    assert classes_of() == order
    old = dict(zip(classes_of("known.onnx"), tensors_of("known.onnx")["w"], strict=True))
    for name, row in zip(order, tensors_of("tuned.onnx")["w"], strict=True):
        kept = [known for known in old if np.allclose(row, old[known])]
        assert kept == [known for known in old if known == name.lower()]


@pytest.mark.parametrize("in_order", [True, False])
def test_rows_without_names_stay_only_if_they_fit(in_order):
    tuned_on({"a": 0, "b": 1, "c": 2})
    model = onnx.load("known.onnx")
    del model.metadata_props[:]
    onnx.save(model, "model.onnx")
    write_pictures(dict(zip("xyz", (0, 1, 2) if in_order else (1, 2, 0), strict=True)), "later")
    run(f"train --model model.onnx --data later {UNIT} --steps 1 --lr 1e-12 --out tuned.onnx")
    assert np.allclose(tensors_of("tuned.onnx")["w"], tensors_of("model.onnx")["w"]) == in_order


@pytest.mark.parametrize("model", ["model.onnx", "small-cnn --size 8"])
def test_folders_that_are_numbers_take_those_outputs(model):
    write_pictures({str(i): i % 3 for i in range(12)}, count=3)
    write_model()
    run(f"train --model {model} --data data --steps 1 --out tuned.onnx")
    assert classes_of() == [str(i) for i in range(12)]


def test_idx_labels_go_by_name_too():
    tuned_on({"2": 0, "1": 1, "0": 2})
    # The same network, with its rows and its names in another order.
    model = onnx.load("known.onnx")
    for tensor in model.graph.initializer:
        if tensor.name in ("w", "b"):
            rows = onnx.numpy_helper.to_array(tensor)[::-1]
            tensor.CopyFrom(onnx.numpy_helper.from_array(rows, tensor.name))
    onnx.helper.set_model_props(
        model, metadata_of("known.onnx") | {"gradine.classes": '["2","1","0"]'}
    )
    onnx.save(model, "model.onnx")
    files = sorted(Path("data").glob("*/*"))
    Path("idx").mkdir()
    for name, array in (
        ("images", np.uint8([Image.open(file) for file in files])),
        ("labels", np.uint8([int(file.parent.name) for file in files])),
    ):
        header = struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape)
        Path(f"idx/train-{name}.gz").write_bytes(gzip.compress(header + array.tobytes()))
    assert run("eval --model model.onnx --data idx")[-1]["accuracy"] >= 0.9


NAMES = ["ant", "it's", 'a "bee"', "café", "red"]


@pytest.mark.parametrize(
    ("key", "spell", "read"),
    [
        ("names", lambda n: str(dict(enumerate(n))), lambda t: [*ast.literal_eval(t).values()]),
        ("names", str, ast.literal_eval),
        ("id2label", lambda n: json.dumps(dict(enumerate(n))), lambda t: [*json.loads(t).values()]),
        (
            "label2id",
            lambda n: json.dumps({k: i for i, k in enumerate(n)}),
            lambda t: [*json.loads(t)],
        ),
        ("labels", ", ".join, lambda text: text.split(",")),
        ("classes", lambda n: "\r\n".join(n) + "\r\n", str.splitlines),
    ],
)
def test_other_tools_names_are_used_and_kept_up_to_date(key, spell, read):
    picture = write_pictures()
    write_model(**{key: spell(NAMES)})
    got = predicted(picture, UNIT)
    np.testing.assert_allclose(
        [got[n] for n in NAMES], softmax(runtime(pixels(picture)))[0], atol=1e-4
    )
    done = attempt("train --model model.onnx --data data --steps 1 --out tuned.onnx")
    assert "keeps 1 of its 5 classes, and gets 2 new ones" in done.stderr
    assert read(metadata_of()[key]) == classes_of() and sorted(classes_of()) == sorted(COLOURS)


def test_predict_takes_folders():
    write_pictures(count=2)
    write_model()
    rows = run("predict --model model.onnx data/red data")
    assert [row["file"] for row in rows[1:3]] == ["data/red/1.png", "data/blue/0.png"]
    assert len(rows) == 8

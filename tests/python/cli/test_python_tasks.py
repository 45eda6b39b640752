"""`gradine.train`, `evaluate` and `load`, beside the program."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from program import run, write_model, write_pictures
from scenes import CLASSES, write_splits

import gradine as gr


def test_the_keywords_are_the_flags(capsys):
    write_pictures()
    write_model()
    rows = []
    flags = {"size": (6, 8), "freeze": ["backbone"], "val_share": 0.3, "epochs": 3, "batch": 8}
    best = gr.train(
        model=Path("model.onnx"), data="data", out="a.onnx", on_epoch=rows.append, **flags
    )
    words = "--size 6x8 --freeze backbone --val-share 0.3 --epochs 3 --batch 8"
    expected = run(f"train --model model.onnx --data data --out b.onnx {words}")
    assert Path("a.onnx").read_bytes() == Path("b.onnx").read_bytes()
    assert [row["loss"] for row in rows] == [row["loss"] for row in expected]
    assert best["loss"] == expected[expected[-1]["best_epoch"] - 1]["loss"]
    assert "epoch 3/3: held-out accuracy" in capsys.readouterr().err

    *classes, total = run("eval --model a.onnx --data data")
    assert gr.evaluate(model="a.onnx", data="data", progress=False) == total | {"classes": classes}
    model = gr.load("a.onnx", progress=False)
    assert model.predict(["data/red"], top=2) == run("predict --model a.onnx --top 2 data/red")
    assert not capsys.readouterr().err


def test_a_detector_and_a_segmenter():
    write_splits()
    with gr.scope(precision="bf16"):
        gr.train(model="small-cnn", data="boxes", out="boxes.onnx", report="a.html", epochs=1)
    assert "<svg" in Path("a.html").read_text()
    detector = gr.load("boxes.onnx")
    assert (detector.task, detector.classes) == ("detect", CLASSES)
    picture = "boxes/val/00.png"
    expected = run(f"predict --model boxes.onnx --threshold 0 {picture}")
    assert detector.predict(picture, threshold=0) == expected

    gr.train(model="small-cnn", data="masks", out="masks.onnx", epochs=1)
    segmenter = gr.load("masks.onnx")
    (row,) = segmenter.predict([picture], out="found")
    np.testing.assert_array_equal(segmenter.mask(picture), Image.open(row["out"]))
    with pytest.raises(ValueError, match="only a segmenter"):
        detector.mask(picture)


@pytest.mark.parametrize(
    "flags, kind, cause",
    [
        ({"epochs": 0}, ValueError, "--epochs is '0'"),
        ({"epocs": 1}, TypeError, "no flag --epocs"),
        ({"data": "gone"}, OSError, "gone"),
        ({"lr": 1e30, "optimizer": "sgd", "steps": 9}, FloatingPointError, "diverged"),
    ],
)
def test_errors(flags, kind, cause):
    with pytest.raises(kind, match=cause):
        gr.train(**{"data": "synthetic", "batch": 4} | flags)


def test_ctrl_c_saves_the_run_which_then_ends_on_the_same_bits():
    # A shell starts its background jobs with this signal ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    write_pictures()
    flags = {"data": "data", "size": 8, "batch": 8, "epochs": 4, "resume": True}
    gr.train(checkpoint="whole", out="whole.onnx", **flags)

    def interrupt(row):
        if row["epoch"] == 2:
            os.kill(os.getpid(), signal.SIGINT)

    with pytest.raises(KeyboardInterrupt):
        gr.train(checkpoint="parts", out="parts.onnx", on_epoch=interrupt, **flags)
    assert not Path("parts.onnx").exists()
    rows = []
    gr.train(checkpoint="parts", out="parts.onnx", on_epoch=rows.append, **flags)
    assert [row["epoch"] for row in rows] == [3, 4]
    assert Path("parts.onnx").read_bytes() == Path("whole.onnx").read_bytes()


def test_it_needs_no_pytorch():
    code = "import sys, gradine; gradine.train(data='synthetic', steps=1); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "gradine" in modules and "torch" not in modules


def test_read_model_takes_a_repository():
    write_model()
    assert gr.io.read_model(".").classes == 5

"""Detectors and segmenters, beside pycocotools and ONNX Runtime, from networks of many kinds."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from networks import Queries, plain
from PIL import Image
from program import export, metadata_of, run, runtime
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scenes import CLASSES, write_scenes, write_splits
from torch import nn

EXAMPLE = Path(__file__).parents[3] / "examples/in_onnx_runtime.py"


def train(data, flags="", model="model.onnx"):
    last = run(f"train --model {model} --data {data} --out tuned.onnx --keep last {flags}")[-1]
    onnx.checker.check_model("tuned.onnx", full_check=True)
    return last


def in_runtime(picture):
    done = subprocess.run([sys.executable, EXAMPLE, "tuned.onnx", picture], capture_output=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def assert_runtime_finds_the_same(picture="boxes/val/00.png"):
    (ours,) = run(f"predict --model tuned.onnx {picture}")
    theirs = sorted(in_runtime(picture), key=lambda box: -box["score"])
    assert theirs and [box["class"] for box in theirs] == [box["class"] for box in ours["boxes"]]
    for key in ("score", "box"):
        got, expected = ([box[key] for box in boxes] for boxes in (ours["boxes"], theirs))
        np.testing.assert_allclose(got, expected, atol=2e-3)


def assert_runtime_gives_the_same_mask(prepare=lambda x: x):
    picture = "masks/val/images/00.png"
    run(f"predict --model tuned.onnx --out found {picture}")
    steps = json.loads(metadata_of()["gradine.preprocessing"])
    x = (np.asarray(Image.open(picture)) / 255 - steps["mean"]) / steps["std"]
    logits = runtime(prepare(np.stack([x, x]).transpose(0, 3, 1, 2)), "tuned.onnx")
    mask = Image.open("found/00.png")
    assert mask.mode == "P" and np.mean(np.asarray(mask) == logits[1].argmax(0)) > 0.999


def test_average_precision_is_that_of_pycocotools():
    write_scenes("train", 48, size=(72, 96), objects=6)
    file = write_scenes("val", 30, size=(72, 96), seed=1, objects=6)
    content = json.loads(file.read_text())
    for annotation in content["annotations"][::7]:
        annotation["iscrowd"] = 1
    file.write_text(json.dumps(content))
    train("boxes", "--epochs 12", "small-cnn")

    *by_class, total = run("eval --model tuned.onnx --data boxes")
    found = [
        {"image_id": int(Path(row["file"]).stem), "score": box["score"]}
        | {"category_id": 10 * CLASSES.index(box["class"]) + 1}
        | {"bbox": [*box["box"][:2], *np.subtract(box["box"][2:], box["box"][:2])]}
        for row in run("predict --model tuned.onnx --threshold 0 boxes/val")
        for box in row["boxes"]
    ]
    truth = COCO(file)
    truth.dataset["info"] = {}
    peer = COCOeval(truth, truth.loadRes(found), "bbox")
    peer.evaluate()
    peer.accumulate()
    peer.summarize()
    assert 0.05 < total["map"] < total["map50"] < 0.98
    assert [total["map"], total["map50"]] == pytest.approx(peer.stats[:2], abs=1e-4)
    expected = peer.eval["precision"][:, :, :, 0, -1].mean((0, 1))
    assert [row["ap"] for row in by_class] == pytest.approx(expected, abs=1e-4)

    def mean_f1(threshold):
        counts = np.zeros((len(CLASSES), 2))
        for one in filter(None, peer.evalImgs):
            if one["aRng"] == peer.params.areaRng[0]:
                counted = (np.array(one["dtScores"]) >= threshold) & ~one["dtIgnore"][0]
                hits = np.count_nonzero(one["dtMatches"][0][counted])
                counts[one["category_id"] // 10] += hits, counted.sum() + sum(one["gtIgnore"] == 0)
        return np.mean(2 * counts[:, 0] / counts[:, 1])

    threshold = json.loads(metadata_of()["gradine.task"])["threshold"]
    assert mean_f1(threshold) > 0.95 * max(map(mean_f1, np.arange(1, 100) / 100))


def test_the_example_reads_a_detector_and_a_segmenter():
    write_splits()
    train("boxes", "--epochs 8 --size 48x64", "small-cnn")
    assert_runtime_finds_the_same()
    last = train("masks", "--epochs 4 --size 48x64", "small-cnn")
    (ours,) = run("predict --model tuned.onnx masks/val/images/00.png")
    (theirs,) = in_runtime("masks/val/images/00.png")
    assert theirs == pytest.approx(dict(zip(ours["classes"], ours["shares"], strict=True)))

    run("predict --model tuned.onnx --out found masks/val/images")
    got, wanted = (
        np.stack([Image.open(file) for file in sorted(Path(folder).iterdir())])
        for folder in ("found", "masks/val/masks")
    )
    overlaps = [
        np.sum((got == i) & (wanted == i)) / np.sum((got == i) | (wanted == i)) for i in range(4)
    ]
    assert last["miou"] == pytest.approx(np.mean(overlaps), abs=1e-3)


def timm_model(name, **options):
    import timm

    return timm.create_model(name, **options)


class ChannelsLast(nn.Sequential):
    def forward(self, x):
        return super().forward(x.permute(0, 3, 1, 2))


BACKBONES = {
    # The sizes of the maps that a segmenter's head stands on, at 64 x 64.
    "resnet": (lambda: timm_model("test_resnet"), [16, 8, 4, 2]),
    "efficientnet": (lambda: timm_model("test_efficientnet"), [16, 8, 4, 2]),
    "convnext": (lambda: timm_model("test_convnext"), [16, 8, 4, 2]),
    "vit": (lambda: timm_model("test_vit", img_size=64, depth=1), [4]),
    "vgg": (lambda: nn.Sequential(*plain(nn.Flatten(), nn.Linear(512, 9))), [16, 8]),
}


@pytest.mark.parametrize("kind", BACKBONES)
def test_any_backbone_gets_a_head(kind):
    build, sides = BACKBONES[kind]
    write_splits(size=(64, 64))
    torch.manual_seed(0)
    export(build(), 64, dynamo=False, opset_version=11 if kind == "vgg" else 17)
    assert train("masks", "--epochs 3")["miou"] > 0.3
    assert_runtime_gives_the_same_mask()
    rows = run("inspect tuned.onnx")[:-1]
    laterals = [row["shape"][2] for row in rows if row["layer"].endswith("lateral.conv")]
    assert sorted(laterals, reverse=True) == sides
    assert train("boxes", "--steps 2 --freeze backbone")["loss"] > 0


def test_a_backbone_with_its_channels_last():
    write_splits()
    model = ChannelsLast(*plain())
    torch.onnx.export(model, (torch.zeros(1, 48, 64, 3),), "model.onnx", dynamo=False)
    train("masks", "--epochs 1")
    assert_runtime_gives_the_same_mask(lambda x: x.transpose(0, 2, 3, 1))


@pytest.mark.parametrize(
    "end",
    [
        lambda: [nn.Conv2d(8, 21, 1), nn.Upsample(scale_factor=2, mode="bilinear")],
        lambda: [nn.ConvTranspose2d(8, 1, 2, 2), nn.Sigmoid()],
        lambda: [nn.Conv2d(8, 5, 1), nn.Softmax(1)],
    ],
)
def test_a_segmenter_keeps_its_body(end):
    write_splits(size=(64, 64))
    torch.manual_seed(0)
    export(nn.Sequential(*plain()[:2], *end()), 64, dynamo=False)
    run("predict --model model.onnx --out before masks/val/images/00.png")
    assert Image.open("before/00.png").size == (64, 64)
    assert train("masks", "--epochs 8 --lr 0.05 --backbone-rate 1")["miou"] > 0.6
    assert sum(row["parameters"] > 0 for row in run("inspect tuned.onnx")[:-1]) == 2


@pytest.mark.parametrize("bias, scores", [(0.0, "softmax"), (-4.0, "sigmoid")])
def test_a_detector_with_queries_keeps_its_body(bias, scores):
    write_splits(size=(64, 64), objects=1)
    torch.manual_seed(0)
    inputs = torch.zeros(1, 3, 64, 64), torch.ones(1, 64, 64, dtype=torch.int64)
    names = {"input_names": ["x", "pixel_mask"], "output_names": ["last", "pred_boxes", "logits"]}
    torch.onnx.export(Queries(bias), inputs, "model.onnx", dynamo=False, **names)
    last = train("boxes", "--epochs 60 --lr 0.004 --backbone-rate 1 --crop 1 --zoom-out 1")
    assert last["map50"] > 0.5
    assert json.loads(metadata_of()["gradine.task"])["scores"] == scores
    outputs = onnx.load("tuned.onnx").graph.output
    columns = [output.type.tensor_type.shape.dim[2].dim_value for output in outputs]
    assert columns == [4 if scores == "softmax" else 3, 4]
    assert run("eval --model tuned.onnx --data boxes")[-1]["map"] == pytest.approx(last["map"])
    rows = run("predict --model tuned.onnx boxes/val")
    assert_runtime_finds_the_same(next(row["file"] for row in rows if row["boxes"]))

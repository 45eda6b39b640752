"""Each task's loss and scores, worked out again from the outputs that ONNX Runtime gives."""

import itertools
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from networks import Queries
from PIL import Image
from program import UNIT, export, metadata_of, pixels, run, write_pictures
from scenes import write_scenes, write_splits
from scipy.optimize import linear_sum_assignment
from torch import nn
from torch.nn import functional
from torchvision import ops

SIDE = 64
# A step so short that it leaves the network as it is, on pictures as they are.
IDLE_STEP = f"--steps 1 --lr 1e-12 --crop 1 --flip 0 --colour 0 --out tuned.onnx {UNIT}"


def outputs_for(files):
    session = onnxruntime.InferenceSession("tuned.onnx")
    x = np.concatenate([pixels(file) for file in files])
    inputs = x, np.ones(x[:, 0].shape, np.int64)
    batch = {port.name: value for port, value in zip(session.get_inputs(), inputs, strict=False)}

    return [torch.from_numpy(output).double() for output in session.run(None, batch)]


def evaluated(data):
    *by_class, total = run(f"eval --model tuned.onnx --data {data} --batch 99")
    return by_class, total


def corners(boxes):
    return ops.box_convert(boxes, "cxcywh", "xyxy")


def crowded_scenes(objects):
    """Each validation picture's objects, from 0 to 1. Its last one is a crowd."""
    write_scenes("train", 16, (SIDE, SIDE), objects=objects)
    file = write_scenes("val", 8, (SIDE, SIDE), seed=1, objects=objects)
    content = json.loads(file.read_text())
    for annotation in content["annotations"][objects - 1 :: objects]:
        annotation["iscrowd"] = 1
    file.write_text(json.dumps(content))
    boxes = torch.tensor([one["bbox"] for one in content["annotations"]]).double() / SIDE
    labels = torch.tensor([one["category_id"] // 10 for one in content["annotations"]])
    boxes = ops.box_convert(boxes, "xywh", "xyxy").view(8, objects, 4)
    return boxes[:, :-1], labels.view(8, objects)[:, :-1], boxes[:, -1]


def outside(crowds, boxes):
    """1 for each answer whose centre is not in its picture's crowd."""
    centres = boxes[..., :2]
    inside = (centres > crowds[:, None, :2]) & (centres < crowds[:, None, 2:])
    assert inside.all(-1).any()
    return 1 - inside.all(-1).double()


@pytest.mark.parametrize("bias", [0.0, -4.0], ids=["softmax", "sigmoid"])
def test_the_loss_of_queries_is_that_of_detr(bias):
    truths, labels, crowds = crowded_scenes(objects=14)
    torch.manual_seed(0)
    inputs = torch.zeros(1, 3, SIDE, SIDE), torch.ones(1, SIDE, SIDE, dtype=torch.int64)
    names = {"input_names": ["x", "pixel_mask"], "output_names": ["last", "pred_boxes", "logits"]}
    # Queries of many sizes around the middle, so that the objects compete for them.
    network = Queries(bias)
    network.anchors.copy_(torch.randn(16, 4) * torch.tensor([0.4, 0.4, 1, 1]))
    torch.onnx.export(network, inputs, "model.onnx", dynamo=False, **names)
    run(f"train --model model.onnx --data boxes {IDLE_STEP}")

    logits, boxes = outputs_for(sorted(Path("boxes/val").glob("*.png")))
    has_no_object = logits.shape[2] == 4
    odds = logits.softmax(2) if has_no_object else 2 * logits.sigmoid()
    classes = torch.full(boxes.shape[:2], 3)
    weights = outside(crowds, boxes) * (0.1 if has_no_object else 1)
    of_boxes = 0
    for n, truth in enumerate(truths):
        distance = torch.cdist(ops.box_convert(truth, "xyxy", "cxcywh"), boxes[n], p=1)
        costs = 5 * distance + 2 * (1 - ops.generalized_box_iou(truth, corners(boxes[n])))
        _, queries = linear_sum_assignment(costs - odds[n][:, labels[n]].T)
        classes[n, queries], weights[n, queries] = labels[n], 1
        of_boxes += costs[range(len(truth)), queries].sum() / labels.numel()
    if has_no_object:
        each = functional.cross_entropy(logits.mT, classes, reduction="none")
        of_classes = (each * weights).sum() / weights.sum()
    else:
        each = ops.sigmoid_focal_loss(logits, functional.one_hot(classes)[..., :3].double())
        of_classes = 2 * (each.sum(2) * weights).sum() / labels.numel()
    assert evaluated("boxes")[1]["loss"] == pytest.approx(float(of_boxes + of_classes), rel=1e-4)


def test_the_loss_of_a_grid_teaches_the_nine_fittest_cells():
    truths, labels, crowds = crowded_scenes(objects=3)
    run(f"train --model small-cnn --data boxes --size {SIDE} --epochs 3 --out tuned.onnx {UNIT}")
    logits, boxes = outputs_for(sorted(Path("boxes/val").glob("*.png")))
    rows, _ = json.loads(metadata_of()["gradine.task"])["grid"]
    cells = torch.cartesian_prod(*[(torch.arange(rows) + 0.5) / rows] * 2).flip(1)

    scores, taught = torch.zeros_like(logits), corners(boxes).clone()
    weights, best = outside(crowds, boxes), torch.zeros(boxes.shape[:2]).double()
    for n, i in itertools.product(*map(range, labels.shape)):
        truth, label = truths[n, i], labels[n, i]
        offsets = (cells - (truth[:2] + truth[2:]) / 2) / (truth[2:] - truth[:2])
        overlaps = ops.box_iou(truth[None], corners(boxes[n]))[0]
        fitness = logits[n, :, label].sigmoid().sqrt() * overlaps**6
        fitness *= (-8 * offsets.square().sum(1)).exp() * (offsets.abs() <= 0.5).all(1)
        for cell in fitness.topk(9).indices:
            if fitness[cell] > 0 and overlaps[cell] > best[n, cell]:
                best[n, cell], taught[n, cell], weights[n, cell] = overlaps[cell], truth, 1
                scores[n, cell] = overlaps[cell].clamp(min=0.2) * torch.eye(3)[label]
    entropy = functional.binary_cross_entropy_with_logits(logits, scores, reduction="none")
    of_scores = ((entropy * (logits.sigmoid() - scores) ** 2).sum(2) * weights).sum()
    of_boxes = (ops.generalized_box_iou_loss(corners(boxes), taught) * scores.sum(2)).sum()
    expected = (of_scores + 2 * of_boxes) / scores.sum()
    assert evaluated("boxes")[1]["loss"] == pytest.approx(float(expected), rel=1e-4)


def export_segmenter():
    torch.manual_seed(0)
    export(nn.Sequential(nn.Conv2d(3, 8, 1), nn.ReLU(), nn.Conv2d(8, 4, 1)), SIDE, dynamo=False)


def test_unlabelled_pixels_count_neither_in_the_loss_nor_in_the_scores():
    write_splits(size=(SIDE, SIDE))
    files = sorted(Path("masks/val/masks").iterdir())
    masks = np.stack([Image.open(file) for file in files])
    masks[:, :20] = 255
    for file, mask in zip(files, masks, strict=True):
        Image.fromarray(mask).save(file)
    export_segmenter()
    run(f"train --model model.onnx --data masks --epochs 3 --lr 0.05 --out tuned.onnx {UNIT}")

    (logits,) = outputs_for(sorted(Path("masks/val/images").iterdir()))
    wanted = torch.from_numpy(masks).long()
    each = functional.cross_entropy(logits, wanted, ignore_index=255, reduction="none")
    got, wanted = logits.argmax(1)[:, 20:], wanted[:, 20:]
    overlaps = [
        ((got == i) & (wanted == i)).sum() / ((got == i) | (wanted == i)).sum() for i in range(4)
    ]
    by_class, total = evaluated("masks")
    assert total["loss"] == pytest.approx(float(each.mean()), rel=1e-4)
    assert total["pixel_accuracy"] == pytest.approx(
        float((got == wanted).double().mean()), abs=1e-4
    )
    assert [row["iou"] for row in by_class] == pytest.approx(np.array(overlaps), abs=1e-4)
    assert 0 < total["miou"] < 1
    assert [row["pixels"] for row in by_class] == wanted.flatten().bincount().tolist()


def test_the_margin_of_a_zoomed_out_picture_teaches_nothing():
    write_splits(size=(SIDE, SIDE))
    export_segmenter()

    def loss(zoom):
        words = f"train --model model.onnx --data masks --balance 0 --zoom-out {zoom} {IDLE_STEP}"
        return run(words)[-1]["training_loss"]

    # Every labelled pixel costs about ln 4, and from a quarter to all of them are labelled.
    assert 0.25 * loss(1) < loss(4) < 0.7 * loss(1)


def export_classifier():
    torch.manual_seed(0)
    layers = nn.Conv2d(3, 8, 3), nn.ReLU(), nn.Flatten(), nn.Linear(288, 3)
    export(nn.Sequential(*layers), dynamo=False)


def write_uneven_classes():
    for split, counts in [("train", (24, 6, 2)), ("val", (9, 14, 7))]:
        for label, count in enumerate(counts):
            write_pictures({f"c{label}": label}, f"data/{split}", count, seed=count)


def labelled(split):
    files = sorted(Path("data", split).glob("*/*.png"))
    return files, torch.tensor([int(file.parent.name[1]) for file in files])


def test_a_rare_class_weighs_more_in_the_loss():
    write_uneven_classes()
    export_classifier()
    last = run(f"train --model model.onnx --data data --batch 32 {IDLE_STEP}")[-1]
    files, labels = labelled("train")
    weights = labels.bincount().double() ** -0.5
    expected = functional.cross_entropy(outputs_for(files)[0], labels, weights)
    assert last["training_loss"] == pytest.approx(float(expected), rel=1e-4)


def test_precision_and_recall_of_one_label():
    write_uneven_classes()
    export_classifier()
    run(f"train --model model.onnx --data data --steps 2 --lr 0.01 --out tuned.onnx {UNIT}")
    files, labels = labelled("val")
    chosen = outputs_for(files)[0].argmax(1)
    right = labels[chosen == labels].bincount(minlength=3).double()
    by_class, total = evaluated("data")
    assert 0 < total["accuracy"] < 1
    assert [row["recall"] for row in by_class] == pytest.approx(right / labels.bincount())
    precision = (right / chosen.bincount(minlength=3)).nan_to_num()
    assert [row["precision"] for row in by_class] == pytest.approx(precision)


def test_the_scores_of_several_labels():
    write_uneven_classes()
    files = labelled("train")[0] + labelled("val")[0]
    marks = np.random.default_rng(0).random((len(files), 3)) < [0.3, 0.5, 0.7]
    rows = (
        f"{file},{a:d},{b:d},{c:d}\n" for file, (a, b, c) in zip(files, marks.tolist(), strict=True)
    )
    Path("labels.csv").write_text("file,a,b,c\n" + "".join(rows))
    export_classifier()
    run(f"train --model model.onnx --data labels.csv --epochs 5 --lr 0.01 --out tuned.onnx {UNIT}")

    odds, marks = outputs_for(files[-30:])[0].numpy(), marks[-30:]
    chosen = odds >= 0.5
    hits = (chosen & marks).sum(0)
    by_class, total = evaluated("labels.csv")
    assert [row["recall"] for row in by_class] == pytest.approx(hits / marks.sum(0))
    assert [row["f1"] for row in by_class] == pytest.approx(
        2 * hits / (chosen.sum(0) + marks.sum(0))
    )
    assert total["accuracy"] == pytest.approx((chosen == marks).all(1).mean())
    entropy = -np.log(np.where(marks, odds, 1 - odds))
    assert total["loss"] == pytest.approx(entropy.sum(1).mean(), rel=1e-4)

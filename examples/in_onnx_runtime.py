"""Runs a detector or a segmenter from `gradine train` in ONNX Runtime, without Gradine.

usage: in_onnx_runtime.py MODEL PICTURE
"""

import json
import sys
from collections.abc import Iterator

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from PIL import Image, ImageOps

session = onnxruntime.InferenceSession(sys.argv[1])
metadata = session.get_modelmeta().custom_metadata_map
classes, task, steps = (
    json.loads(metadata[f"gradine.{key}"]) for key in ("classes", "task", "preprocessing")
)
picture = ImageOps.exif_transpose(Image.open(sys.argv[2])).convert("RGB")
resized = picture.resize(steps["shape"][:0:-1], Image.Resampling.BILINEAR)
x = ((np.asarray(resized) / 255 - steps["mean"]) / steps["std"]).transpose(2, 0, 1)
first, *masks = session.get_inputs()  # DETR also asks which pixels count.
ones = {}
for mask in masks:
    sides = [n if isinstance(n, int) else x.shape[i] for i, n in enumerate(mask.shape[1:], 1)]
    ones[mask.name] = np.ones((1, *sides), np.int64)
outputs = session.run(None, {first.name: x[None].astype(np.float32)} | ones)


def objects(logits: NDArray, boxes: NDArray) -> Iterator[tuple[str, float, NDArray]]:
    odds = np.exp(logits.astype(float))
    is_softmax = task["scores"] == "softmax"
    scores = odds[:, :-1] / odds.sum(1, keepdims=True) if is_softmax else odds / (1 + odds)
    low = (boxes[:, :2] - boxes[:, 2:] / 2).clip(0, 1) * picture.size
    high = (boxes[:, :2] + boxes[:, 2:] / 2).clip(0, 1) * picture.size
    areas = (high - low).prod(1)
    for name, own in zip(classes, scores.T, strict=True):
        while own[i := own.argmax()] >= task["threshold"]:
            yield name, float(own[i]), np.r_[low[i], high[i]]
            shared = (np.minimum(high, high[i]) - np.maximum(low, low[i])).clip(0).prod(1)
            own[shared > task.get("nms", 1) * (areas + areas[i] - shared)] = own[i] = -1


if task["task"] == "detect":
    for name, score, box in objects(outputs[0][0], outputs[1][0]):
        print(json.dumps({"class": name, "score": score, "box": box.tolist()}))
else:
    mask = outputs[0][0].argmax(0)
    print(json.dumps({classes[label]: (mask == label).mean() for label in np.unique(mask)}))

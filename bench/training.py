"""Whole training steps beside PyTorch: detectors after `accelerate`, and `gradine train`."""

import copy
import gzip
import json
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import torch
from race import Race, Step, compare, take_turns
from torch import Tensor, nn
from torchvision.models import detection, resnet
from torchvision.ops import box_convert
from transformers import RTDetrConfig, RTDetrForObjectDetection

from gradine.torch import accelerate

IMAGES, HEIGHT, WIDTH = 2, 480, 640
BOXES = torch.tensor([[40.0, 60, 400, 420], [300, 100, 460, 240], [500, 300, 580, 440]])
LABELS = torch.tensor([1, 2, 3])

Loss = Callable[[nn.Module, Tensor], Tensor]

FASHION_MNIST = Path("/usr/share/datasets/fashion-mnist")
BATCH = 128
STEPS = 50


def faster_rcnn() -> nn.Module:
    """As for fine-tuning, with frozen norms and first layers, but with random weights."""
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet50", weights=None)
    # Or else the activations double in each block, and all proposals leave the image.
    for block in backbone.modules():
        if isinstance(block, resnet.Bottleneck):
            block.bn3.weight.fill_(0.2)
    return detection.FasterRCNN(backbone, num_classes=91, min_size=HEIGHT, max_size=WIDTH)


def faster_rcnn_loss(model: nn.Module, images: Tensor) -> Tensor:
    targets = [{"boxes": BOXES, "labels": LABELS} for _ in images]
    return torch.stack(list(model(list(images), targets).values())).sum()


def rt_detr() -> nn.Module:
    return RTDetrForObjectDetection(RTDetrConfig(num_labels=80)).train()


def rt_detr_loss(model: nn.Module, images: Tensor) -> Tensor:
    boxes = box_convert(BOXES, "xyxy", "cxcywh") / torch.tensor([WIDTH, HEIGHT] * 2)
    return model(images, labels=[{"boxes": boxes, "class_labels": LABELS} for _ in images]).loss


def detection_step(model: nn.Module, loss_of: Loss, images: Tensor) -> Step:
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(parameters, 1e-7, momentum=0.9, fused=True)

    def step() -> list[Tensor]:
        torch.manual_seed(0)
        optimizer.zero_grad()
        loss = loss_of(model, images)
        loss.backward()
        optimizer.step()
        return [loss]

    return step


def detector() -> Iterator[Race]:
    """PyTorch gets the faster of its two formats."""
    for name, make, loss_of in (
        ("Faster R-CNN, ResNet-50 with FPN", faster_rcnn, faster_rcnn_loss),
        ("RT-DETR, ResNet-50", rt_detr, rt_detr_loss),
    ):
        plain = make()
        accelerated = copy.deepcopy(plain)
        accelerate(accelerated)
        channels_last = copy.deepcopy(plain).to(memory_format=torch.channels_last)
        images = torch.rand(IMAGES, 3, HEIGHT, WIDTH)
        steps = [detection_step(m, loss_of, images) for m in (accelerated, plain, channels_last)]
        # Rounding may change which of two proposals with nearly one score is taken.
        error = compare(name, steps[0], steps[1], 1e-2)
        steps[2]()
        ours, *theirs = take_turns(steps, 0)
        label = f"{name}, {IMAGES} images of {HEIGHT} x {WIDTH}"
        yield Race("`accelerate`", label, "step", ours, min(theirs), difference=error)


def read_idx(name: str, header_bytes: int) -> Tensor:
    data = bytearray(gzip.decompress((FASHION_MNIST / name).read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)


def block(inputs: int, outputs: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def pytorch_seconds(images: Tensor, labels: Tensor) -> float:
    """Of a step: channels-last with a fused optimiser, after a few steps of warm-up."""
    layers = [*block(1, 32), nn.MaxPool2d(2), *block(32, 64), *block(64, 64), nn.AvgPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)

    def train(steps: int) -> float:
        batches = torch.randperm(len(images))[: steps * BATCH].split(BATCH)
        start = time.perf_counter()
        for batch in batches:
            x = images[batch].contiguous(memory_format=torch.channels_last)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), labels[batch]).backward()
            optimizer.step()
        return (time.perf_counter() - start) / steps

    train(5)
    return train(STEPS)


def gradine_seconds(build: Path) -> float:
    options = [f"--steps={STEPS}", f"--batch={BATCH}", f"--threads={torch.get_num_threads()}"]
    command = [str(build / "bin/gradine"), "train", "--json", *options]
    lines = subprocess.run(command, check=True, capture_output=True).stdout.splitlines()
    return float(json.loads(lines[-1])["seconds_per_step"])


def small_cnn(build: Path) -> Iterator[Race]:
    """The two draw their own weights and batches, so there is no result to compare."""
    pixels = read_idx("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28).float()
    images = (pixels - pixels.mean()) / pixels.std()
    labels = read_idx("train-labels-idx1-ubyte.gz", 8).long()
    turns = [(gradine_seconds(build), pytorch_seconds(images, labels)) for _ in range(3)]
    ours, theirs = (statistics.median(column) for column in zip(*turns, strict=True))
    yield Race("`gradine train`", f"`small-cnn` at batch {BATCH}", "step", ours, theirs)

"""A training step of whole classifiers: `gradine train` on their ONNX files, beside PyTorch.

Our side runs in a process of its own, whose peak memory is measured from outside. Run as a
program, this file takes PyTorch's steps for the same measurement.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import timm
import torch
from race import Race

# The side of each one's pictures.
NETWORKS = {
    "resnet50": 224,
    "convnext_tiny": 224,
    "efficientnet_b0": 224,
    "mobilevit_s": 256,
    "deit_small_patch16_224": 224,
    "swin_tiny_patch4_window7_224": 224,
}
PRECISIONS = ["normal", "fast", "bf16"]
BATCH, CLASSES = 8, 1000
RATE = 1e-4
ROUNDS, TIMED_STEPS = 3, 2

# A child's peak starts at its parent's size, so a small process stands between.
METER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def network(name: str) -> torch.nn.Module:
    """ONNX has no stochastic depth, so neither side has. A new ResNet would begin with scales of
    zero, and so with gradients of zero in most layers."""
    torch.manual_seed(0)
    options: dict[str, Any] = {"zero_init_last": False} if name.startswith("resnet") else {}
    return timm.create_model(name, drop_path_rate=0.0, **options)


def export(name: str, file: Path) -> None:
    """With batch norm kept, so that it trains."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(2, 3, NETWORKS[name], NETWORKS[name]),)
        mode = torch.onnx.TrainingMode.TRAINING
        torch.onnx.export(
            network(name), example, file, dynamo=False, training=mode, do_constant_folding=False
        )


def measure(command: list[str]) -> tuple[list[bytes], int]:
    """The lines that a process prints, and its peak bytes with the default heap."""
    environment = {key: value for key, value in os.environ.items() if "MALLOC_" not in key}
    meter = [sys.executable, "-S", "-c", METER, *command]
    done = subprocess.run(meter, env=environment, check=True, capture_output=True)
    *lines, peak = done.stdout.splitlines()
    return lines, int(peak)


def our_step(build: Path, file: Path, precision: str) -> tuple[float, int]:
    """Its seconds, and the peak bytes."""
    train = [str(build / "bin/gradine"), "train", "--json", "--model", str(file)]
    train += ["--data", "synthetic", "--optimizer", "sgd", "--lr", str(RATE)]
    train += ["--batch", str(BATCH), "--steps", str(1 + TIMED_STEPS), "--precision", precision]
    lines, peak = measure([*train, "--threads", str(torch.get_num_threads())])
    return json.loads(lines[-1])["seconds_per_step"], peak


def pytorch_step(name: str) -> Callable[[], float]:
    """Channels-last with a fused optimiser, after one step of warm-up. It returns its seconds."""
    model = network(name).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9, fused=True)
    images = torch.randn(BATCH, 3, NETWORKS[name], NETWORKS[name])
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (BATCH,))

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        return time.perf_counter() - start

    step()
    return step


def races(build: Path) -> Iterator[Race]:
    """A warm heap makes PyTorch faster and larger, so it has this process's for its time alone."""
    for name in NETWORKS:
        file = build / "bench" / f"timm-{name}.onnx"
        if not file.exists():
            export(name, file)
        step = pytorch_step(name)
        ours: dict[str, list[tuple[float, int]]] = {precision: [] for precision in PRECISIONS}
        theirs = []
        for _ in range(ROUNDS):
            theirs.append(statistics.mean(step() for _ in range(TIMED_STEPS)))
            for precision, rounds in ours.items():
                rounds.append(our_step(build, file, precision))
        _, their_bytes = measure([sys.executable, __file__, name, str(torch.get_num_threads())])
        for precision, rounds in ours.items():
            seconds, own_bytes = map(statistics.median, zip(*rounds, strict=True))
            peer = statistics.median(theirs)
            yield Race(precision, name, "step", seconds, peer, memory=(own_bytes, their_bytes))


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    pytorch_step(sys.argv[1])()

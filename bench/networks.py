"""A training step of whole classifiers: `gradine train` on their ONNX files, beside PyTorch.

Each side runs in a process of its own, whose peak memory is measured from outside. Run as a
program, this file is PyTorch's side.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import torch
import torchvision
from race import Race

NETWORKS = ["resnet18", "resnet50", "mobilenet_v2", "convnext_tiny"]
BATCH, SIDE, CLASSES = 16, 224, 1000
RATE = 1e-4
ROUNDS, TIMED_STEPS = 3, 2

# A child's peak starts at its parent's size, so a small process stands between.
METER = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024)"
)


def network(name: str) -> torch.nn.Module:
    """ONNX has no stochastic depth, so neither side has."""
    options = {"stochastic_depth_prob": 0.0} if name.startswith("convnext") else {}
    return torchvision.models.get_model(name, **options)


def export(name: str, file: Path) -> None:
    """With batch norm kept, so that it trains."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        example = (torch.zeros(2, 3, SIDE, SIDE),)
        mode = torch.onnx.TrainingMode.TRAINING
        torch.onnx.export(
            network(name), example, file, dynamo=False, training=mode, do_constant_folding=False
        )


def measure(command: list[str], warm_heap: bool) -> tuple[float, int]:
    """The seconds of a step, and the process's peak bytes."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if warm_heap or not name.startswith("MALLOC_")
    }
    meter = [sys.executable, "-S", "-c", METER, *command]
    lines = subprocess.run(meter, env=environment, check=True, capture_output=True).stdout
    *_, report, peak = lines.splitlines()
    return json.loads(report)["seconds_per_step"], int(peak)


def races(build: Path) -> Iterator[Race]:
    """A warm heap makes PyTorch faster and larger, so it gets one for its time alone."""
    threads = str(torch.get_num_threads())
    for name in NETWORKS:
        file = build / "bench" / f"{name}.onnx"
        if not file.exists():
            export(name, file)
        train = [str(build / "bin/gradine"), "train", "--json", "--model", str(file)]
        train += ["--data", "synthetic", "--optimizer", "sgd", "--lr", str(RATE)]
        train += ["--batch", str(BATCH), "--steps", str(1 + TIMED_STEPS), "--threads", threads]
        pytorch = [sys.executable, __file__, name, threads]
        warm_pytorch = [*pytorch, str(TIMED_STEPS)]
        rounds = [
            (*measure(train, warm_heap=False), measure(warm_pytorch, warm_heap=True)[0])
            for _ in range(ROUNDS)
        ]
        ours, our_bytes, theirs = map(statistics.median, zip(*rounds, strict=True))
        _, their_bytes = measure([*pytorch, "1"], warm_heap=False)
        yield Race("`gradine train`", name, "step", ours, theirs, memory=(our_bytes, their_bytes))


def pytorch_seconds(name: str, steps: int) -> float:
    """Channels-last with a fused optimiser, after one step of warm-up."""
    model = network(name).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9, fused=True)
    images = torch.randn(BATCH, 3, SIDE, SIDE).contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (BATCH,))
    times = []
    for _ in range(1 + steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(images), labels).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.mean(times[1:])


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[2]))
    print(json.dumps({"seconds_per_step": pytorch_seconds(sys.argv[1], int(sys.argv[3]))}))

"""A training step of whole classifiers, by each way into Gradine, beside eager PyTorch.

`gradine train` runs in a process of its own, whose peak memory is measured from outside. Run as a
program, this file takes a step in PyTorch for the same measurement.
"""

import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import timm
import torch
import torch._inductor.config
from race import Race

import gradine.torch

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


def accelerated(model: torch.nn.Module) -> Any:
    gradine.torch.accelerate(model)
    return model


def inductor(model: torch.nn.Module) -> Any:
    """Its kernels do not link conda-forge's Sleef, so it would give up vector units in silence."""
    ctypes.CDLL(str(Path(sys.prefix, "lib/libsleef.so.3")), ctypes.RTLD_GLOBAL)
    torch._inductor.config.cpp.vec_isa_ok = True
    return torch.compile(model)


EAGER = "eager"
# What is done to a PyTorch model.
WAYS: dict[str, Callable[[torch.nn.Module], Any]] = {
    EAGER: lambda model: model,
    "`accelerate`": accelerated,
    "back end": partial(torch.compile, backend="gradine"),
    "back end at `fast`": partial(torch.compile, backend="gradine", options={"precision": "fast"}),
    "Inductor": inductor,
}
WEIGHED = [EAGER, "back end"]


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


def pytorch_step(name: str, way: str) -> Callable[[], float]:
    """Channels-last with a fused optimiser. It returns its seconds."""
    model = network(name).to(memory_format=torch.channels_last)
    optimizer = torch.optim.SGD(model.parameters(), RATE, momentum=0.9, fused=True)
    images = torch.randn(BATCH, 3, NETWORKS[name], NETWORKS[name])
    images = images.contiguous(memory_format=torch.channels_last)
    labels = torch.randint(CLASSES, (BATCH,))
    forward = WAYS[way](model)

    def step() -> float:
        start = time.perf_counter()
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(forward(images), labels).backward()
        optimizer.step()
        return time.perf_counter() - start

    return step


def races(build: Path) -> Iterator[Race]:
    """A warm heap makes PyTorch faster and larger, so it has this process's for its time alone."""
    for name in NETWORKS:
        file = build / "bench" / f"timm-{name}.onnx"
        if not file.exists():
            export(name, file)
        torch.compiler.reset()
        steps = {way: pytorch_step(name, way) for way in WAYS}
        first = {way: step() for way, step in steps.items()}
        times: dict[str, list[float]] = {way: [] for way in [*PRECISIONS, *WAYS]}
        peaks = {}
        for _ in range(ROUNDS):
            for way, step in steps.items():
                times[way].append(statistics.mean(step() for _ in range(TIMED_STEPS)))
            for precision in PRECISIONS:
                seconds, peaks[precision] = our_step(build, file, precision)
                times[precision].append(seconds)
        for way in WEIGHED:
            threads = str(torch.get_num_threads())
            _, peaks[way] = measure([sys.executable, __file__, name, way, threads])

        eager = statistics.median(times.pop(EAGER))
        for way, own in times.items():
            memory = (peaks[way], peaks[EAGER]) if way in peaks else None
            median = statistics.median(own)
            yield Race(way, name, "step", median, eager, memory=memory, first=first.get(way))


if __name__ == "__main__":
    torch.set_num_threads(int(sys.argv[3]))
    take_step = pytorch_step(sys.argv[1], sys.argv[2])
    take_step()
    take_step()

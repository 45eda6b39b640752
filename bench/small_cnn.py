"""Times an epoch of small-cnn on Fashion-MNIST in PyTorch and in Gradine, in turn.

Usage: python bench/small_cnn.py [ROUNDS]
"""

import gzip
import json
import statistics
import subprocess
import sys
import time
from pathlib import Path

import torch
from torch import nn

DATA = Path("/usr/share/datasets/fashion-mnist")
PROGRAM = Path(__file__).parent.parent / "build/release/bin/gradine"
BATCH = 128


def read_idx(name: str, header_bytes: int) -> torch.Tensor:
    data = bytearray(gzip.decompress((DATA / name).read_bytes()))
    return torch.frombuffer(data, dtype=torch.uint8, offset=header_bytes)


def block(inputs: int, outputs: int) -> list[nn.Module]:
    conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
    return [conv, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def pytorch_epoch(images: torch.Tensor, labels: torch.Tensor) -> float:
    """Channels-last with a fused optimiser, after a few steps of warm-up."""
    layers = [*block(1, 32), nn.MaxPool2d(2), *block(32, 64), *block(64, 64), nn.AvgPool2d(2)]
    model = nn.Sequential(*layers, nn.Flatten(), nn.Linear(64 * 7 * 7, 10))
    model = model.to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)

    def train(steps: int) -> float:
        start = time.perf_counter()
        for batch in torch.randperm(len(images))[: steps * BATCH].split(BATCH):
            x = images[batch].contiguous(memory_format=torch.channels_last)
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(x), labels[batch]).backward()
            optimizer.step()
        return time.perf_counter() - start

    train(5)
    return train(len(images) // BATCH)


def gradine_epoch() -> float:
    threads = torch.get_num_threads()
    command = [str(PROGRAM), "train", "--epochs=1", "--json", f"--threads={threads}"]
    report = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return report["steps"] * report["seconds_per_step"]


def main() -> None:
    pixels = read_idx("train-images-idx3-ubyte.gz", 16).view(-1, 1, 28, 28).float()
    images = (pixels - pixels.mean()) / pixels.std()
    labels = read_idx("train-labels-idx1-ubyte.gz", 8).long()
    rounds = int(sys.argv[1]) if len(sys.argv) > 1 else 3
    times = [(pytorch_epoch(images, labels), gradine_epoch()) for _ in range(rounds)]
    theirs, ours = (statistics.median(column) for column in zip(*times, strict=True))
    print(f"PyTorch {torch.__version__}: {theirs:.1f} s, Gradine: {ours:.1f} s")
    print(f"{theirs / ours:.2f} times as fast on {torch.get_num_threads()} threads")


if __name__ == "__main__":
    main()

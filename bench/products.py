"""Matrix products at the precision `fast`, beside ours at `normal`."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import torch
from convolution import pass_step
from race import Race, Step, compare, take_turns

import gradine
from gradine.torch import functional

TOLERANCE = 5e-4
BUDGET = 0.3

# Rows, inputs and outputs of a linear layer, at batch 8.
LAYERS = {
    "DeiT-S, up": (1576, 384, 1536),
    "DeiT-S, down": (1576, 1536, 384),
    "ViT-B, q, k and v": (1576, 768, 2304),
    "ResNet-50, third stage": (1568, 1024, 256),
    "ResNet-50, a shortcut": (6272, 256, 512),
    "Swin-T, last stage": (392, 768, 3072),
}


def fast_peak(build: Path) -> float:
    """Operations a second of the instruction that `fast` multiplies with."""
    command = [str(build / "bin/gradine"), "bench", "--json", "--precision", "fast"]
    done = subprocess.run([*command, "linear x=256x256 w=256x256"], check=True, capture_output=True)
    return float(json.loads(done.stdout.splitlines()[-1])["limit"])


def at_precision(precision: str, part: str, *tensors: torch.Tensor) -> Step:
    """A backward pass keeps the precision of its forward pass."""

    def linear(x: torch.Tensor, w: torch.Tensor) -> torch.Tensor:
        with gradine.scope(precision=precision):
            return functional.linear(x, w)

    return pass_step(linear, part, *tensors)


def races(build: Path) -> Iterator[Race]:
    for name, (rows, ins, outs) in LAYERS.items():
        peak = fast_peak(build)
        x, w, dy = torch.randn(rows, ins), torch.randn(outs, ins), torch.randn(rows, outs)
        for part in ("forward", "data", "weights"):
            fast, normal = (at_precision(p, part, x, w, dy) for p in ("fast", "normal"))
            error = compare(name, fast, normal, TOLERANCE)
            own, other = take_turns([fast, normal], BUDGET)
            label = f"{name}, {rows} x {ins} x {outs}"
            limit = 2 * rows * ins * outs / peak
            yield Race("linear", label, part, own, other, peak=limit, difference=error)

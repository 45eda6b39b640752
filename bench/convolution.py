"""Convolution: beside oneDNN through bench_conv, and beside PyTorch through gradine.torch."""

import json
import os
import subprocess
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from race import Race, Step, backward_step, compare, leaves, take_turns
from torch import Tensor

from gradine.torch import functional

BUDGET = 0.4
TINY = "1x16x8x8,o16,k3"
# Each has at least 50 MB of tensors.
BEYOND_CACHE = ["32x64x56x56,o64,k3", "stem", "expand", "mobile"]
COMPUTE_BOUND = ["3x3", "down", "five"]


def bench_conv(build: Path, *arguments: str, **environment: str) -> Any:
    command = [str(build / "bin/bench_conv"), "--json", *arguments]
    done = subprocess.run(command, stdout=subprocess.PIPE, env=os.environ | environment)
    if done.returncode != 0:
        raise SystemExit(f"{' '.join(command)} failed")
    return json.loads(done.stdout)


@cache
def setting(build: Path) -> Any:
    """oneDNN's version, our instruction set, the threads and the best of 20 FMA peaks."""
    return bench_conv(build, *[TINY] * 20, "--budget=0")


def races(build: Path, *arguments: str, **environment: str) -> Iterator[Race]:
    run = bench_conv(build, f"--budget={BUDGET}", *arguments, **environment)
    for row in run["races"]:
        ours, rival = row["ours"], row["rival"]
        yield Race(
            row["class"],
            row["name"],
            row["pass"],
            ours["seconds"],
            rival["seconds"],
            copy=row["copy_seconds"],
            peak=row["flops"] / run["peak_flops"],
            difference=row["difference"],
            scratch=rival["scratch_bytes"] / max(ours["scratch_bytes"], 1),
        )


def listed(build: Path) -> Iterator[Race]:
    return races(build, "listed")


def unlisted(build: Path) -> Iterator[Race]:
    return races(build, "unlisted")


def bf16(build: Path) -> Iterator[Race]:
    """Nothing where oneDNN has no bf16."""
    if all(row["rival"] for row in bench_conv(build, TINY, "--budget=0", "--dtype=bf16")["races"]):
        yield from races(build, "listed", "--dtype=bf16")


def capped(build: Path) -> Iterator[Race]:
    """Nothing where there is nothing to cap."""
    if setting(build)["isa"] == "avx512":
        yield from races(build, "3x3", "dense", GRADINE_MAX_ISA="avx2", ONEDNN_MAX_CPU_ISA="AVX2")


def threads(build: Path) -> Iterator[Race]:
    return races(build, *COMPUTE_BOUND, "--rival=one-thread", OMP_NUM_THREADS="2")


def batch(build: Path) -> Iterator[Race]:
    return races(build, *BEYOND_CACHE, "--rival=tenfold-batch")


def pass_step(conv: Any, part: str, x: Tensor, w: Tensor, dy: Tensor) -> Step:
    if part == "forward":
        return lambda: [conv(x, w)]
    [leaf] = leaves(x if part == "data" else w)
    return backward_step(conv(leaf, w) if part == "data" else conv(x, leaf), [leaf], dy)


def through_torch(build: Path) -> Iterator[Race]:
    """Our data is channels-last. PyTorch gets the faster of its two formats."""
    for layer in bench_conv(build, "--list"):
        options = {name: layer[name] for name in ("stride", "padding", "groups")}
        ours = partial(functional.conv2d, **options)
        peer = partial(torch.nn.functional.conv2d, **options)
        first = [torch.randn(layer[name]) for name in ("x", "w", "y")]
        last = [tensor.contiguous(memory_format=torch.channels_last) for tensor in first]
        for part in ("forward", "data", "weights"):
            own = pass_step(ours, part, last[0], first[1], last[2])
            formats = [pass_step(peer, part, *tensors) for tensors in (first, last)]
            error = max(compare(layer["name"], own, other, 1e-4) for other in formats)
            seconds, *theirs = take_turns([own, *formats], BUDGET)
            yield Race(layer["class"], layer["name"], part, seconds, min(theirs), difference=error)

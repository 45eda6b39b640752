"""Times warm calls on tiny tensors, through gradine.torch and through PyTorch or torchvision.

The kernels take next to no time, so the difference is the cost of our Python layer.
"""

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torchvision

import gradine.torch

ROUNDS = 15
CALLS = 40

# From the two modules that hold functions, and the tensors, to a result.
Call = Callable[..., torch.Tensor]

X = (2, 4, 4, 4)
W = (4, 4, 3, 3)
ROIS = torch.tensor([[0.0, 0, 0, 3, 3]])
RUNNING = torch.zeros(4), torch.ones(4)

CASES: dict[str, tuple[Call, list[tuple[int, ...]]]] = {
    "conv2d": (lambda f, _, *tensors: f.conv2d(*tensors), [X, W, (4,)]),
    "conv_transpose2d": (lambda f, _, *tensors: f.conv_transpose2d(*tensors), [X, W, (4,)]),
    "max_pool2d": (lambda f, _, x: f.max_pool2d(x, 2), [X]),
    "avg_pool2d": (lambda f, _, x: f.avg_pool2d(x, 2), [X]),
    "adaptive_avg_pool2d": (lambda f, _, x: f.adaptive_avg_pool2d(x, 2), [X]),
    "batch_norm, training": (
        lambda f, _, x, w, b: f.batch_norm(x, *RUNNING, w, b, True),
        [X, (4,), (4,)],
    ),
    "interpolate": (lambda f, _, x: f.interpolate(x, scale_factor=2), [X]),
    "permute_copy": (
        lambda f, _, x: getattr(f, "permute_copy", torch.permute_copy)(x, (0, 2, 3, 1)),
        [X],
    ),
    "roi_align": (lambda _, ops, x: ops.roi_align(x, ROIS, 2), [X]),
    "roi_pool": (lambda _, ops, x: ops.roi_pool(x, ROIS, 2), [X]),
    "deform_conv2d": (lambda _, ops, *tensors: ops.deform_conv2d(*tensors), [X, (2, 18, 2, 2), W]),
}
SIDES: list[tuple[Any, Any]] = [
    (gradine.torch.functional, gradine.torch.ops),
    (torch.nn.functional, torchvision.ops),
]


def with_backward(forward: Call, leaves: list[torch.Tensor]) -> Callable[[], object]:
    dy = torch.randn_like(forward())
    return lambda: torch.autograd.grad(forward(), leaves, dy)


def microseconds(calls: list[Callable[[], object]]) -> list[float]:
    """The median for each, timed in turn."""
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(ROUNDS):
        for call, own in zip(calls, times, strict=True):
            call()
            start = time.perf_counter()
            for _ in range(CALLS):
                call()
            own.append((time.perf_counter() - start) / CALLS * 1e6)
    return [statistics.median(own) for own in times]


def main() -> None:
    print("| Function | Forward | PyTorch's | More | With backward | PyTorch's | More |")
    print("|---|---|---|---|---|---|---|")
    for name, (call, shapes) in CASES.items():
        leaves = [torch.randn(shape, requires_grad=True) for shape in shapes]
        forwards: list[Call] = [partial(call, *side, *leaves) for side in SIDES]
        cells = []
        for calls in forwards, [with_backward(forward, leaves) for forward in forwards]:
            ours, theirs = microseconds(calls)
            cells += [f"{ours:.0f}", f"{theirs:.0f}", f"{ours - theirs:.0f}"]
        print(f"| `{name}` |", " | ".join(cells), "|")


if __name__ == "__main__":
    main()

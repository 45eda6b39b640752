"""Operators that memory bounds: gradine.torch beside PyTorch, and our planned run beside a copy.

The copy moves each of the plan's tensors once, although batch norm has to read x twice.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from race import Race, Step, backward_step, compare, copy_of, leaves, take_turns
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from gradine import _core
from gradine.torch import functional

BUDGET = 0.25
FORMATS = {"nchw": torch.contiguous_format, "nhwc": torch.channels_last}

# The input, kernel, stride and padding in ResNet, VGG twice, AlexNet and Inception.
POOLINGS = [
    ((16, 64, 112, 112), 3, 2, 1),
    ((16, 256, 56, 56), 2, 2, 0),
    ((64, 512, 14, 14), 2, 2, 0),
    ((64, 64, 55, 55), 3, 2, 0),
    ((32, 192, 28, 28), 3, 1, 1),
]
NORMS = [
    (16, 64, 112, 112),
    (32, 96, 55, 55),
    (16, 512, 28, 28),
    (32, 256, 14, 14),
    (64, 2048, 7, 7),
]
PERMUTATIONS = [
    ((4096, 2048), (1, 0)),
    ((3001, 2999), (1, 0)),
    ((64, 197, 768), (0, 2, 1)),
    ((256, 128, 300), (2, 1, 0)),
    ((16, 64, 112, 112), (0, 2, 3, 1)),
    ((16, 112, 112, 64), (0, 3, 1, 2)),
    ((16, 64, 112, 112), (0, 3, 2, 1)),
    ((16, 64, 112, 112), (3, 2, 1, 0)),
    ((64, 197, 12, 64), (0, 2, 1, 3)),
    ((64, 224, 224, 3), (0, 3, 1, 2)),
    ((64, 2048, 7, 7), (0, 2, 3, 1)),
    ((512, 512, 3, 3), (2, 3, 1, 0)),
    ((4, 32, 32, 48, 48), (0, 2, 3, 4, 1)),
    ((16, 16, 32, 32, 32), (4, 2, 0, 3, 1)),
    ((8, 64, 2, 2, 56, 56), (0, 1, 4, 2, 5, 3)),
    ((12, 14, 15, 13, 16, 17), (5, 3, 1, 4, 0, 2)),
]


Tensors = list[Tensor | None]


@dataclass
class Kernel:
    """A plan on its own tensors. With cold caches, a call through PyTorch's dispatcher and our
    Python layer takes some tenths of a millisecond more."""

    op: str
    inputs: Tensors
    outputs: Tensors
    options: dict[str, Any]

    def __post_init__(self) -> None:
        self.plan = _core.Plan(self.op, *self.capsules(), self.options)
        self.run()

    def capsules(self) -> tuple[list[Any], list[Any]]:
        inputs, outputs = (
            [t if t is None else to_dlpack(t) for t in side] for side in (self.inputs, self.outputs)
        )
        return inputs, outputs

    def run(self) -> None:
        self.plan.run(*self.capsules())

    def size(self) -> int:
        return sum(tensor.nbytes for tensor in self.inputs + self.outputs if tensor is not None)


def spell(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def race(group: str, name: str, part: str, ours: Step, peer: Step, kernel: Kernel) -> Race:
    # Wider than our bounds, for PyTorch's long sums in batch norm.
    error = compare(f"{group} {name}", ours, peer, 1e-4)
    # The other three share their inputs, so a copy comes before each: all then start as cold.
    copies = [copy_of(kernel.size()) for _ in range(3)]
    steps = [copies[0], ours, copies[1], peer, copies[2], kernel.run]
    take_turns(steps, 0)  # Until the heap has stopped growing.
    copy, own, _, theirs, _, planned = take_turns(steps, BUDGET)
    return Race(group, name, part, own, theirs, copy, planned=planned, difference=error)


def both_passes(
    group: str,
    name: str,
    op: Callable[..., Tensor],
    inputs: list[Tensor],
    dy: Tensor,
    kernels: list[Kernel],
) -> Iterator[Race]:
    """`op` takes the module of functions, and then the inputs."""
    inputs = leaves(*inputs)
    ours, peer = (partial(op, module, *inputs) for module in (functional, torch.nn.functional))
    yield race(group, name, "forward", lambda: [ours()], lambda: [peer()], kernels[0])
    steps = [backward_step(side(), inputs, dy) for side in (ours, peer)]
    yield race(group, name, "backward", steps[0], steps[1], kernels[1])


def pooling_races(layout: str, kind: str, x: Tensor, window: list[int]) -> Iterator[Race]:
    def pool(module: Any, x: Tensor) -> Any:
        return getattr(module, f"{kind}_pool2d")(x, *window)

    y, dx = pool(functional, x), torch.empty_like(x)
    dy = torch.randn_like(y)
    saved: Tensors = [torch.empty_like(y, dtype=torch.int32)] if kind == "max" else []
    options = dict(zip(("kernel", "stride", "padding"), window, strict=True))
    kernels = [
        Kernel(f"{kind}_pool", [x], [y, *saved], options),
        Kernel(f"{kind}_pool_backward{'_saved' * len(saved)}", [*saved, dy], [dx], options),
    ]
    name = f"{kind} k{window[0]} s{window[1]}, {spell(x.shape)}"
    return both_passes(layout, name, pool, [x], dy, kernels)


def pooling() -> Iterator[Race]:
    for shape, *window in POOLINGS:
        for layout, memory_format in FORMATS.items():
            x = torch.randn(shape).contiguous(memory_format=memory_format)
            for kind in "max", "avg":
                yield from pooling_races(layout, kind, x, window)


def normalize(module: Any, x: Tensor, scale: Tensor, bias: Tensor) -> Any:
    return module.batch_norm(x, None, None, scale, bias, training=True)


def batch_norm() -> Iterator[Race]:
    for shape in NORMS:
        for layout, memory_format in FORMATS.items():
            x, dy = (torch.randn(shape).contiguous(memory_format=memory_format) for _ in range(2))
            out, options = torch.empty_like(x), {"training": True}
            scale, bias, mean, inverse, dscale, dbias = torch.randn(6, shape[1])
            kernels = [
                Kernel("batch_norm", [x, scale, bias], [out, mean, inverse], options),
                Kernel(
                    "batch_norm_backward",
                    [x, dy, scale, mean, inverse],
                    [out, dscale, dbias],
                    options,
                ),
            ]
            yield from both_passes(layout, spell(shape), normalize, [x, scale, bias], dy, kernels)


def permutation(shape: tuple[int, ...], order: tuple[int, ...]) -> Race:
    x = torch.randn(shape)
    return race(
        f"rank {len(shape)}",
        f"{spell(shape)} by {','.join(map(str, order))}",
        "forward",
        lambda: [functional.permute_copy(x, order)],
        lambda: [x.permute(order).contiguous()],
        Kernel("permute", [x], [x.permute(order).contiguous()], {"order": order}),
    )


def permute() -> Iterator[Race]:
    return (permutation(shape, order) for shape, order in PERMUTATIONS)


def copy_bandwidth() -> float:
    """Bytes read plus bytes written a second, well beyond the caches."""
    size = 1 << 30
    return size / take_turns([copy_of(size)], BUDGET)[0]

"""Operators that memory bounds, through gradine.torch beside PyTorch and beside a copy.

The copy moves each tensor once, although batch norm cannot do without reading x twice.
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from race import Race, Step, backward_step, compare, copy_of, leaves, take_turns
from torch import Tensor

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


def spell(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def race(group: str, name: str, part: str, ours: Step, peer: Step, size: int) -> Race:
    # PyTorch adds up the gradients of batch norm's parameters with less care than we do.
    error = compare(f"{group} {name}", ours, peer, 1e-4)
    own, theirs, copy = take_turns([ours, peer, copy_of(size)], BUDGET)
    return Race(group, name, part, own, theirs, copy, difference=error)


def both_passes(
    group: str, name: str, op: Callable[..., Tensor], inputs: list[Tensor], tensors: tuple[Any, Any]
) -> Iterator[Race]:
    """`op` takes the module of functions. `tensors` says, for each pass, how many of the size of x
    and of the size of y must move."""
    inputs = leaves(*inputs)
    sides = [partial(op, module, *inputs) for module in (functional, torch.nn.functional)]
    results = [side() for side in sides]
    dy = torch.randn_like(results[1])
    forward, backward = (xs * inputs[0].nbytes + ys * dy.nbytes for xs, ys in tensors)
    yield race(group, name, "forward", lambda: [sides[0]()], lambda: [sides[1]()], forward)
    ours, peer = (backward_step(y, inputs, dy) for y in results)
    yield race(group, name, "backward", ours, peer, backward)


def pool(kind: str, window: list[int], module: Any, x: Tensor) -> Any:
    return getattr(module, f"{kind}_pool2d")(x, *window)


def pooling() -> Iterator[Race]:
    for shape, *window in POOLINGS:
        for layout, memory_format in FORMATS.items():
            x = torch.randn(shape).contiguous(memory_format=memory_format)
            # Maxima have positions too, which we keep in 32 bits.
            for kind, moved in ("max", (1, 2)), ("avg", (1, 1)):
                name = f"{kind} k{window[0]} s{window[1]}, {spell(shape)}"
                yield from both_passes(
                    layout, name, partial(pool, kind, window), [x], (moved, moved)
                )


def normalize(module: Any, x: Tensor, scale: Tensor, bias: Tensor) -> Any:
    return module.batch_norm(x, None, None, scale, bias, training=True)


def batch_norm() -> Iterator[Race]:
    for shape in NORMS:
        for layout, memory_format in FORMATS.items():
            x = torch.randn(shape).contiguous(memory_format=memory_format)
            inputs = [x, *torch.randn(2, shape[1])]
            yield from both_passes(layout, spell(shape), normalize, inputs, ((1, 1), (2, 1)))


def permutation(shape: tuple[int, ...], order: tuple[int, ...]) -> Race:
    x = torch.randn(shape)
    return race(
        f"rank {len(shape)}",
        f"{spell(shape)} by {','.join(map(str, order))}",
        "forward",
        lambda: [functional.permute_copy(x, order)],
        lambda: [x.permute(order).contiguous()],
        2 * x.nbytes,
    )


def permute() -> Iterator[Race]:
    return (permutation(shape, order) for shape, order in PERMUTATIONS)


def copy_bandwidth() -> float:
    """Bytes read plus bytes written a second, well beyond the caches."""
    size = 1 << 30
    return size / take_turns([copy_of(size)], BUDGET)[0]

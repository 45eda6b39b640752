"""What all comparisons share: agreement first, then turns, and one kind of record."""

import math
import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

# Computes an output, or gradients, or both.
Step = Callable[[], Sequence[Tensor]]


@dataclass(frozen=True)
class Race:
    """Median seconds of one pass, by us and by the peer, and of what bounds it."""

    group: str
    name: str
    part: str
    ours: float
    peer: float
    # A parallel copy of the bytes that must move, and the direct algorithm at the FMA peak.
    copy: float | None = None
    peak: float | None = None
    # Our planned run alone, where `ours` is a call through gradine.torch.
    planned: float | None = None
    # The relative L2 distance between the results.
    difference: float = 0
    # The peer's scratch over ours, where the peer is we.
    scratch: float | None = None
    # The peak bytes of our process and of the peer's.
    memory: tuple[int, int] | None = None
    # The seconds of our first step, which compiles.
    first: float | None = None

    @property
    def ratio(self) -> float:
        return self.peer / self.ours

    @property
    def share(self) -> float:
        """Of the speed of the copy."""
        return (self.copy or 0) / (self.planned or self.ours)


def geometric_mean(values: Iterable[float]) -> float:
    return statistics.geometric_mean(list(values))


def distance(got: Tensor, expected: Tensor) -> float:
    """The relative L2 error. Indices must be equal."""
    if torch.equal(got, expected):
        return 0
    if not got.is_floating_point():
        return math.inf
    error = float((got - expected).norm() / expected.norm())
    return math.inf if math.isnan(error) else error


def compare(name: str, ours: Step, peer: Step, tolerance: float) -> float:
    """Ends the run unless the results agree. It also warms both sides up."""
    pairs = zip(ours(), peer(), strict=True)
    error = max(distance(got.detach(), expected.detach()) for got, expected in pairs)
    if error > tolerance:
        raise SystemExit(f"{name}: the results differ by {error:.1e}, expected {tolerance} at most")
    return error


def take_turns(steps: Sequence[Callable[[], object]], budget: float) -> list[float]:
    """The median seconds of each step, over at least three rounds and about `budget` seconds."""
    times: list[list[float]] = [[] for _ in steps]
    end = time.perf_counter() + budget
    while len(times[0]) < 3 or time.perf_counter() < end:
        for step, own in zip(steps, times, strict=True):
            start = time.perf_counter()
            step()
            own.append(time.perf_counter() - start)
    return [statistics.median(own) for own in times]


def copy_of(size: int) -> Callable[[], object]:
    """A parallel copy that reads and writes `size` bytes in all."""
    source, target = torch.ones(size // 8), torch.ones(size // 8)
    return lambda: target.copy_(source)


def leaves(*tensors: Tensor) -> list[Tensor]:
    return [tensor.detach().requires_grad_() for tensor in tensors]


def backward_step(y: Tensor, inputs: Sequence[Tensor], dy: Tensor) -> Step:
    return lambda: torch.autograd.grad(y, inputs, dy, retain_graph=True)


def both_passes(forward: Callable[..., Tensor], inputs: list[Tensor], dy: Tensor) -> Step:
    inputs = leaves(*inputs)

    def step() -> list[Tensor]:
        y = forward(*inputs)
        return [y, *torch.autograd.grad(y, inputs, dy)]

    return step

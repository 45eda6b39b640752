"""Runs kernels on PyTorch's tensors, with its threads, stream and device memory."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from gradine._core import Plan

Tensors = Sequence[Tensor | None]

# run(kernel, inputs, outputs, **options), with the names of problem strings. None is left out.
Run = Callable[..., None]

# A function of (run, *arguments) that checks the arguments, makes empty results, has `run` fill
# them, and returns them. It reads no data, and gives `run` only arguments and new tensors.
Body = Callable[..., Any]

# A deep network has some 200 distinct layers, each with a forward and a backward recipe.
MOST_RECIPES = 512


def _capsules(tensors: Tensors) -> list[Any]:
    return [None if tensor is None else to_dlpack(tensor) for tensor in tensors]


class _Recipe:
    """What a body does for arguments like these, to be replayed without its checks.

    A tensor is known by its position in [None, *arguments, *new tensors], and is not kept.
    """

    def __init__(self, body: Body, args: Sequence[Any], threads: int, stream: int) -> None:
        # One tensor may be two arguments now, and not the next time.
        known = [None, *[arg.detach() if isinstance(arg, Tensor) else arg for arg in args]]
        self.device = args[0].device
        self.new: list[tuple[Sequence[int], Sequence[int], torch.dtype]] = []
        self.steps: list[tuple[Plan, list[int], list[int]]] = []

        def position(tensor: Any) -> int:
            if not any(tensor is other for other in known):
                known.append(tensor)
                self.new.append((tensor.shape, tensor.stride(), tensor.dtype))
            return next(i for i, other in enumerate(known) if other is tensor)

        def record(kernel: str, inputs: Tensors, outputs: Tensors, /, **options: Any) -> None:
            for tensor in inputs:
                if tensor is not None and tensor.device != self.device:
                    raise ValueError(f"{kernel}: got tensors on {self.device} and {tensor.device}")
            given = {name: value for name, value in options.items() if value is not None}
            capsules = _capsules(inputs), _capsules(outputs)
            plan = Plan(kernel, *capsules, given, threads=threads, stream=stream)
            self.steps.append((plan, [*map(position, inputs)], [*map(position, outputs)]))

        result = body(record, *known[1:])
        self.result = position(result) if isinstance(result, Tensor) else [*map(position, result)]

    def replay(self, args: Sequence[Any], on_cuda: bool) -> Any:
        device = self.device
        tensors = [None, *args]
        for shape, strides, dtype in self.new:
            tensors.append(torch.empty_strided(shape, strides, dtype=dtype, device=device))
        for plan, inputs, outputs in self.steps:
            # PyTorch reuses a GPU's freed memory only for later work on the same stream. On the
            # CPU, scratch comes from the library's allocator, which keeps its pages mapped.
            scratch = None
            if on_cuda:
                scratch = to_dlpack(args[0].new_empty(plan.scratch_bytes, dtype=torch.uint8))
            plan.run(
                [to_dlpack(tensors[i]) if i else None for i in inputs],
                [to_dlpack(tensors[i]) if i else None for i in outputs],
                scratch,
            )
        if isinstance(self.result, int):
            return tensors[self.result]
        return tuple([tensors[i] for i in self.result])


@lru_cache(maxsize=MOST_RECIPES)
def _slot(*problem: object) -> list[_Recipe]:
    """The place of a problem's recipe, empty at first. It takes no lock, so forks are safe."""
    return []


def _recipe(body: Body, args: Sequence[Any], stream: int) -> _Recipe:
    threads = torch.get_num_threads()
    problem: list[object] = []
    for arg in args:
        if type(arg) is list:
            problem.append(tuple(arg))
        elif hasattr(arg, "stride"):  # Several times faster than isinstance(arg, Tensor).
            problem.append((arg.shape, arg.stride(), arg.dtype, arg.device))
        else:
            problem.append(arg)
    slot = _slot(body, threads, stream, *problem)
    if not slot:
        slot.append(_Recipe(body, args, threads, stream))
    return slot[0]


def launch(body: Body, *args: Any) -> Any:
    """Computes what `body` describes, on the device of the first argument."""
    if not args[0].is_cuda:
        return _recipe(body, args, 0).replay(args, False)
    with torch.cuda.device(args[0].device):
        return _recipe(body, args, torch.cuda.current_stream().cuda_stream).replay(args, True)

"""Runs kernels on PyTorch's tensors, with its threads, stream and device memory."""

from collections.abc import Callable, Hashable, Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from gradine._core import Plan, Var, apply_kernel
from gradine.torch._errors import InvalidArgument, for_pytorch
from gradine.torch._precision import kernel_precision

Tensors = Sequence[Tensor | None]

# run(kernel, inputs, outputs, **options), with the names of problem strings. None is left out.
Run = Callable[..., None]

# A function of (run, *arguments) that checks the arguments, makes empty results, has `run` fill
# them, and returns them. It reads no data, and gives `run` only arguments and new tensors.
Body = Callable[..., Any]

# The deepest networks have some 500 distinct layers, with a recipe for training, one for the
# backward pass and one for evaluation.
MOST_RECIPES = 2048

FLOATS = (torch.float32, torch.float64, torch.float16, torch.bfloat16)
_INTEGERS = (torch.bool, torch.uint8, torch.int32, torch.int64)


def check_inputs(kernel: str, inputs: Tensors, device: torch.device) -> None:
    """What the plan cannot tell from DLPack capsules, or not in PyTorch's words."""
    for tensor in inputs:
        if tensor is not None and tensor.device != device:
            raise InvalidArgument(f"{kernel}: got tensors on {device} and {tensor.device}")
        if tensor is not None and tensor.dtype not in FLOATS + _INTEGERS:
            raise NotImplementedError(f"{kernel}: {tensor.dtype} is not supported")


def _capsules(tensors: Tensors) -> list[Any]:
    return [None if tensor is None else to_dlpack(tensor) for tensor in tensors]


def stream_of(first: Tensor) -> int:
    return torch.cuda.current_stream(first.device).cuda_stream if first.is_cuda else 0


class Recipe:
    """What a body does for arguments like these, to be replayed without its checks.

    A tensor is known by its position in [None, *arguments, *new tensors], and is not kept.
    """

    def __init__(self, body: Body, args: Sequence[Any]) -> None:
        # One tensor may be two arguments now, and not the next time.
        known = [None, *[arg.detach() if isinstance(arg, Tensor) else arg for arg in args]]
        context = torch.get_num_threads(), kernel_precision(), stream_of(args[0])
        self._device = args[0].device
        self._new: list[tuple[Sequence[int], Sequence[int], torch.dtype]] = []
        self._steps: list[tuple[Plan, list[int], list[int]]] = []
        #: The kernel and the options of each step.
        self._calls: list[tuple[str, dict[str, Any]]] = []

        def position(tensor: Any) -> int:
            if not any(tensor is other for other in known):
                known.append(tensor)
                self._new.append((tuple(tensor.shape), tensor.stride(), tensor.dtype))
            return next(i for i, other in enumerate(known) if other is tensor)

        def record(kernel: str, inputs: Tensors, outputs: Tensors, /, **options: Any) -> None:
            check_inputs(kernel, inputs, self._device)
            given = {name: value for name, value in options.items() if value is not None}
            try:
                with torch.cuda.device_of(args[0]):
                    plan = Plan(kernel, _capsules(inputs), _capsules(outputs), given, *context)
            except (ValueError, TypeError) as error:
                raise for_pytorch(error) from None
            self._steps.append((plan, [*map(position, inputs)], [*map(position, outputs)]))
            self._calls.append((kernel, given))

        result = body(record, *known[1:])
        self._result = position(result) if isinstance(result, Tensor) else [*map(position, result)]

    def replay(self, args: Sequence[Any]) -> Any:
        """`args` have the shapes, strides, types and devices that the recipe was made for."""
        tensors: list[Any] = [None, *args]
        first = args[0]
        for shape, strides, dtype in self._new:
            tensors.append(first.new_empty_strided(shape, strides, dtype=dtype))
        try:
            self._run(tensors)
        except ValueError as error:  # A fault in the data, such as a box that is not finite.
            raise for_pytorch(error) from None
        if isinstance(self._result, int):
            return tensors[self._result]
        return tuple([tensors[i] for i in self._result])

    def _run(self, tensors: list[Any]) -> None:
        first = tensors[1]
        for plan, inputs, outputs in self._steps:
            sources = [tensors[i].data_ptr() if i else 0 for i in inputs]
            targets = [tensors[i].data_ptr() if i else 0 for i in outputs]
            if first.is_cuda:
                # PyTorch reuses the freed scratch only for later work on the same stream.
                scratch = first.new_empty(plan.scratch_bytes, dtype=torch.uint8)
                with torch.cuda.device(self._device):
                    plan.run_at(sources, targets, scratch.data_ptr())
            else:
                # Scratch comes from the library's allocator, which keeps its pages mapped.
                plan.run_at(sources, targets)

    def expression(self, tensors: Sequence[Var | None]) -> list[Var | None]:
        """The results as expressions, from those that stand for the leading arguments."""
        values = dict(enumerate([None, *tensors]))
        for (plan, inputs, outputs), (kernel, options) in zip(
            self._steps, self._calls, strict=True
        ):
            made = apply_kernel(kernel, [values[i] for i in inputs], plan.outputs, options)
            values.update((i, y) for i, y in zip(outputs, made, strict=False) if i)
        results = [self._result] if isinstance(self._result, int) else self._result
        return [values.get(i) for i in results]


@lru_cache(maxsize=MOST_RECIPES)
def _slots(*problem: object) -> list[Any]:
    """The place of a problem's recipe, empty at first. It takes no lock, so forks are safe."""
    return []


def slot_for(body: Hashable, tensors: Sequence[Any], options: Sequence[Any]) -> list[Any]:
    """Holds what was prepared for arguments like these, such as a body's recipe, or nothing."""
    problem = [body, torch.get_num_threads(), kernel_precision(), stream_of(tensors[0])]
    for t in tensors:
        problem.append(t if t is None else (t.shape, t.stride(), t.dtype, t.get_device()))
    for option in options:
        problem.append(tuple(option) if type(option) is list else option)
    return _slots(*problem)


def recipe_for(body: Body, tensor_count: int, args: Sequence[Any]) -> Recipe:
    slot = slot_for(body, args[:tensor_count], args[tensor_count:])
    if not slot:
        slot.append(Recipe(body, args))
    return slot[0]


def launch(body: Body, tensor_count: int, *args: Any) -> Any:
    """Computes what `body` describes, on the device of the first argument."""
    return recipe_for(body, tensor_count, args).replay(args)

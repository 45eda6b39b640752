"""What the precision of `gradine.scope` means for PyTorch's tensors, whose types are given."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import torch
from torch import Tensor

from gradine import _scope
from gradine._types import Precision

NARROW_TYPES = {"f16": torch.float16, "bf16": torch.bfloat16}


def kernel_precision() -> str:
    """The precision to plan with. A 16-bit one has done its work once the operands are cast."""
    precision = _scope.current().precision
    return "normal" if precision in NARROW_TYPES else precision


def as_factors(*tensors: Any) -> tuple[Any, ...]:
    """The operands of a product. In a 16-bit scope, those of float32 are cast as by autocast."""
    if torch.compiler.is_dynamo_compiling():  # It cannot read a context variable.
        return tensors
    dtype = NARROW_TYPES.get(_scope.current().precision)
    if dtype is None:
        return tensors
    return tuple(
        x.to(dtype) if isinstance(x, Tensor) and x.dtype == torch.float32 else x for x in tensors
    )


def checked_precision(precision: Precision | None) -> str | None:
    if precision is None:
        return None
    with _scope.scope(precision=precision):
        return _scope.current().precision


@contextmanager
def at_precision(precision: str | None) -> Iterator[torch.dtype | None]:
    """For a whole model; None is the scope's. Gives the type of the autocast that it turns on."""
    scope = _scope.current()
    precision = precision or scope.precision
    dtype = NARROW_TYPES.get(precision)
    devices = ["cpu", "cuda"] if dtype and torch.cuda.is_initialized() else ["cpu"]
    with ExitStack() as stack:
        # Autocast alone narrows, so that a model can turn it off for a part of its work.
        inner = scope._replace(precision="normal" if dtype else precision)
        if inner != scope:
            stack.enter_context(_scope.entered(inner))
        if any(map(torch.is_autocast_enabled, devices)):
            dtype = None
        for device in devices if dtype else ():
            stack.enter_context(torch.autocast(device, dtype))
        yield dtype

"""How kernels run."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar
from typing import NamedTuple

from . import _core
from ._types import Device, Precision, as_name


class Settings(NamedTuple):
    threads: int = 0
    precision: str = "normal"
    device: str = "cpu"


DEFAULTS = Settings()
#: None outside any scope, where an expression takes the settings of its operands.
innermost: ContextVar[Settings | None] = ContextVar("gradine.scope", default=None)


def current() -> Settings:
    return innermost.get() or DEFAULTS


def _precision_name(precision: Precision) -> str:
    """One name for each precision, however its type is spelled."""
    name = _core.dtype_named(as_name(precision)) or as_name(precision)
    return "normal" if name == "f32" else name


@contextlib.contextmanager
def scope(
    *,
    threads: int | None = None,
    precision: Precision | None = None,
    device: Device | None = None,
) -> Iterator[None]:
    """Sets how this thread's kernel calls run, and the expressions that it builds, in a `with`.

    The precision also holds for `gradine.torch`, and for the backward pass of what ran there.

    What is left out stays as it is. `threads` of 0, the default, is one for each core, or
    `OMP_NUM_THREADS`. `precision` is "normal" by default, "high" for direct algorithms only,
    "fast" for f32 products in 16-bit integers, or "f16" or "bf16" to store new results in 16 bits.
    On "cuda" or "opencl", expressions keep their values on the GPU, and kernels refuse arrays that
    are not there.
    """
    outer = current()
    settings = Settings(
        outer.threads if threads is None else threads,
        outer.precision if precision is None else _precision_name(precision),
        outer.device if device is None else as_name(device),
    )
    _core.check_context(*settings)
    with entered(settings):
        yield


@contextlib.contextmanager
def entered(settings: Settings | None) -> Iterator[None]:
    """Puts settings that have been checked into force."""
    token = innermost.set(settings)
    try:
        yield
    finally:
        innermost.reset(token)

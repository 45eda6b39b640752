"""Expressions, compiled to be computed again and again."""

from collections.abc import Sequence
from typing import NamedTuple

from . import _autograd, _core, _tensor
from ._guard import exclusive
from ._types import Array, Result
from ._var import Var


class Kernel(NamedTuple):
    """One call that a run makes. Fused ones have names that may change."""

    #: As `gradine check` and `gradine bench` take it.
    problem: str
    implementation: str
    #: Operations of the direct algorithm, or 0 for a kernel that is bound by memory.
    flops: float


class Program:
    """Computes a list of expressions from the present values of the leaves behind them.

    Where reading a `Var` keeps every intermediate result, a program fuses work and plans one arena
    for all. Results may therefore differ from those that are read, by rounding. It compiles itself
    for each new set of input shapes, and keeps the code of the 16 that it used last.
    """

    __slots__ = ("_graph", "_handle", "_outputs")

    def __init__(self, outputs: Sequence[Var]) -> None:
        if not isinstance(outputs, Sequence) or not all(isinstance(x, Var) for x in outputs):
            raise TypeError("Program: expected a list of expressions")
        self._outputs = [output._handle for output in outputs]
        with exclusive(output._graph for output in outputs) as self._graph:
            self._handle = _core.Program(self._outputs)

    def run(self, out: Sequence[Array | None] | None = None) -> list[Result]:
        """Returns the value of each expression, in an array that later runs leave alone.

        `out` has an array to write into for each expression, or None for a new one. An array must
        have its expression's shape, and costs a copy if it has other strides or another type.
        """
        if out is None:
            out = [None] * len(self._outputs)
        if not isinstance(out, Sequence):
            raise TypeError(f"run: out is {type(out).__name__}, expected a list of arrays")
        if len(out) != len(self._outputs):
            raise ValueError(f"run: out has {len(out)} arrays, expected {len(self._outputs)}")
        named = {f"run: out[{i}]": array for i, array in enumerate(out)}
        written = {name: _tensor.lender_of(array) for name, array in named.items()}
        _autograd.require_writable(written)
        with exclusive([self._graph]):
            tensors = list(map(_destination, self._outputs, named, out))
            self._handle.run_into(tensors)
        _autograd.mark_written(written)
        return [
            _tensor.to_result(tensor) if array is None else array
            for tensor, array in zip(tensors, out, strict=True)
        ]

    def kernels(self) -> list[Kernel]:
        """The calls that a run at the present shapes makes, in order."""
        with exclusive([self._graph]):
            return [Kernel(*row) for row in self._handle.kernels()]

    def planned_bytes(self) -> int:
        """The size of the arena at the present shapes, whether or not it has been taken."""
        with exclusive([self._graph]):
            return self._handle.planned_bytes()

    def release(self) -> None:
        """Gives back the arena until the next run, and keeps the compiled code."""
        with exclusive([self._graph]):
            self._handle.release()


def _destination(output: _core.Var, name: str, array: Array | None) -> _core.Tensor:
    if array is None:
        return _core.Tensor.empty(output.spec())
    return _tensor.to_handle(array, name, writable=True)

"""Runs the library's programs on PyTorch's tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils.dlpack import to_dlpack

from gradine import _core
from gradine.torch._launch import Tensors, stream_of
from gradine.torch._precision import kernel_precision

Vars = Sequence[_core.Var | None]

_NOTHING = _core.Tensor.empty(_core.Spec([0]))


def _handle(tensor: Tensor, writable: bool = False) -> _core.Tensor:
    return _core.Tensor(to_dlpack(tensor), "a tensor", writable)


class TensorProgram:
    """For tensors of one set of shapes, strides and types. Between runs it holds none of them."""

    def __init__(self, build: Callable[[Vars], Vars], tensors: Sequence[Any]) -> None:
        """`build` takes an expression for each tensor, and gives the results. None is skipped."""

        def compile_program() -> _core.Program:
            self._leaves = [None if x is None else _core.input(_NOTHING) for x in tensors]
            self._bind(tensors)
            outputs = [y for y in build(self._leaves) if y is not None]
            #: The shape, strides and type in which each result costs no copy.
            self.results = [(s.shape, s.strides, s.dtype) for s in map(_core.Var.spec, outputs)]
            return _core.Program(outputs)

        stream = stream_of(next(x for x in tensors if x is not None))
        settings = torch.get_num_threads(), kernel_precision(), "cpu", stream
        self._program = _core.within(compile_program, *settings)

    def _bind(self, tensors: Tensors) -> None:
        for leaf, x in zip(self._leaves, tensors, strict=True):
            if leaf is not None:
                leaf.bind(_NOTHING if x is None else _handle(x))

    def run(self, tensors: Tensors, results: Sequence[Tensor]) -> None:
        self._bind(tensors)
        self._program.run_into([_handle(y, writable=True) for y in results])
        # The arena goes back to the library's allocator, for the next program to take.
        self._program.release()
        self._bind([None] * len(tensors))

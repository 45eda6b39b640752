"""Runs a part of a graph as one program."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.fx import Node

from gradine import _core
from gradine.torch._compile._examples import strides_like
from gradine.torch._compile._translation import Value, dense, translate, with_strides
from gradine.torch._precision import kernel_precision
from gradine.torch._program import TensorProgram
from gradine.torch._schema import TORCH_TYPES

# In inference, each has a copy of the weights with the batch norms folded in.
_MOST_SHAPES = 16


def _allocate(result: tuple[Sequence[int], Sequence[int], str], is_fixed: bool) -> Tensor:
    """What no caller will see comes from the library's allocator, which reuses whole blocks. In the
    C heap, the activations of a ResNet-50 leave gaps as large as themselves."""
    shape, strides, dtype = result
    if is_fixed:
        return torch.empty_strided(shape, strides, dtype=TORCH_TYPES[dtype], device="cpu")
    return torch.from_dlpack(_core.Tensor.empty(_core.Spec(shape, dtype, strides)).export())


class Partition:
    """Compiles itself for each new set of shapes. Its results are new tensors."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        is_fixed: Sequence[bool],
    ) -> None:
        """An output that is not fixed takes the layout that its kernel likes."""
        self._nodes, self._inputs = nodes, inputs
        self._is_fixed = dict(zip(outputs, is_fixed, strict=True))
        self._idle_programs = lru_cache(maxsize=_MOST_SHAPES)(lambda *problem: [])

    def run(self, *args: Any) -> Sequence[Tensor]:
        tensors = [x if isinstance(x, Tensor) else None for x in args]
        problem = [(x.shape, x.stride(), x.dtype) if isinstance(x, Tensor) else x for x in args]
        idle = self._idle_programs(torch.get_num_threads(), kernel_precision(), *problem)
        # A program serves one thread at a time.
        try:
            program = idle.pop()
        except IndexError:
            program = TensorProgram(lambda leaves: self._build(leaves, args), tensors)
        results = list(map(_allocate, program.results, reversed(self._is_fixed.values())))
        program.run(tensors, results)
        idle.append(program)
        return results[::-1]

    def _build(self, leaves: Sequence[_core.Var | None], args: Sequence[Any]) -> list[_core.Var]:
        values: dict[Node, Value] = {
            node: arg if leaf is None else leaf
            for node, leaf, arg in zip(self._inputs, leaves, args, strict=True)
        }
        results = []
        for node in self._nodes:
            values[node] = translate(node, values)
            if node in self._is_fixed:
                y = dense(values[node])
                if self._is_fixed[node]:
                    y = with_strides(y, strides_like(node.meta["val"], y.spec().shape))
                results.append(y)
        # A program takes its first output for the loss, and recomputes what it held until then.
        return results[::-1]

"""The back end of ``torch.compile(model, backend="gradine")``, which an entry point names.

1. `_rewriting` puts our operators into the graph that Dynamo captured.
2. PyTorch's AOTAutograd makes a forward and a backward graph of it, without views that are written
   to. `_splitting` decides what the one saves for the other.
3. `_partitioning` cuts each into parts that `_translation` can turn into expressions, and leaves
   the rest to PyTorch. A `_partition.Partition` runs such a part as one program.
"""

import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._dynamo.backends.common import aot_autograd
from torch._functorch import config
from torch.fx import GraphModule

from gradine import _scope
from gradine.torch._compile._partitioning import partition
from gradine.torch._compile._rewriting import keep_result_types, use_our_operators
from gradine.torch._compile._splitting import split
from gradine.torch._errors import InvalidArgument
from gradine.torch._precision import NARROW_TYPES, at_precision, checked_precision

Function = Callable[..., Any]


class _Precisions(threading.local):
    """Carries the precision of each forward pass over to its backward pass."""

    def __init__(self, own: str | None) -> None:
        self._own = own
        self.current = self._as_traced = self._wanted()

    def _wanted(self) -> str:
        return self._own or _scope.current().precision

    def compiler(self, graph: GraphModule, _: Any) -> Function:
        run = partition(graph)

        def boxed(arguments: list[Any]) -> Any:
            precision = "normal" if self.current in NARROW_TYPES else self.current
            with _scope.entered(_scope.current()._replace(precision=precision)):
                return run(arguments)

        boxed._boxed_call = True  # type: ignore[attr-defined]
        return boxed

    def around(self, compiled: Function) -> Function:
        narrow = NARROW_TYPES.get(self._as_traced)

        def call(*args: Any) -> Any:
            self.current = precision = self._wanted()
            if NARROW_TYPES.get(precision) != narrow:
                raise InvalidArgument(
                    f"the scope's precision is {precision}, but the model was compiled for other "
                    'types. Give torch.compile options={"precision": ...}, or use torch.autocast'
                )
            results = compiled(*args)
            for node in _backward_nodes(results):
                node.register_prehook(lambda _: setattr(self, "current", precision))
            return results

        return call


def _backward_nodes(results: Sequence[Any]) -> set[Any]:
    """Where autograd enters the backward graph. AOTAutograd makes views of its results outside."""
    bases = [y if y._base is None else y._base for y in results if isinstance(y, Tensor)]
    return {y.grad_fn for y in bases if type(y.grad_fn).__name__ == "CompiledFunctionBackward"}


def backend(
    graph: GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Function:
    """Compiles a graph of Dynamo's. The one option is "precision", as in ``gradine.scope``."""
    options = options or {}
    if mode is not None or options.keys() - {"precision"}:
        given = f"mode {mode!r}" if mode else f"the options {sorted(options)}"
        raise InvalidArgument(f"the back end gradine got {given}, expected only 'precision'")
    precision = checked_precision(options.get("precision"))
    precisions = _Precisions(precision)
    compile_graph = aot_autograd(
        fw_compiler=precisions.compiler, bw_compiler=precisions.compiler, partition_fn=split
    )
    use_our_operators(graph)
    # We never write into saved tensors, so a graph that is retained can run again.
    with at_precision(precision) as narrow, config.patch(donated_buffer=False):
        if narrow:
            keep_result_types(graph)
        compiled = compile_graph(graph, example_inputs)
    return torch.compiler.disable(precisions.around(compiled))

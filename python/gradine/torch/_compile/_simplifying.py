"""Readies a graph to be cut into programs.

It frees calls from tensors of which they read only the description. Otherwise a program would have
to end, and hand over such a tensor, just for it to be looked at.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any

import torch
from torch.fx import Graph

aten = torch.ops.aten

SIZES = aten.sym_size.int, aten.sym_numel.default
_FACTORIES = {
    aten.new_empty.default: aten.empty.memory_format,
    aten.new_ones.default: aten.ones.default,
    aten.new_zeros.default: aten.zeros.default,
}


def _evaluator(expression: Any, symbols: list[Any]) -> Callable[..., int]:
    @lru_cache(maxsize=64)
    def cached(*values: int) -> int:
        return int(expression.subs(dict(zip(symbols, values, strict=True))))

    def size(*values: int) -> int:
        return cached(*values)

    return size


def _size_from_inputs(graph: Graph) -> None:
    given = {
        node.meta["val"].node.expr: node
        for node in graph.find_nodes(op="placeholder")
        if isinstance(node.meta.get("val"), torch.SymInt)
    }
    for node in graph.nodes:
        if node.target in SIZES and isinstance(node.meta["val"], torch.SymInt):
            expression = node.meta["val"].node.expr
            symbols = sorted(expression.free_symbols, key=str)
            if all(symbol in given for symbol in symbols):
                node.target = _evaluator(expression, symbols)
                node.args = tuple(given[symbol] for symbol in symbols)


def writes_into_arguments(graph: Graph) -> bool:
    return any(getattr(getattr(n.target, "_schema", None), "is_mutable", 0) for n in graph.nodes)


def _move_products_to_their_sums(graph: Graph) -> None:
    """Autograd makes a term of a gradient long before it adds it, as in squeeze-and-excite. Side by
    side, the two calls become one pass over memory."""
    for node in graph.find_nodes(op="call_function", target=aten.mul.Tensor):
        if [user.target for user in node.users] == [aten.add.Tensor]:
            next(iter(node.users)).prepend(node)


def simplify(graph: Graph) -> None:
    """Sizes are computed from the graph's inputs, and new tensors are told their type."""
    _size_from_inputs(graph)
    if not writes_into_arguments(graph):
        _move_products_to_their_sums(graph)
    for node in graph.nodes:
        if node.target in _FACTORIES:
            example = node.meta["val"]
            node.target, node.args = _FACTORIES[node.target], node.args[1:]
            node.kwargs = {**node.kwargs, "dtype": example.dtype, "device": example.device}

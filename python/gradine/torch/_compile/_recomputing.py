"""Has the backward graph compute again what one cheap call makes of a tensor that it has anyway.

A program does this itself where it has both passes. Here it precedes the choice of what to save.
"""

import operator
from typing import Any

import torch
from torch.fx import Graph, Node

from gradine.torch._compile._translation import VIEWS

aten, ours = torch.ops.aten, torch.ops.gradine

# By their backward operators, with the arguments that follow dy and x.
_GATES = {
    (aten.threshold_backward.default, (0,)): "relu",
    (aten.hardtanh_backward.default, (0, 6)): "relu6",
    (aten.silu_backward.default, ()): "silu",
    (aten.hardswish_backward.default, ()): "hard_swish",
}
# By their forward operators, with the arguments that follow x.
_ACTIVATIONS = {
    (aten.relu.default, ()): "relu",
    (aten.hardtanh.default, (0, 6)): "relu6",
    (aten.silu.default, ()): "silu",
    (aten.hardswish.default, ()): "hard_swish",
}
_IDENTITIES = aten.detach.default, aten.alias.default, aten.clone.default
_NORMS = ours.batch_norm.default, ours.batch_norm_functional.default
# Their gradients read their input.
_CHEAP = aten.gelu.default, aten.silu.default, aten.hardswish.default, ours.layer_norm.default


def _name_in(table: dict[Any, str], node: Node, tensors: int) -> str | None:
    key = node.target, node.args[tensors:]
    return None if node.kwargs else next((v for k, v in table.items() if k == key), None)


def _source(node: Node) -> Node:
    while node.target in _IDENTITIES:
        node = node.args[0]
    return node


def _is_result(node: Node, norm: Node, index: int) -> bool:
    node = _source(node)
    return node.target is operator.getitem and node.args == (norm, index)


def _fuse_norm_gradients(graph: Graph) -> dict[Node, Node]:
    """Has the gradient of a batch norm take that of its activation too, from the norm's input.

    Returns the fused gradients, by their norms.
    """
    fused = {}
    for node in graph.find_nodes(op="call_function", target=ours.batch_norm_backward.default):
        gate, x, weight, mean, inverse_deviation, channels_last, needs, training, _ = node.args
        if x is None or len(gate.users) > 1 or not 2 <= x.meta["val"].dim() <= 5:
            continue
        activation, statistic = _name_in(_GATES, gate, 2), _source(mean)
        if not activation or statistic.target is not operator.getitem:
            continue
        norm, y = statistic.args[0], _source(gate.args[1])
        if activation == "relu" and y.target is aten.relu.default:
            y = y.args[0]
        if norm.target in _NORMS and _is_result(y, norm, 0):
            tensors = gate.args[0], x, weight, mean, inverse_deviation, norm.args[2]
            node.target = ours.normalize_backward.default
            node.args = *tensors, channels_last, needs, training, activation
            graph.erase_node(gate)
            fused[norm] = node
    return fused


def _backward_nodes(graph: Graph) -> list[Node]:
    """The calls that depend on the gradient of a result, in their order."""
    reached: dict[Node, None] = {}
    for node in graph.nodes:
        is_gradient = node.op == "placeholder" and node.name.startswith("tangents")
        if is_gradient or any(x in reached for x in node.all_input_nodes):
            reached[node] = None
    return [node for node in reached if node.op == "call_function"]


def recompute(graph: Graph) -> None:
    """`graph` is AOTAutograd's joint graph."""
    fused = _fuse_norm_gradients(graph)
    backward = _backward_nodes(graph)
    saved = {_source(x) for node in backward for x in node.all_input_nodes}
    copies: dict[Node, Node] = dict(zip(backward, backward, strict=True))

    def call_for(node: Node) -> tuple[Any, tuple[Any, ...]] | None:
        """What gives the node's value from saved tensors."""
        x = node.args[0] if node.op == "call_function" and node.args else None
        if not isinstance(x, Node):
            return None
        if activation := _name_in(_ACTIVATIONS, node, 1):
            norm = next(iter(_source(x).args), None)
            if isinstance(norm, Node) and norm in fused and _is_result(x, norm, 0):
                return ours.normalize.default, (*fused[norm].args[1:7], activation)
        if node.target in _CHEAP and _source(x) in saved:
            return node.target, node.args
        is_first_result = node.target is operator.getitem and node.args[1] == 0
        passes_on = node.target in VIEWS or node.target in _IDENTITIES or is_first_result
        return (
            (node.target, (again(x), *node.args[1:])) if passes_on and again(x) is not x else None
        )

    def again(node: Node) -> Node:
        if node not in copies:
            copies[node] = node
            if call := call_for(node):
                copies[node] = graph.call_function(*call, dict(node.kwargs))
                copies[node].meta["val"] = node.meta["val"]
        return copies[node]

    for node in backward:
        with graph.inserting_before(node):
            for x in node.all_input_nodes:
                node.replace_input_with(x, again(x))

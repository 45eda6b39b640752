"""Splits AOTAutograd's joint graph into the forward and the backward graph."""

import operator
from collections.abc import Sequence
from typing import Any

import torch
from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule, Node

from gradine.torch._compile._partitioning import IS_ONLY_SAVED, inputs_of_fixed_strides

aten, ours = torch.ops.aten, torch.ops.gradine

# By their backward operators, with the arguments that follow dy and x.
_ACTIVATIONS = {
    (aten.threshold_backward.default, (0,)): "relu",
    (aten.hardtanh_backward.default, (0, 6)): "relu6",
    (aten.silu_backward.default, ()): "silu",
    (aten.hardswish_backward.default, ()): "hard_swish",
}
_IDENTITIES = aten.detach.default, aten.alias.default, aten.clone.default
_NORMS = ours.batch_norm.default, ours.batch_norm_functional.default


def _source(node: Node) -> Node:
    while node.target in _IDENTITIES:
        node = node.args[0]
    return node


def _is_result(node: Node, norm: Node, index: int) -> bool:
    node = _source(node)
    return node.target is operator.getitem and node.args == (norm, index)


def _fuse_norm_gradients(joint: GraphModule) -> None:
    """Has the gradient of a batch norm take that of its activation too, from the norm's input.

    A program does this itself where it has both passes. Here it must precede the choice of what
    to save, so that the norm's result is not among it.
    """
    for node in joint.graph.find_nodes(op="call_function", target=ours.batch_norm_backward.default):
        gate, x, weight, mean, inverse_deviation, channels_last, needs, training, _ = node.args
        if x is None or len(gate.users) > 1 or gate.kwargs or not 2 <= x.meta["val"].dim() <= 5:
            continue
        key = gate.target, gate.args[2:]
        activation = next((name for each, name in _ACTIVATIONS.items() if each == key), None)
        statistic = _source(mean)
        if not activation or statistic.target is not operator.getitem:
            continue
        norm, y = statistic.args[0], _source(gate.args[1])
        if activation == "relu" and y.target is aten.relu.default:
            y = y.args[0]
        if norm.target in _NORMS and _is_result(y, norm, 0):
            tensors = gate.args[0], x, weight, mean, inverse_deviation, norm.args[2]
            node.target = ours.normalize_backward.default
            node.args = *tensors, channels_last, needs, training, activation
            joint.graph.erase_node(gate)


def split(
    joint: GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **options: Any
) -> tuple[GraphModule, GraphModule]:
    """Also notes the saved tensors that may lie in memory as our compiler likes."""
    _fuse_norm_gradients(joint)
    joint.graph.eliminate_dead_code()
    joint.recompile()
    forward, backward = default_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **options)
    results = forward.graph.output_node().args[0]
    taken = {node.name for node in backward.graph.find_nodes(op="placeholder")}
    free = taken - inputs_of_fixed_strides(backward)
    for node in results[num_fwd_outputs:]:
        node.meta[IS_ONLY_SAVED] = node.name in free and node not in results[:num_fwd_outputs]
    return forward, backward

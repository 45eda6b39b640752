"""Splits AOTAutograd's joint graph into the forward and the backward graph."""

from collections.abc import Sequence
from typing import Any

from torch._functorch.partitioners import default_partition
from torch.fx import GraphModule

from gradine.torch._compile._partitioning import IS_ONLY_SAVED, inputs_of_fixed_strides
from gradine.torch._compile._recomputing import recompute


def split(
    joint: GraphModule, inputs: Sequence[Any], *, num_fwd_outputs: int, **options: Any
) -> tuple[GraphModule, GraphModule]:
    """Also notes the saved tensors that may lie in memory as our compiler likes."""
    recompute(joint.graph)
    joint.graph.eliminate_dead_code()
    joint.recompile()
    forward, backward = default_partition(joint, inputs, num_fwd_outputs=num_fwd_outputs, **options)
    results = forward.graph.output_node().args[0]
    taken = {node.name for node in backward.graph.find_nodes(op="placeholder")}
    free = taken - inputs_of_fixed_strides(backward)
    for node in results[num_fwd_outputs:]:
        node.meta[IS_ONLY_SAVED] = node.name in free and node not in results[:num_fwd_outputs]
    return forward, backward

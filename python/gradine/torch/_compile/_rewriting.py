"""Changes to the graph that Dynamo captured, whose nodes call PyTorch's public functions."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from gradine.torch._compile._examples import axis_order, hints, is_plain
from gradine.torch._errors import REFUSALS
from gradine.torch._launch import FLOATS
from gradine.torch._replacements import replacement_for

Function = Callable[..., Any]


def _example(node: Node) -> Any:
    return node.meta.get("example_value")


def _with_strides_of(example: Any, y: Any) -> Any:
    """The rest of the graph was traced for the strides of PyTorch's result, and may `view` it."""
    if isinstance(y, tuple):
        return tuple(map(_with_strides_of, example, y))
    if y is None or hints(y.shape) != hints(example.shape) or axis_order(y) == axis_order(example):
        return y
    order = axis_order(example)
    order += [axis for axis in range(y.dim()) if axis not in order]
    return y.permute(order).contiguous().permute([order.index(axis) for axis in range(y.dim())])


def _or_pytorchs(ours: Function, theirs: Function, example: Any) -> Function:
    def gradine_call(*args: Any, **kwargs: Any) -> Any:
        try:
            result = ours(*args, **kwargs)
        except REFUSALS:
            return theirs(*args, **kwargs)
        return _with_strides_of(example, result)

    return gradine_call


def _has_plain_floats(node: Node) -> bool:
    examples = tree_leaves([_example(each) for each in (node, *node.all_input_nodes)])
    tensors = [x for x in examples if isinstance(x, Tensor)]
    return bool(tensors) and tensors[0].dtype in FLOATS and all(map(is_plain, tensors))


def use_our_operators(module: GraphModule) -> None:
    """Replaces the calls that `accelerate` would, so that autograd records them whole."""
    for graph_module in module.modules():
        if not isinstance(graph_module, GraphModule):
            continue
        for node in graph_module.graph.nodes:
            replacement = node.op == "call_function" and replacement_for(node.target)
            if replacement and (ours := replacement.as_traced()) and _has_plain_floats(node):
                node.target = _or_pytorchs(ours, node.target, _example(node))
        graph_module.recompile()


def keep_result_types(module: GraphModule) -> None:
    """For a graph that will be traced under autocast, unknown to the code around it."""
    output = module.graph.output_node()
    for node in output.all_input_nodes:
        if node.op != "placeholder" and isinstance(example := _example(node), Tensor):
            with module.graph.inserting_before(output):
                cast = module.graph.call_method("to", (node, example.dtype))
            output.replace_input_with(node, cast)
    module.recompile()

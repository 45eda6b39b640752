"""Cuts a graph of ATen's operators and ours into programs, with PyTorch's calls between them.

A view belongs to no one program. Each program that reads it makes it anew from its base, and so
does PyTorch, so that no view is ever copied to cross a border.
"""

import operator
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor
from torch.fx import Graph, GraphModule, Node

from gradine.torch._compile import _translation
from gradine.torch._compile._examples import hint
from gradine.torch._compile._partition import Partition
from gradine.torch._compile._simplifying import SIZES, simplify, writes_into_arguments

aten = torch.ops.aten

#: In `Node.meta`: the forward graph returns this only to a backward graph that takes any strides.
IS_ONLY_SAVED = "gradine_is_only_saved"
# Both passes of training are cut into so many pieces, by the bytes that they save or read back. A
# program holds its inputs until it ends, and its outputs from its start.
_PIECES = 16
_LEAST_PIECE_BYTES = 1 << 22


def _origin(node: Node) -> Node:
    """The call that a node takes one result of, or the node itself."""
    return node.args[0] if node.target is operator.getitem else node


def _is_view(node: Node) -> bool:
    return _origin(node).target in _translation.VIEWS


def _has_tag(node: Node, tag: torch.Tag) -> bool:
    return tag in getattr(node.target, "tags", ())


def _saved_bytes(node: Node) -> int:
    """Its size, if the node is an activation that the forward graph saves for the backward one."""
    example = node.meta.get("val")
    is_saved = node.op == "placeholder" or IS_ONLY_SAVED in node.meta
    if not is_saved or not isinstance(example, Tensor) or node.name.startswith(("primals", "arg")):
        return 0
    return (hint(example.numel()) or 0) * example.itemsize


def _groups(graph: Graph, supported: set[Node]) -> tuple[list[list[Node]], dict[Node, int]]:
    """The computing nodes of each program, and a phase for every node: odd ones are programs.

    A node takes the earliest phase that it can, which gives the fewest programs.
    """
    phases: dict[Node, int] = {}
    groups = defaultdict(list)
    piece = max(sum(map(_saved_bytes, graph.nodes)) // _PIECES, _LEAST_PIECE_BYTES)
    held: set[Node] = set()
    earliest = last_effect = 0
    for node in graph.nodes:
        phase = max((phases[each] for each in node.all_input_nodes), default=0)
        if node not in supported:
            # Random numbers are drawn in their old order.
            if node.op == "call_function" and (
                node.is_impure() or _has_tag(node, torch.Tag.nondeterministic_seeded)
            ):
                phase = last_effect = max(phase, last_effect)
            phase += phase % 2
        elif not _is_view(node):
            # A cut before a product parts no calls that could be fused.
            is_product = str(node.target).startswith(("gradine.conv", "gradine.linear"))
            if is_product and sum(map(_saved_bytes, held)) > piece:
                earliest, held = max(phase, earliest) + 2, set()
            phase = phases[_origin(node)] if _origin(node) is not node else max(phase, earliest) | 1
            groups[phase].append(node)
            held.update(x for x in _with_views([node], supported)[1] if x.op == "placeholder")
        if node.op != "placeholder":
            held.add(node)
        phases[node] = phase
    # One call gains nothing from a program.
    counted = ([node for node in each if _origin(node) is node] for each in groups.values())
    return [g for g, calls in zip(groups.values(), counted, strict=True) if len(calls) > 1], phases


def _with_views(group: Iterable[Node], supported: set[Node]) -> tuple[set[Node], set[Node]]:
    """The nodes of a program, with the views that lead to them, and its inputs."""
    members, inputs, pending = set(group), set(), list(group)
    while pending:
        for each in set(pending.pop().all_input_nodes) - members:
            if each in supported and _is_view(each):
                members.add(each)
                pending.append(each)
            else:
                inputs.add(each)
    return members, inputs


def _fixed_strides(graph: Graph, in_programs: set[Node]) -> set[Node]:
    """The nodes that must have the strides which they were traced with.

    Those are the graph's results, and what PyTorch's calls read: such a call may demand a format,
    or be `as_strided`. Views and elementwise calls take any strides, and pass on what their own
    readers demand.
    """
    fixed: set[Node] = set()
    for node in reversed(graph.nodes):
        if node.op == "output":
            fixed.update(x for x in node.all_input_nodes if not x.meta.get(IS_ONLY_SAVED))
        elif node not in in_programs and node.target not in SIZES:
            takes_any = _is_view(node) or _has_tag(node, torch.Tag.pointwise)
            if node in fixed or not (takes_any or node.target is operator.getitem):
                fixed.update(node.all_input_nodes)
    return fixed


def _supported(graph: Graph) -> set[Node]:
    """Nothing, if a call writes into its arguments, since programs change the order of calls."""
    if writes_into_arguments(graph):
        return set()
    supported: set[Node] = set()
    for node in graph.nodes:
        origin = _origin(node)
        if _translation.is_supported(node) if origin is node else origin in supported:
            supported.add(node)
    return supported


def inputs_of_fixed_strides(module: GraphModule) -> set[str]:
    simplify(module.graph)
    groups, _ = _groups(module.graph, _supported(module.graph))
    fixed = _fixed_strides(module.graph, set().union(*groups))
    return {node.name for node in fixed if node.op == "placeholder"}


def _needed_outside(graph: Graph, groups: list[list[Node]], supported: set[Node]) -> set[Node]:
    """The nodes whose values exist as PyTorch's tensors."""
    in_programs = set().union(*groups)
    needed = set().union(*(_with_views(group, supported)[1] for group in groups))
    for node in reversed(graph.nodes):
        if node not in in_programs and (node in needed or not _is_view(node)):
            needed.update([node, *node.all_input_nodes])
    return needed


def partition(module: GraphModule) -> Callable[[list[Any]], Any]:
    """A function that computes the graph, and empties its list so that arguments die early."""
    old = module.graph
    simplify(old)
    supported = _supported(old)
    groups, phases = _groups(old, supported)
    in_programs = set().union(*groups)
    fixed = _fixed_strides(old, in_programs)
    needed = _needed_outside(old, groups, supported)
    position = {node: i for i, node in enumerate(old.nodes)}
    new = Graph()
    values: dict[Node, Node] = {}

    def value(node: Node) -> Node:
        """Adds PyTorch's call when it is first asked for."""
        if node not in values:
            values[node] = copy = new.node_copy(node, value)
            if node.target in _translation.RESHAPES and node not in fixed:
                copy.target = aten.reshape.default
        return values[node]

    def add_program(group: list[Node]) -> None:
        members, inputs = (
            sorted(n, key=position.__getitem__) for n in _with_views(group, supported)
        )
        if outputs := [node for node in group if node in needed]:
            run = Partition(members, inputs, outputs, [node in fixed for node in outputs]).run
            call = new.call_function(_named(run), tuple(map(value, inputs)))
            for i, node in enumerate(outputs):
                values[node] = new.call_function(operator.getitem, (call, i))

    programs = {phases[group[0]]: group for group in groups}
    *calls, output = old.nodes
    for node in sorted(calls, key=lambda node: (node.op != "placeholder", phases[node])):
        if node in in_programs:
            if group := programs.pop(phases[node], None):
                add_program(group)
        elif not _is_view(node):
            value(node)
    value(output)
    new.set_codegen(_BoxedArguments())
    return GraphModule(module, new).forward


def _named(run: Callable[..., Any]) -> Callable[..., Any]:
    """Generated code refers to a function by its name, which a bound method does not have."""

    def gradine_program(*args: Any) -> Any:
        return run(*args)

    return gradine_program


class _BoxedArguments(torch.fx.graph.CodeGen):
    """Generates `forward(self, arguments)`, which takes its inputs out of that list."""

    def gen_fn_def(self, free_vars: list[str], maybe_return_annotation: str, **_: Any) -> str:
        names = "".join(f"{declaration.partition(':')[0]}, " for declaration in free_vars)
        return f"def forward(self, arguments):\n    [{names}] = arguments\n    arguments.clear()"

"""Writes the package's function for each operator, from the library's schemas.

    python generate.py FOLDER_OF_CORE OUTPUT_FOLDER

The wheel's build runs this, so the functions always match the library beside them. They are plain
annotated Python, which `help`, editors and type checkers read like any other.
"""

import importlib
import math
import sys
import textwrap
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradine._core import Option, Port, Schema

# These get no function here. Those with a list of inputs, a result in place or a result that is
# cut to size are in ops/_irregular.py.
NO_KERNEL = {"adamw_step", "batched_nms", "concat", "concat_backward", "nms", "sgd_step"}
NO_KERNEL |= {"einsum", "einsum_backward", "ema_step"}
NO_EXPRESSION = {
    *("add", "div", "mul", "neg", "pow", "sub"),  # The methods of `Var`.
    *("broadcast", "concat", "gather", "permute", "reorder", "reshape"),  # In _irregular.py.
    "einsum",  # There too.
    *("adamw_step", "ema_step", "sgd_step", "sum_to"),  # Kernel calls only.
}
NO_TORCH = {
    # gradine.torch.functional and gradine.torch.ops have these, in PyTorch's conventions.
    *("avg_pool", "batch_norm", "batched_nms", "conv", "conv_transpose", "max_pool", "nms"),
    *("grid_sample", "ms_deform_attn", "permute", "resize", "scaled_dot_product_attention"),
    # They take a list, or do what their output says.
    *("adamw_step", "broadcast", "concat", "einsum", "ema_step", "reorder", "sgd_step", "sum_to"),
}

# Their output says what they do, so it is passed like an input.
POSITIONAL_OUTPUT = {"broadcast", "reorder", "sum_to"}
# An expression picks its own stream.
KERNEL_OPTIONS = {"dropout": {"stream"}}

TYPES = {
    "boolean": "bool",
    "integer": "int",
    "real": "float",
    "ints": "Ints",
    "dims": "Shape",
    "scales": "Scales",
    "padding": "Padding",
}
TORCH_TYPES = TYPES | {"padding": "Ints"}
LISTS = {"ints", "dims", "scales", "padding"}

HEADER = """\
import math
from typing import Literal, NamedTuple

from gradine._types import Ints, Padding, Scales, Shape
"""


def default_of(option: "Option") -> str:
    """The option's default as Python source."""
    word = option.default_value
    if word is None:
        return "None"
    if option.type == "choice":
        return f'"{word}"'
    if option.type == "real":
        return word.replace("inf", "math.inf") if math.isinf(float(word)) else repr(float(word))
    return f"({word})" if "," in word else word.capitalize()


def option_parameter(option: "Option", types: dict[str, str]) -> str:
    choices = ", ".join(f'"{choice}"' for choice in option.choices)
    kind = f"Literal[{choices}]" if choices else types[option.type]
    if option.required:
        return f"{option.name}: {kind}"
    unset = " | None" if option.default_value is None else ""
    return f"{option.name}: {kind}{unset} = {default_of(option)}"


def input_parameters(ports: Sequence["Port"], kind: str, or_number: str = "") -> list[str]:
    """Only those at the end can have defaults."""
    parameters: list[str] = []
    at_end = True
    for port in reversed(ports):
        at_end &= port.optional or (bool(or_number) and port.default_number is not None)
        annotation = kind + or_number * port.takes_number + " | None" * port.optional
        parameters.insert(0, f"{port.name}: {annotation}" + f" = {port.default_number}" * at_end)
    return parameters


def output_parameter(port: "Port") -> str:
    return f"{port.name}: Out" + ("" if port.needs_shape else f" = {port.made_by_default or None}")


def with_options(
    leading: list[str], named: list[str], options: Sequence["Option"], types: dict[str, str] = TYPES
) -> list[str]:
    """All parameters of a function, from those that are no options."""
    leading = leading + [option_parameter(each, types) for each in options if each.positional]
    named = named + [option_parameter(each, types) for each in options if not each.positional]
    return [*leading, "*", *named] if named else leading


def by_name(items: Iterable["Port | Option"]) -> str:
    return "{" + ", ".join(f'"{item.name}": {item.name}' for item in items) + "}"


def function(name: str, parameters: list[str], returns: str, doc: str, value: str) -> str:
    summary, *paragraphs = doc.split("\n\n")
    details = "".join(f"\n\n{textwrap.fill(each, 96)}" for each in paragraphs)
    docstring = f'"""{summary}{details}\n"""' if details else f'"""{summary}"""'
    listed = "".join(f"    {parameter},\n" for parameter in parameters)
    statement = textwrap.fill(f"return {value}", 96, subsequent_indent="    ")
    body = textwrap.indent(f"{docstring}\n{statement}", "    ")
    return f"def {name}(\n{listed}) -> {returns}:\n{body}\n"


def packed(
    schema: "Schema", ports: Sequence["Port"], kind: str, results: str, module: dict[str, str]
) -> tuple[str, str]:
    """The type and the value of the one result, or of a named tuple, which joins the module."""
    if len(ports) == 1:
        return kind, f"{results}[0]"
    fields = "".join(f"    {port.name}: {kind}\n" for port in ports)
    source = f"class {schema.results}(NamedTuple):\n{fields}"
    if module.setdefault(schema.results, source) != source:
        raise ValueError(f"{schema.name}: another operator's {schema.results} has other fields")
    return schema.results, f"{schema.results}(*{results})"


def add_kernel(schema: "Schema", module: dict[str, str]) -> None:
    name = schema.name
    leading = input_parameters(schema.inputs, "Array", " | float")
    outputs = [output_parameter(port) for port in schema.outputs]
    if name in POSITIONAL_OUTPUT:
        leading, outputs = [*leading, f"{schema.outputs[0].name}: Out"], []
    arguments = f"{by_name(schema.inputs)}, {by_name(schema.outputs)}, {by_name(schema.options)}"
    returns, value = packed(
        schema, schema.outputs, "Result", f'call("{name}", {arguments})', module
    )
    parameters = with_options(leading, outputs, schema.options)
    module[name] = function(name, parameters, returns, schema.kernel_doc, value)


def add_expression(schema: "Schema", module: dict[str, str]) -> None:
    name = schema.name
    options = [each for each in schema.options if each.name not in KERNEL_OPTIONS.get(name, ())]
    results = f'apply("{name}", {by_name(schema.inputs)}, {by_name(options)})'
    required = [port for port in schema.outputs if not port.optional]
    returns, value = packed(schema, required, "Var", results, module)
    parameters = with_options(input_parameters(schema.inputs, "Operand"), [], options)
    doc = schema.expression_doc or schema.kernel_doc
    module[name] = function(name, parameters, returns, doc, value)


def add_torch(schema: "Schema", module: dict[str, str]) -> None:
    name = schema.name
    values = [port.name for port in schema.inputs]
    values += [f"as_list({o.name})" if o.type in LISTS else o.name for o in schema.options]
    required = [port for port in schema.outputs if not port.optional]
    returns, value = packed(schema, required, "Tensor", f"_{name}({', '.join(values)})", module)
    parameters = with_options(
        input_parameters(schema.inputs, "Tensor"), [], schema.options, TORCH_TYPES
    )
    value = value.removesuffix("[0]")  # One result comes without a tuple.
    definition = function(name, parameters, returns, schema.kernel_doc, value)
    module[name] = f'_{name} = from_schema("{name}")\n\n\n{definition}'


def write(path: Path, doc: str, imports: str, module: dict[str, str]) -> None:
    names = "".join(f'    "{name}",\n' for name in sorted(module))
    head = f'# Made by python/generate.py.\n"""{doc}"""\n\n{HEADER}{imports}\n\n'
    head += f"__all__ = [\n{names}]\n"
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n\n".join([head, *module.values()]), encoding="utf-8")


def main(core_folder: str, package: Path) -> None:
    sys.path.insert(0, core_folder)
    core = importlib.import_module("_core")
    kernels: dict[str, str] = {}
    expressions: dict[str, str] = {}
    for_torch = {"einsum": "from gradine.torch._einsum import einsum\n"}
    for schema in map(core.schema_of, core.info()[-1]):
        if schema.name not in NO_KERNEL:
            add_kernel(schema, kernels)
        if schema.name not in NO_EXPRESSION and not schema.backward_of:
            add_expression(schema, expressions)
        if schema.name not in NO_TORCH and not schema.backward_of:
            add_torch(schema, for_torch)
    write(
        package / "ops/_generated.py",
        "The kernel call of each operator.",
        "from gradine._types import Array, Result\nfrom gradine.ops._call import Out, call",
        kernels,
    )
    write(
        package / "_expressions/_generated.py",
        "The expression of each operator.",
        "from gradine._var import Operand, Var, apply",
        expressions,
    )
    write(
        package / "torch/kernels.py",
        "Gradine's operators under their own names and options, on PyTorch's tensors.",
        "from gradine.torch._schema import as_list, from_schema\nfrom torch import Tensor",
        for_torch,
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]))

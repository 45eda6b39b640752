"""Stubs and docstrings."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from nanobind.stubgen import StubGen

import gradine as gr

PACKAGE = Path(gr.__file__).parent


def outline(source):
    """The syntax tree, whatever the formatting of the code and of its docstrings."""
    tree = ast.parse(source)
    for node in ast.walk(tree):
        if isinstance(node, ast.Constant) and isinstance(node.value, str):
            node.value = " ".join(node.value.split())
    return ast.unparse(tree)


def test_the_stub_describes_the_module():
    """Renew it with `python -m nanobind.stubgen -m gradine._core`, and then `make format`."""
    generator = StubGen(gr._core)
    generator.put(gr._core)
    assert outline((PACKAGE / "_core.pyi").read_text()) == outline(generator.get())
    assert (PACKAGE / "py.typed").exists()


def public(owner):
    members = inspect.getmembers(owner, lambda each: not inspect.ismodule(each))
    return {name: each for name, each in members if not name.startswith("_")}


@pytest.mark.parametrize(
    "owner",
    [gr, gr.ops, gr.nn, gr.io, gr.Var, gr.Tensor, gr.Program, gr.Optimizer],
    ids=lambda each: each.__name__,
)
def test_all_that_is_public_is_documented_and_annotated(owner):
    assert public(owner)
    for name, member in public(owner).items():
        assert member.__doc__, name
        if inspect.isfunction(member):
            signature = inspect.signature(member)
            assert signature.return_annotation is not signature.empty, name
            for each in signature.parameters.values():
                assert each.name == "self" or each.annotation is not each.empty, name


def test_mypy_sees_the_generated_signatures(tmp_path):
    (tmp_path / "wrong.py").write_text(
        "import gradine as gr\n"
        "x = gr.input((2,))\n"
        "gr.gelu(x, form='fast')\n"
        "gr.ops.max_pool(x.read(), 2).places\n"
    )
    example = Path(__file__).parents[2] / "examples/expressions.py"
    command = [sys.executable, "-m", "mypy", "--config-file=", "wrong.py", example]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    errors = [line for line in report.stdout.splitlines() if ": error: " in line]
    assert len(errors) == 2, report
    assert "Literal['erf', 'tanh']" in errors[0]
    assert '"Maxima" has no attribute "places"' in errors[1]

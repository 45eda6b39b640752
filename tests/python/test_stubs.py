"""Stubs and docstrings."""

import ast
import inspect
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
    "owner", [gr, gr.ops, gr.Var, gr.Tensor, gr.Program], ids=lambda each: each.__name__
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

"""What kernel calls and expressions alike do with their arguments."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from . import _core


@functools.cache
def _required_inputs(op: str) -> list[str]:
    return [port.name for port in _core.schema_of(op).inputs if not port.optional]


def check_present(op: str, inputs: Mapping[str, Any]) -> None:
    for name in _required_inputs(op):
        if inputs[name] is None:
            raise TypeError(f"{op}: {name} is None, but it is not optional")


def one_word(equation: str) -> str:
    """An equation without its spaces, as the binding takes it."""
    if not isinstance(equation, str):
        raise TypeError(f"einsum: equation is {type(equation).__name__}, expected a str")
    return "".join(equation.split())


def spelt(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as the binding takes them: pairs of padding become "begins/ends"."""
    padding = options.get("padding")
    if isinstance(padding, np.ndarray):
        padding = padding.tolist()
    if not isinstance(padding, list | tuple) or not any(map(np.ndim, padding)):
        return dict(options)
    if any(np.shape(pair) != (2,) for pair in padding):
        raise ValueError(f"padding is {padding}, expected a pair (begin, end) for each axis")
    sides = (",".join(map(str, side)) for side in zip(*padding, strict=True))
    return {**options, "padding": "/".join(sides)}

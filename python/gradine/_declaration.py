"""Operators are declared by functions that have a signature and a docstring, and no body.

The library knows the rest. Parameters have the names and the order of the operator's inputs and
outputs, and the names of its options; their annotations tell the three apart.
"""

import inspect
from collections.abc import Callable, Mapping, Sequence
from types import NoneType
from typing import Any, get_args

import numpy as np


class Declaration:
    def __init__(self, function: Callable[..., Any], input_type: type, output_type: object = None):
        signature = inspect.signature(function)
        self.op = function.__name__
        self.inputs: list[str] = []
        self.outputs: list[str] = []
        self.options: list[str] = []
        self._required: list[str] = []
        self._function = function
        self._returns = signature.return_annotation
        self._defaults = {name: each.default for name, each in signature.parameters.items()}
        for name, each in signature.parameters.items():
            if each.annotation == output_type:
                self.outputs.append(name)
            elif input_type in (each.annotation, *get_args(each.annotation)):
                self.inputs.append(name)
                if NoneType not in get_args(each.annotation):
                    self._required.append(name)
            else:
                self.options.append(name)

    def bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[dict[str, Any]]:
        """A call's inputs, outputs and options, each by name and with their defaults."""
        self._function(*args, **kwargs)  # Raises Python's own TypeError for a call that is wrong.
        given = self._defaults | dict(zip(self._defaults, args, strict=False)) | kwargs
        for name in self._required:
            if given[name] is None:
                raise TypeError(f"{self.op}: {name} is None, but it is not optional")
        groups = (self.inputs, self.outputs, self.options)
        return [{name: given[name] for name in group} for group in groups]

    def pack(self, results: Sequence[Any]) -> Any:
        """The one result, or the named tuple that is declared for several."""
        return results[0] if len(results) == 1 else self._returns(*results)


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

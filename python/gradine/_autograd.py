"""Writes into PyTorch's tensors by the rules of its own in-place operators.

A kernel writes through DLPack, of which autograd sees nothing. Each function takes the arrays that
a call writes, by the names that errors give them, and passes over those that are not PyTorch's.
"""

import sys
from collections.abc import Mapping
from typing import Any


def _tensors(arrays: Mapping[str, object]) -> dict[str, Any]:
    torch = sys.modules.get("torch")
    return {name: x for name, x in arrays.items() if torch and isinstance(x, torch.Tensor)}


def require_writable(arrays: Mapping[str, object]) -> None:
    """Refuses a write that would leave a tensor's gradient that of its old values."""
    for name, tensor in _tensors(arrays).items():
        if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
            raise ValueError(
                f"{name} requires a gradient, which writing into it would spoil; "
                "use gradine.torch, or write under torch.no_grad()"
            )


def mark_written(arrays: Mapping[str, object]) -> None:
    """Makes a backward pass that saved one of these tensors raise, and not use its new values."""
    for tensor in _tensors(arrays).values():
        if not tensor.is_inference():
            sys.modules["torch"].autograd.graph.increment_version(tensor)

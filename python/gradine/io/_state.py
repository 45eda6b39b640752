"""Weights and checkpoints, as safetensors files that C++ reads too."""

import os
from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

from .. import _core
from .._guard import exclusive
from .._optimizer import Optimizer, writing
from .._var import Var
from ..nn import Layer

__all__ = ["Position", "load_checkpoint", "load_state", "save_checkpoint", "save_state"]

PathLike: TypeAlias = str | os.PathLike[str]


class Position(NamedTuple):
    """Where a run stands in its data."""

    step: int
    notes: dict[str, str]


def handles_of(state: Mapping[str, Var]) -> list[tuple[str, _core.Var]]:
    return [(name, var._handle) for name, var in state.items()]


def save_state(file: PathLike, model: Layer, metadata: Mapping[str, str] | None = None) -> None:
    """Writes a model's `state()`."""
    state = model.state()
    with exclusive(var._graph for var in state.values()):
        _core.save_state(file, handles_of(state), metadata or {})


def load_state(file: PathLike, model: Layer) -> None:
    """Reads all of a model's state from such a file, or from a checkpoint, or changes nothing."""
    state = model.state()
    with writing(list(state.values())):
        _core.load_state(file, handles_of(state))


def save_checkpoint(
    file: PathLike,
    model: Layer,
    optimizer: Optimizer,
    step: int,
    notes: Mapping[str, str] | None = None,
) -> None:
    """Writes all that a run needs to go on to the same bits. `notes` are for the loop's own state.

    It never overwrites a file that is not a checkpoint.
    """
    state = model.state()
    with exclusive([optimizer._graph, *(var._graph for var in state.values())]):
        _core.save_checkpoint(file, handles_of(state), optimizer._handle, step, notes or {})


def load_checkpoint(file: PathLike, model: Layer, optimizer: Optimizer) -> Position:
    """Restores a model and an optimiser, made as the saved ones were, or changes nothing."""
    state = model.state()
    with writing([*state.values(), *optimizer._parameters]):
        return Position(*_core.load_checkpoint(file, handles_of(state), optimizer._handle))

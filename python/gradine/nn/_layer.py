"""How a layer finds its parameters and its children."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from numpy.typing import ArrayLike

from .. import _core
from .._types import Array
from .._var import Var, parameter


class Leaf(NamedTuple):
    name: str
    var: Var
    trains: bool


def _flattened(items: Iterable[tuple[Any, Any]], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The layers and the expressions among these, also inside lists, tuples and dicts."""
    for key, value in items:
        if isinstance(value, Layer | Var):
            yield f"{prefix}{key}", value
        elif isinstance(value, Mapping):
            yield from _flattened(value.items(), f"{prefix}{key}.")
        elif isinstance(value, list | tuple):
            yield from _flattened(enumerate(value), f"{prefix}{key}.")


class Layer:
    """Derive from this, and define `forward` with any arguments and results.

    Each attribute that is a layer is a child, and each floating `gradine.parameter` trains. They
    may be in lists, tuples and dicts.
    """

    #: A layer starts in training mode. Expressions that are already built keep their mode.
    training: bool = True
    _untrained: frozenset[str] = frozenset()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Builds the layer's expressions, as `training` says."""
        raise NotImplementedError(f"{type(self).__name__} has no forward")

    def add_state(self, name: str, initial: Array | ArrayLike) -> None:
        """Makes an attribute that `state` holds and no optimiser changes, like a running mean."""
        setattr(self, name, parameter(initial))
        self._untrained |= {name}

    def children(self) -> dict[str, "Layer"]:
        """The layers directly inside this one, by name."""
        return {name: each for name, each in self._members() if isinstance(each, Layer)}

    def parameters(self) -> list[Var]:
        """What an optimiser changes, in this layer and its children. A shared one comes once."""
        trained = [leaf.var for leaf in self._leaves() if leaf.trains]
        return list({_core.parameter_id(var._handle): var for var in trained}.values())

    def state(self) -> dict[str, Var]:
        """The parameters, running statistics and random counters, under PyTorch's names."""
        state: dict[str, Var] = {}
        for name, var, _ in self._leaves():
            if state.setdefault(name, var) is not var:
                raise ValueError(f"the layer has two things named '{name}'")
        return state

    def set_training(self, training: bool) -> None:
        """Sets this layer's mode, and its children's."""
        self.training = training
        for child in self.children().values():
            child.set_training(training)

    @contextlib.contextmanager
    def evaluating(self) -> Iterator[None]:
        """Evaluation mode for a `with`. Each layer then has its old mode again."""
        layers = [self]
        for layer in layers:  # It grows, so that parents come before their children.
            layers += layer.children().values()
        modes = [layer.training for layer in layers]
        self.set_training(False)
        try:
            yield
        finally:
            for layer, training in zip(layers, modes, strict=True):
                layer.set_training(training)

    def _members(self) -> Iterator[tuple[str, Any]]:
        return _flattened(vars(self).items())

    def _leaves(self) -> Iterator[Leaf]:
        for name, each in self._members():
            if isinstance(each, Var) and _core.parameter_id(each._handle) is not None:
                is_floating = each.dtype in ("f32", "f64", "f16", "bf16")
                yield Leaf(name, each, is_floating and name not in self._untrained)
        for prefix, child in self.children().items():
            for leaf in child._leaves():
                yield leaf._replace(name=f"{prefix}.{leaf.name}")


class Sequential(Layer):
    """Layers and functions, one after the other, which are named "0", "1"...

    A step that returns a tuple gives the next one several arguments.
    """

    def __init__(self, *steps: Callable[..., Any]) -> None:
        for number, step in enumerate(steps):
            if not callable(step):
                kind = type(step).__name__
                raise TypeError(
                    f"Sequential: step {number} is {kind}, expected a layer or a function"
                )
        self._steps = steps

    def __getitem__(self, number: int) -> Any:
        return self._steps[number]

    def __len__(self) -> int:
        return len(self._steps)

    def forward(self, *inputs: Any) -> Any:
        """What the last step returns."""
        value = inputs[0] if len(inputs) == 1 and not self._steps else inputs
        for step in self._steps:
            value = step(*value) if isinstance(value, tuple) else step(value)
        return value

    def _members(self) -> Iterator[tuple[str, Any]]:
        others = [(name, each) for name, each in vars(self).items() if name != "_steps"]
        return _flattened([*enumerate(self._steps), *others])

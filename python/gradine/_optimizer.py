"""Optimisers, and schedules for their rates."""

import contextlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from . import _autograd, _core
from ._guard import exclusive
from ._var import Var

__all__ = ["Optimizer", "StepOptions", "cosine", "warm_up"]


class StepOptions(NamedTuple):
    """What an optimiser does around its update. `Optimizer.set_options` explains them."""

    max_gradient_norm: float
    accumulation: int
    ema_decay: float


def _checked(parameters: Iterable[Var]) -> list[Var]:
    if isinstance(parameters, Var):
        raise TypeError("got one expression, expected a list of parameters")
    listed = list(parameters)
    for number, each in enumerate(listed):
        if not isinstance(each, Var):
            raise TypeError(f"parameter number {number} is {type(each).__name__}, expected a Var")
    return listed


@contextlib.contextmanager
def writing(leaves: Sequence[Var], *others: Var) -> Iterator[None]:
    """Takes the graph of all of these, for a call that changes the leaves."""
    bound = {
        f"the array of leaf {i}": x._bound for i, x in enumerate(leaves) if x._bound is not None
    }
    _autograd.require_writable(bound)
    with exclusive(x._graph for x in (*leaves, *others)):
        yield
    _autograd.mark_written(bound)


class Optimizer:
    """Lowers a loss by changing parameters. `sgd` and `adamw` make one."""

    __slots__ = ("_graph", "_handle", "_parameters")

    def __init__(
        self, parameters: Iterable[Var], make: Callable[[list[_core.Var]], _core.Optimizer]
    ) -> None:
        self._parameters = _checked(parameters)
        with exclusive(x._graph for x in self._parameters) as self._graph:
            self._handle = make([x._handle for x in self._parameters])

    @classmethod
    def sgd(
        cls,
        parameters: Iterable[Var],
        rate: float,
        *,
        momentum: float = 0.9,
        weight_decay: float = 0.0,
        nesterov: bool = False,
    ) -> "Optimizer":
        """As PyTorch's SGD without dampening."""
        rule = momentum, weight_decay, nesterov
        return cls(parameters, lambda handles: _core.Optimizer.sgd(handles, rate, *rule))

    @classmethod
    def adamw(
        cls,
        parameters: Iterable[Var],
        rate: float,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> "Optimizer":
        """As PyTorch's AdamW."""
        rule = beta1, beta2, epsilon, weight_decay
        return cls(parameters, lambda handles: _core.Optimizer.adamw(handles, rate, *rule))

    def step(self, loss: Var) -> float:
        """One training step on the present values of the inputs. Returns the loss as it was before.

        It alone advances parameters, running statistics and random counters. Build the loss once,
        and write its inputs before each step: another loss is compiled anew. One that is not
        finite is a FloatingPointError, and changes nothing.
        """
        if not isinstance(loss, Var):
            raise TypeError(f"step: loss is {type(loss).__name__}, expected an expression")
        with writing(self._parameters, loss):
            return self._handle.step(loss._handle)

    @property
    def rate(self) -> float:
        """The learning rate of the next step, which may be set."""
        with exclusive([self._graph]):
            return self._handle.rate()

    @rate.setter
    def rate(self, rate: float) -> None:
        with exclusive([self._graph]):
            self._handle.set_rate(rate)

    def set_rate_factor(self, parameters: Iterable[Var], factor: float) -> None:
        """These parameters, which must be its own, take `factor` times the rate."""
        handles = [x._handle for x in _checked(parameters)]
        with exclusive([self._graph]):
            self._handle.set_rate_factor(handles, factor)

    def set_weight_decay(self, parameters: Iterable[Var], decay: float) -> None:
        """These parameters, which must be its own, take this weight decay."""
        handles = [x._handle for x in _checked(parameters)]
        with exclusive([self._graph]):
            self._handle.set_weight_decay(handles, decay)

    @property
    def options(self) -> StepOptions:
        """As `set_options` or a checkpoint left them."""
        with exclusive([self._graph]):
            return StepOptions(*self._handle.options())

    def set_options(
        self,
        *,
        max_gradient_norm: float | None = None,
        accumulation: int | None = None,
        ema_decay: float | None = None,
    ) -> None:
        """Sets those that are given, at any step.

        Gradients whose norm, over all parameters, is above `max_gradient_norm` (at first infinity)
        are scaled down to it. An update takes the mean gradient of `accumulation` steps (1). With
        an `ema_decay` above 0 (0), a moving average of each parameter is kept for `use_ema`.
        """
        with exclusive([self._graph]):
            old = StepOptions(*self._handle.options())
            self._handle.set_options(
                old.max_gradient_norm if max_gradient_norm is None else max_gradient_norm,
                old.accumulation if accumulation is None else accumulation,
                old.ema_decay if ema_decay is None else ema_decay,
            )

    def use_ema(self, use: bool = True) -> None:
        """Puts the moving averages in the parameters, or with False the trained values again.

        Meanwhile, a step or a checkpoint is a ValueError.
        """
        with writing(self._parameters):
            self._handle.use_ema(use)

    @property
    def gradient_norm(self) -> float:
        """That of the last update before it was clipped, or NaN without a `max_gradient_norm`."""
        with exclusive([self._graph]):
            return self._handle.gradient_norm()

    @property
    def updates(self) -> int:
        """The number of steps that changed the parameters."""
        with exclusive([self._graph]):
            return self._handle.updates()


def cosine(peak: float, steps: int) -> Callable[[int], float]:
    """The rate of each step: from `peak` at step 0 along half a cosine wave, to 0 at `steps`."""
    return _core.cosine(peak, steps)


def warm_up(steps: int, then: Callable[[int], float]) -> Callable[[int], float]:
    """A straight climb over `steps` steps to the first rate of `then`, which follows it."""
    return _core.warm_up(steps, then)

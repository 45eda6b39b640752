"""One step of an optimiser on one parameter, in place. `scale` multiplies the gradient."""

from .._types import Array
from ._call import Call

__all__ = ["adamw_step", "sgd_step"]


def sgd_step(
    w: Array,
    dw: Array,
    velocity: Array,
    rate: Array | float,
    scale: Array | float = 1.0,
    *,
    momentum: float = 0.9,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> None:
    """Updates `w` and `velocity`, which starts as zeros, as PyTorch's SGD without dampening."""
    Call(
        "sgd_step",
        {"w": w, "dw": dw, "velocity": velocity, "rate": rate, "scale": scale},
        {"w": w, "velocity": velocity},
        {"momentum": momentum, "weight_decay": weight_decay, "nesterov": nesterov},
    ).run()


def adamw_step(
    w: Array,
    dw: Array,
    mean: Array,
    square: Array,
    rate: Array | float,
    scale: Array | float = 1.0,
    *,
    step: Array | float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.01,
) -> None:
    """Updates `w` and the gradient's averages `mean` and `square`, as PyTorch's AdamW.

    The averages start as zeros, and the first `step` is number 1.
    """
    averages = {"mean": mean, "square": square}
    Call(
        "adamw_step",
        {"w": w, "dw": dw, **averages, "rate": rate, "scale": scale, "step": step},
        {"w": w, **averages},
        {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "weight_decay": weight_decay},
    ).run()

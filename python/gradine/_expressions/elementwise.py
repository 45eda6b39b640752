"""Operators that treat each element alone. Arithmetic is among the methods of `Var`."""

import math

from .._types import GeluForm
from .._var import Operand, Var, expression

__all__ = [
    "abs",
    "clip",
    "erf",
    "exp",
    "gelu",
    "hard_sigmoid",
    "hard_swish",
    "leaky_relu",
    "log",
    "maximum",
    "minimum",
    "prelu",
    "relu",
    "relu6",
    "sigmoid",
    "silu",
    "sqrt",
    "tanh",
]


@expression
def relu(x: Operand) -> Var:
    """max(x, 0)."""


@expression
def relu6(x: Operand) -> Var:
    """min(max(x, 0), 6)."""


@expression
def leaky_relu(x: Operand, slope: float = 0.01) -> Var:
    """x above 0, and slope·x elsewhere."""


@expression
def sigmoid(x: Operand) -> Var:
    """1 / (1 + e⁻ˣ)."""


@expression
def tanh(x: Operand) -> Var:
    """The hyperbolic tangent."""


@expression
def silu(x: Operand) -> Var:
    """x·sigmoid(x), also known as swish."""


@expression
def gelu(x: Operand, form: GeluForm = "erf") -> Var:
    """x·Φ(x), where Φ is the normal distribution function, or its approximation by tanh."""


@expression
def hard_sigmoid(x: Operand) -> Var:
    """relu6(x + 3) / 6."""


@expression
def hard_swish(x: Operand) -> Var:
    """x·hard_sigmoid(x)."""


@expression
def clip(x: Operand, min: float = -math.inf, max: float = math.inf) -> Var:
    """Limits `x` to the bounds."""


@expression
def abs(x: Operand) -> Var:
    """The absolute value."""


@expression
def exp(x: Operand) -> Var:
    """eˣ."""


@expression
def log(x: Operand) -> Var:
    """The natural logarithm."""


@expression
def sqrt(x: Operand) -> Var:
    """The square root."""


@expression
def erf(x: Operand) -> Var:
    """The error function."""


@expression
def prelu(x: Operand, slope: Operand) -> Var:
    """`leaky_relu` with a learned slope: one value, or one for each channel on axis 1."""


@expression
def maximum(a: Operand, b: Operand) -> Var:
    """The greater, or NaN if either is. Equal operands get half of the gradient each."""


@expression
def minimum(a: Operand, b: Operand) -> Var:
    """The lesser, or NaN if either is. Equal operands get half of the gradient each."""

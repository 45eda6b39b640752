"""Operators that treat each element alone. The inputs `a` and `b` broadcast by NumPy's rule."""

import math
from typing import NamedTuple

from .._types import Array, GeluForm, Result
from ._call import Out, kernel

__all__ = [
    "BinaryGradients",
    "PreluGradients",
    "abs",
    "abs_backward",
    "add",
    "clip",
    "clip_backward",
    "div",
    "div_backward",
    "erf",
    "erf_backward",
    "exp",
    "gelu",
    "gelu_backward",
    "hard_sigmoid",
    "hard_sigmoid_backward",
    "hard_swish",
    "hard_swish_backward",
    "leaky_relu",
    "leaky_relu_backward",
    "log",
    "maximum",
    "maximum_backward",
    "minimum",
    "minimum_backward",
    "mul",
    "mul_backward",
    "neg",
    "pow",
    "pow_backward",
    "prelu",
    "prelu_backward",
    "relu",
    "relu6",
    "relu6_backward",
    "relu_backward",
    "sigmoid",
    "sigmoid_backward",
    "silu",
    "silu_backward",
    "sqrt",
    "sqrt_backward",
    "sub",
    "tanh",
    "tanh_backward",
]


class BinaryGradients(NamedTuple):
    da: Result
    db: Result


class PreluGradients(NamedTuple):
    dx: Result
    dslope: Result


@kernel
def relu(x: Array, *, y: Out = None) -> Result:
    """max(x, 0)."""


@kernel
def relu_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `relu`. `x` may be its input or its result. It is 0 at 0."""


@kernel
def relu6(x: Array, *, y: Out = None) -> Result:
    """min(max(x, 0), 6)."""


@kernel
def relu6_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `relu6`. It is 0 at 0 and at 6."""


@kernel
def leaky_relu(x: Array, *, y: Out = None, slope: float = 0.01) -> Result:
    """x above 0, and slope·x elsewhere."""


@kernel
def leaky_relu_backward(x: Array, dy: Array, *, dx: Out = None, slope: float = 0.01) -> Result:
    """The gradient of `leaky_relu`. It is the slope at 0."""


@kernel
def sigmoid(x: Array, *, y: Out = None) -> Result:
    """1 / (1 + e⁻ˣ)."""


@kernel
def sigmoid_backward(y: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `sigmoid`, from its result."""


@kernel
def tanh(x: Array, *, y: Out = None) -> Result:
    """The hyperbolic tangent."""


@kernel
def tanh_backward(y: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `tanh`, from its result."""


@kernel
def silu(x: Array, *, y: Out = None) -> Result:
    """x·sigmoid(x), also known as swish."""


@kernel
def silu_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `silu`."""


@kernel
def gelu(x: Array, *, y: Out = None, form: GeluForm = "erf") -> Result:
    """x·Φ(x), where Φ is the normal distribution function, or its approximation by tanh."""


@kernel
def gelu_backward(x: Array, dy: Array, *, dx: Out = None, form: GeluForm = "erf") -> Result:
    """The gradient of `gelu`."""


@kernel
def hard_sigmoid(x: Array, *, y: Out = None) -> Result:
    """relu6(x + 3) / 6."""


@kernel
def hard_sigmoid_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `hard_sigmoid`. It is 0 at ±3."""


@kernel
def hard_swish(x: Array, *, y: Out = None) -> Result:
    """x·hard_sigmoid(x)."""


@kernel
def hard_swish_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `hard_swish`. It is 0 at -3 and 1 at 3."""


@kernel
def clip(x: Array, *, y: Out = None, min: float = -math.inf, max: float = math.inf) -> Result:
    """Limits `x` to the bounds."""


@kernel
def clip_backward(
    x: Array, dy: Array, *, dx: Out = None, min: float = -math.inf, max: float = math.inf
) -> Result:
    """The gradient of `clip`. It is 1 at either bound."""


@kernel
def neg(x: Array, *, y: Out = None) -> Result:
    """-x. It is its own backward pass."""


@kernel
def abs(x: Array, *, y: Out = None) -> Result:
    """The absolute value."""


@kernel
def abs_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `abs`. It is 0 at 0."""


@kernel
def exp(x: Array, *, y: Out = None) -> Result:
    """eˣ. Its backward pass is `mul(dy, y)`."""


@kernel
def log(x: Array, *, y: Out = None) -> Result:
    """The natural logarithm. Its backward pass is `div(dy, x)`."""


@kernel
def sqrt(x: Array, *, y: Out = None) -> Result:
    """The square root."""


@kernel
def sqrt_backward(y: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `sqrt`, from its result."""


@kernel
def erf(x: Array, *, y: Out = None) -> Result:
    """The error function."""


@kernel
def erf_backward(x: Array, dy: Array, *, dx: Out = None) -> Result:
    """The gradient of `erf`."""


@kernel
def prelu(x: Array, slope: Array, *, y: Out = None) -> Result:
    """`leaky_relu` with a learned slope: one value, or one for each channel on axis 1."""


@kernel
def prelu_backward(
    x: Array, slope: Array, dy: Array, *, dx: Out = True, dslope: Out = True
) -> PreluGradients:
    """The gradients of `prelu`."""


@kernel
def add(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """a + b. The gradient of each is `sum_to` of dy."""


@kernel
def sub(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """a - b. The gradient of `a` is `sum_to` of dy, and that of `b` is `neg` of such a sum."""


@kernel
def mul(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """a·b."""


@kernel
def mul_backward(
    a: Array | float, b: Array | float, dy: Array, *, da: Out = True, db: Out = True
) -> BinaryGradients:
    """The gradients of `mul`."""


@kernel
def div(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """a / b."""


@kernel
def div_backward(
    a: Array | float, b: Array | float, dy: Array, *, da: Out = True, db: Out = True
) -> BinaryGradients:
    """The gradients of `div`."""


@kernel
def maximum(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """The greater, or NaN if either is."""


@kernel
def maximum_backward(
    a: Array | float, b: Array | float, dy: Array, *, da: Out = True, db: Out = True
) -> BinaryGradients:
    """The gradients of `maximum`. Equal inputs get half each."""


@kernel
def minimum(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """The lesser, or NaN if either is."""


@kernel
def minimum_backward(
    a: Array | float, b: Array | float, dy: Array, *, da: Out = True, db: Out = True
) -> BinaryGradients:
    """The gradients of `minimum`. Equal inputs get half each."""


@kernel
def pow(a: Array | float, b: Array | float, *, y: Out = None) -> Result:
    """a to the power b."""


@kernel
def pow_backward(
    a: Array | float, b: Array | float, dy: Array, *, da: Out = True, db: Out = True
) -> BinaryGradients:
    """The gradients of `pow`."""

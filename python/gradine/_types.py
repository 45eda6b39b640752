"""The kinds of argument that signatures name."""

import operator
from collections.abc import Sequence
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _core


class Array(Protocol):
    """Any array that DLPack can export: NumPy's, PyTorch's, CuPy's, or a `gradine.Tensor`."""

    def __dlpack__(self, *args: Any, **kwargs: Any) -> Any: ...


#: The array that was passed for this result. Otherwise a new NumPy array, or a `gradine.Tensor`
#: for what NumPy cannot hold: bf16, a blocked layout, a GPU's memory.
Result: TypeAlias = NDArray[Any] | Any
#: "f32", "f64", "f16", "bf16", "i32", "i64", "u8" or "bool", another name such as "fp16", or
#: NumPy's or PyTorch's type.
DType: TypeAlias = DTypeLike | Any
#: A tag such as "nhwc" or "nChw16c", or strides in elements.
Layout: TypeAlias = str | Sequence[int]
Shape: TypeAlias = Sequence[int]
#: One value for all axes, or one for each.
Ints: TypeAlias = int | Sequence[int]
Scales: TypeAlias = float | Sequence[float]
#: As `Ints`, or a pair (begin, end) for each axis, or "same" for ceil(input / stride) outputs.
Padding: TypeAlias = Ints | Sequence[tuple[int, int]] | Literal["same", "valid"]

#: "cpu", "cuda" or "opencl", another name such as "gpu" or "cuda:0", or PyTorch's device.
Device: TypeAlias = str | Any
#: "high", "normal", "f16" or "bf16", or a `DType` for one of the last three: f32 is "normal".
Precision: TypeAlias = str | DType

NUMPY_NAMES = {
    "f32": "float32",
    "f64": "float64",
    "f16": "float16",
    "bf16": "bfloat16",
    "i32": "int32",
    "i64": "int64",
    "u8": "uint8",
    "bool": "bool",
}


def extents(shape: Shape, name: str) -> list[int]:
    """A shape as the binding takes it. Errors call it `name`."""
    try:
        return [operator.index(extent) for extent in shape]
    except TypeError:
        raise TypeError(f"{name} is {shape!r}, expected a sequence of integers") from None


def as_name(value: DType | Device) -> str:
    """A name as it is, and that of NumPy's or PyTorch's type or device."""
    return np.dtype(value).name if isinstance(value, type) else str(value).removeprefix("torch.")


def dtype_name(dtype: DType) -> str:
    """The library's name for a type. Its own names come first: to NumPy, "f16" has 16 bytes."""
    name = _core.dtype_named(as_name(dtype))
    if name is None:
        raise TypeError(f"dtype is {dtype!r}, expected one of {', '.join(NUMPY_NAMES)}")
    return name

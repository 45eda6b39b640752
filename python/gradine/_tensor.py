"""Memory that NumPy cannot describe, and the way between arrays and the library's tensors."""

from collections.abc import Collection
from typing import Any, TypeGuard

import numpy as np
from numpy.typing import NDArray

from . import _core, _scope
from ._types import NUMPY_NAMES, Array, DType, Layout, Result, Shape, dtype_name, extents

_DLPACK_DEVICES = {"cpu": 1, "cuda": 2, "opencl": 4}
_NUMBERS = (int, float, np.integer, np.floating)
_COMPARISONS = {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
#: Of the integer types, the widest first.
_RANGES = {"i64": range(-(2**63), 2**63), "i32": range(-(2**31), 2**31), "u8": range(256)}
FLOATS = ("f64", "f32", "f16", "bf16")


class Described:
    """What tensors and expressions tell of their values."""

    __slots__ = ()

    def _spec(self) -> _core.Spec:
        raise NotImplementedError

    @property
    def shape(self) -> tuple[int, ...]:
        """The logical extents, whatever the layout."""
        return self._spec().shape

    @property
    def dtype(self) -> str:
        """One of "f32", "f64", "f16", "bf16", "i32", "i64", "u8" and "bool"."""
        return self._spec().dtype

    @property
    def layout(self) -> str:
        """A tag such as "nChw16c", or strides as in "@12,4,1". Row-major may be ""."""
        return self._spec().layout

    @property
    def device(self) -> str:
        """One of "cpu", "cuda" and "opencl"."""
        return self._spec().device

    def __repr__(self) -> str:
        return f"<gradine.{type(self).__name__} {self._spec()}>"


class Tensor(Described):
    """An array that may be bf16, blocked or on a GPU. Only kernels and `wrap` make one.

    Every kernel takes one, and `torch.from_dlpack` takes one that is not blocked, without a copy.
    """

    __slots__ = ("_handle", "_lender")

    def __init__(self, handle: _core.Tensor, lender: object = None) -> None:
        self._handle = handle
        self._lender = lender

    def _spec(self) -> _core.Spec:
        return self._handle

    def read(self, dtype: DType = None) -> NDArray[Any]:
        """A copy as a row-major NumPy array, of `dtype` or the tensor's own, with f32 for bf16."""
        return read(self._handle, dtype)

    def __array__(self, dtype: DType = None, copy: bool | None = None) -> NDArray[Any]:
        shared = _fits_numpy(self._handle)
        if copy is False and not shared:
            raise ValueError(f"NumPy can hold {self._handle} only as a copy")
        values = to_result(self._handle) if shared else self.read()
        return values.copy() if copy and shared else values  # NumPy converts it to `dtype`.

    def __dlpack__(self, **kwargs: Any) -> Any:
        return self._handle.export().__dlpack__(**kwargs)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _DLPACK_DEVICES[self.device], 0


def wrap(array: Array, shape: Shape, layout: Layout | None = None, dtype: DType = None) -> Tensor:
    """A view of a contiguous array's memory as a tensor of this shape, layout and type.

    This is the way in for blocked layouts, and for bf16 bits in an array of bytes.
    """
    memory = borrow(array, "wrap: array")
    name = memory.dtype if dtype is None else dtype_name(dtype)
    spec = _core.Spec(extents(shape, "wrap: shape"), name, layout, memory.device)
    return Tensor(memory.reinterpret(spec), lender_of(array))


def lender_of(array: object) -> object:
    """The caller's array whose memory this is: itself, unless `wrap` made it."""
    return array._lender if isinstance(array, Tensor) else array


def to_handle(array: object, name: str, writable: bool = False) -> _core.Tensor:
    """The library's view of an array. Errors call it `name`."""
    if array is None:
        raise TypeError(f"{name} is None, expected an array")
    if isinstance(array, np.generic) and not writable:
        array = np.asarray(array)
    handle = _core.Tensor(array._handle if isinstance(array, Tensor) else array, name, writable)
    place = getattr(array, "__dlpack_device__", None) if handle.device == "cuda" else None
    if place is not None and place()[1] != 0:
        raise NotImplementedError(f"{name} is not on GPU 0; choose one by CUDA_VISIBLE_DEVICES")
    return handle


def borrow(array: object, name: str) -> _core.Tensor:
    """The same, and writable if the array is."""
    try:
        return to_handle(array, name, writable=True)
    except (TypeError, ValueError):
        return to_handle(array, name)


def is_number(value: object) -> TypeGuard[float]:
    return isinstance(value, _NUMBERS)


def _number_type(op: str, number: float, others: Collection[str]) -> str:
    floats = [dtype for dtype in FLOATS if dtype in others]
    is_whole = isinstance(number, int | np.integer)
    if op in _COMPARISONS:
        # Rounded as a floating operand was, so that an f16 0.1 equals 0.1, and otherwise exact.
        return (
            floats[0] if floats else "i64" if is_whole and int(number) in _RANGES["i64"] else "f64"
        )
    if floats or not others or not is_whole or op == "div":
        return "f64" if "f64" in others else "f32"
    if isinstance(number, bool):
        return "bool"
    dtype = next((dtype for dtype in _RANGES if dtype in others), "i64")
    if int(number) not in _RANGES[dtype]:
        raise OverflowError(f"{op}: {number} is out of range for {dtype}")
    return dtype


def from_number(op: str, number: float, others: Collection[str], device: str) -> _core.Tensor:
    """A Python number as an input of `op` beside others of these types, which it does not widen."""
    dtype = _number_type(op, number, others)
    exact = np.asarray(float(number) if dtype in FLOATS else int(number))
    return converted(to_handle(exact, op), dtype, device)


def from_values(values: object, name: str, dtype: str | None = None) -> _core.Tensor:
    """As `to_handle`, but also of numbers and lists, which stay exact if bound for a `dtype`."""
    if type(values) not in (bool, int, float) and not isinstance(values, list | tuple):
        return to_handle(values, name)
    array = np.asarray(values)
    if dtype is None and (type(values) is int or array.dtype == np.float64):
        array = array.astype(np.float32)
    return to_handle(array, name)


def _fits_numpy(spec: _core.Spec) -> bool:
    return spec.device == "cpu" and spec.dtype != "bf16" and not spec.blocked


def to_result(handle: _core.Tensor) -> Result:
    """The same memory as a NumPy array if NumPy can hold it, and otherwise as a `Tensor`."""
    if not _fits_numpy(handle):
        return Tensor(handle)
    # The buffer protocol names 64-bit integers `long long`, which is not the class `numpy.int64`.
    return np.asarray(handle.export()).view(NUMPY_NAMES[handle.dtype])


def copy_into(source: _core.Tensor, target: _core.Tensor) -> _core.Tensor:
    """Copies between any layouts and types, and returns `target`."""
    plan = _core.Plan("reorder", [source], [target], {}, _scope.current().threads)
    plan.run([source], [target])
    return target


def converted(source: _core.Tensor, dtype: str, device: str) -> _core.Tensor:
    """`source` if it has this type and device, and otherwise a row-major copy that has."""
    if (source.dtype, source.device) == (dtype, device):
        return source
    return copy_into(source, _core.Tensor.empty(_core.Spec(source.shape, dtype, None, device)))


def read(source: _core.Tensor, dtype: DType) -> NDArray[Any]:
    name = source.dtype.replace("bf16", "f32") if dtype is None else dtype_name(dtype)
    if name == "bf16":
        raise TypeError("read: NumPy has no bf16")
    values = np.empty(source.shape, NUMPY_NAMES[name])
    copy_into(source, to_handle(values, "read: the result", writable=True))
    return values

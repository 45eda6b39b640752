"""The body of every kernel call."""

import dataclasses
from collections.abc import Mapping
from typing import Any, TypeAlias, cast

from .. import _autograd, _core, _scope, _tensor
from .._arguments import check_present, spelt
from .._types import Array, Device, DType, Layout, Result, Shape, as_name, dtype_name, extents


@dataclasses.dataclass(frozen=True)
class Request:
    """What `make` and `accumulate` return."""

    output: _core.Output
    array: Array | None = None


#: Where a result goes. The docstring of `gradine.ops` has the table.
Out: TypeAlias = Array | Request | Shape | bool | None


def make(
    shape: Shape | None = None,
    dtype: DType = None,
    layout: Layout | None = None,
    device: Device | None = None,
) -> Request:
    """Has the library make a result, even an optional one. What is left out, it deduces."""
    shape = None if shape is None else extents(shape, "the shape of a result")
    dtype = None if dtype is None else dtype_name(dtype)
    return Request(_core.make(shape, dtype, layout, None if device is None else as_name(device)))


def accumulate(array: Array) -> Request:
    """Has a kernel add its result to `array`."""
    return Request(_core.accumulate(_tensor.to_handle(array, "accumulate: array")), array)


def _to_inputs(op: str, inputs: Mapping[str, Any]) -> list[_core.Tensor | None]:
    given = {
        name: _tensor.to_handle(x, f"{op}: {name}")
        for name, x in inputs.items()
        if x is not None and not _tensor.is_number(x)
    }
    if numbers := {name: x for name, x in inputs.items() if _tensor.is_number(x)}:
        others = [x.dtype for x in given.values()]
        device = next((x.device for x in given.values()), "cpu")
        given |= {name: _tensor.from_number(op, x, others, device) for name, x in numbers.items()}
    return [given.get(name) for name in inputs]


def _to_request(out: Out) -> Request | Array | None:
    if out is None or isinstance(out, bool):
        return make() if out else None
    return make(out) if isinstance(out, tuple | list) else cast("Request | Array", out)


class Call:
    """A call that has been checked and planned, and has touched nothing yet."""

    def __init__(
        self,
        op: str,
        inputs: Mapping[str, Any],
        outputs: Mapping[str, Out],
        options: Mapping[str, Any],
    ) -> None:
        requests = [_to_request(out) for out in outputs.values()]
        self._arrays = [out.array if isinstance(out, Request) else out for out in requests]
        self._sources = _to_inputs(op, inputs)
        self._written = {
            f"{op}: {name}": _tensor.lender_of(array)
            for name, array in zip(outputs, self._arrays, strict=True)
        }
        targets = [
            None if array is None else _tensor.to_handle(array, f"{op}: {name}", writable=True)
            for name, array in zip(outputs, self._arrays, strict=True)
        ]
        wanted = [
            out.output if isinstance(out, Request) else target
            for out, target in zip(requests, targets, strict=True)
        ]
        threads, precision, device = _scope.current()
        self._plan = _core.Plan(
            op, self._sources, wanted, spelt(options), threads, precision, device=device
        )
        self._targets = [
            _core.Tensor.empty(spec) if spec and not target else target
            for spec, target in zip(self._plan.outputs, targets, strict=True)
        ]

    def run(self) -> list[Result]:
        """Runs the kernel. Returns a result for each output, or None if it was skipped."""
        _autograd.require_writable(self._written)
        self._plan.run(self._sources, self._targets)
        _autograd.mark_written(self._written)
        return [
            _tensor.to_result(target) if target and array is None else array
            for target, array in zip(self._targets, self._arrays, strict=True)
        ]


def call(
    op: str, inputs: Mapping[str, Any], outputs: Mapping[str, Out], options: Mapping[str, Any]
) -> list[Result]:
    """Plans and runs. The arguments have the names and the order of the operator's schema."""
    check_present(op, inputs)
    return Call(op, inputs, outputs, options).run()

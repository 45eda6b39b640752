"""`var[key]`, by NumPy's rules, as slices and gathers."""

import operator
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._expressions._irregular import broadcast, concat, gather, permute
from ._var import Var, apply, constant, refuse_expressions

#: What indexes one axis.
_Entry: TypeAlias = int | slice | NDArray[Any] | Var
#: Beyond every axis, whatever it is resized to. The library clamps it.
_FAR = 2**62


def indexed(x: Var, key: object) -> Var:
    """What NumPy's `x[key]` holds."""
    parts = [_parsed(part) for part in (key if isinstance(key, tuple) else (key,))]
    entries = _by_axis(parts, x.shape)
    x = _sliced(x, [entry for entry in entries if entry is not None])
    axis = 0
    arrays: dict[int, Var] = {}
    for entry in entries:
        if isinstance(entry, int):
            x = gather(x, entry, axis)
            continue
        if entry is None:
            x = _with_new_axis(x, axis)
        elif not isinstance(entry, slice):
            arrays[axis] = entry if isinstance(entry, Var) else constant(entry)
        axis += 1
    if not arrays:
        return x
    # The axes of the arrays take their place if they and the integers are neighbours, and
    # otherwise come first.
    picking = [i for i, part in enumerate(parts) if isinstance(part, int | np.ndarray | Var)]
    are_neighbours = picking[-1] - picking[0] + 1 == len(picking)
    return _gathered(x, arrays, min(arrays) if are_neighbours else 0)


def _parsed(part: Any) -> Any:
    """One item of a key: None, `...`, an entry, or a NumPy mask."""
    if part is None or part is Ellipsis or isinstance(part, slice):
        return part
    if isinstance(part, Var):
        if part.dtype == "bool":
            raise IndexError(
                "a mask that is an expression would make the shape depend on its values; "
                "use where(mask, x, 0), or index by mask.read()"
            )
        if part.dtype not in ("i64", "i32", "u8"):
            raise IndexError(f"an index is {part.dtype}, expected an integer type")
        return part
    refuse_expressions(part, "an index")
    array = np.asarray(part)
    if isinstance(part, list | tuple) and array.size == 0:
        return array.astype(np.int64)
    if array.dtype.kind in "iu":
        return array if array.ndim > 0 else int(array)
    if array.dtype.kind == "b" and array.ndim > 0:
        return array
    raise IndexError(
        f"an index is {type(part).__name__} of {array.dtype}, expected an integer, a slice, "
        "None, ..., or an array of integers or booleans"
    )


def _axes_taken(part: Any) -> int:
    if part is None or part is Ellipsis:
        return 0
    return part.ndim if isinstance(part, np.ndarray) and part.dtype == bool else 1


def _by_axis(parts: list[Any], shape: tuple[int, ...]) -> list[_Entry | None]:
    """An entry for each axis that is indexed, and None for each new one."""
    if sum(part is Ellipsis for part in parts) > 1:
        raise IndexError("an index has several ellipses, expected at most one")
    taken = sum(map(_axes_taken, parts))
    if taken > len(shape):
        raise IndexError(f"got indices for {taken} axes, but the shape is {shape}")
    entries: list[_Entry | None] = []
    for part in parts:
        axis = sum(entry is not None for entry in entries)
        if part is Ellipsis:
            entries += [slice(None)] * (len(shape) - taken)
        elif isinstance(part, np.ndarray) and part.dtype == bool:
            if part.shape != (masked := shape[axis : axis + part.ndim]):
                raise IndexError(f"a mask has shape {part.shape}, expected {masked}")
            entries += [np.ascontiguousarray(indices) for indices in part.nonzero()]
        elif isinstance(part, int | np.ndarray):
            _check_range(np.asarray(part), axis, shape)
            entries.append(part if isinstance(part, int) else part.astype(np.int64))
        else:
            entries.append(part)
    return entries


def _check_range(indices: NDArray[Any], axis: int, shape: tuple[int, ...]) -> None:
    for index in (int(indices.min()), int(indices.max())) if indices.size else ():
        if not -shape[axis] <= index < shape[axis]:
            raise IndexError(f"index {index} is out of range for axis {axis} of {shape}")


def _sliced(x: Var, entries: list[_Entry]) -> Var:
    def bound(value: Any, default: int) -> int:
        return default if value is None else max(-_FAR, min(operator.index(value), _FAR))

    options: dict[str, list[int]] = {"axes": [], "begin": [], "end": [], "step": []}
    for axis, entry in enumerate(entries):
        if isinstance(entry, slice):
            step = bound(entry.step, 1)
            last = _FAR if step > 0 else -_FAR
            cut = bound(entry.start, -last), bound(entry.stop, last), step
            if cut != (-_FAR, _FAR, 1):
                for values, value in zip(options.values(), (axis, *cut), strict=True):
                    values.append(value)
    return apply("slice", {"x": x}, options)[0] if options["axes"] else x


def _with_new_axis(x: Var, axis: int) -> Var:
    """The axes before it still follow a resize, and so does a single one after it."""
    after = x.shape[axis:]
    shape = (1, -1) if len(after) == 1 else (1, *after)
    return apply("reshape", {"x": x}, {"keep": axis, "shape": shape})[0]


def _gathered(x: Var, arrays: dict[int, Var], place: int) -> Var:
    """Indexes these axes together. The axes of the indices start at `place` in the result."""
    shapes = [indices.shape for indices in arrays.values()]
    try:
        shape = np.broadcast_shapes(*shapes)
    except ValueError:
        raise IndexError(f"the indices have the shapes {shapes}, which do not broadcast") from None
    if len(arrays) == 1:
        ((start, indices),) = arrays.items()
        y = gather(x, indices, start)
    else:
        whole = [
            each if each.shape == shape else broadcast(each, shape) for each in arrays.values()
        ]
        tuples = concat([_with_new_axis(each, len(shape)) for each in whole], -1)
        x = _permuted(x, [*arrays, *(axis for axis in range(x.ndim) if axis not in arrays)])
        start, y = 0, apply("gather_nd", {"x": x, "indices": tuples})[0]
    picked = range(start, start + len(shape))
    others = [axis for axis in range(y.ndim) if axis not in picked]
    return _permuted(y, [*others[:place], *picked, *others[place:]])


def _permuted(x: Var, order: list[int]) -> Var:
    return x if order == sorted(order) else permute(x, order)

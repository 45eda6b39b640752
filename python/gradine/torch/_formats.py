"""Hides from a model's code that its activations have become channels-last.

Memory that is channels-last, where PyTorch would have made it contiguous, is marked. Few functions
can tell the difference: `view` may fail, `reshape` and `contiguous` may copy where they aliased or
the reverse, and some show the strides or draw random numbers in memory order. Each is given its
old meaning here.
"""

import weakref
from collections.abc import Callable, Iterable, Sequence
from math import prod
from typing import Any, NamedTuple

import torch
from torch import Tensor, UntypedStorage
from torch.nn import functional

from gradine.torch._arguments import is_channels_last

Function = Callable[..., Any]


class _Mark(NamedTuple):
    """Of the tensor that fills a marked storage."""

    shape: Sequence[int]
    strides: Sequence[int]
    #: That tensor and its views.
    tensors: list["weakref.ref[Tensor]"]


_marks: "weakref.WeakKeyDictionary[UntypedStorage, _Mark]" = weakref.WeakKeyDictionary()


def _storage_of(x: Any) -> UntypedStorage | None:
    """None for what is no tensor, or a tensor without plain memory."""
    is_plain = type(x) is Tensor and torch._C._has_storage(x) and not x.is_nested
    return x.untyped_storage() if is_plain else None


def _mark_of(x: Any) -> _Mark | None:
    storage = _storage_of(x)
    return None if storage is None else _marks.get(storage)


def is_marked(x: Any) -> bool:
    return _mark_of(x) is not None


def mark(y: Tensor) -> Tensor:
    """Notes that PyTorch would have made the new tensor `y` contiguous."""
    if not y.is_contiguous():
        _marks[y.untyped_storage()] = _Mark(y.shape, y.stride(), [weakref.ref(y)])
    return y


def _twin(x: Tensor, mark: _Mark) -> Tensor:
    """A tensor without data that has the strides which `x` would have had in PyTorch."""
    contiguous = [prod(mark.shape[axis + 1 :]) for axis in range(len(mark.shape))]
    axes = zip(mark.strides, mark.shape, contiguous, strict=True)
    # An axis of x steps along the outermost axis of the memory whose stride divides its own.
    steps = sorted(((ours, theirs) for ours, n, theirs in axes if n > 1), reverse=True)
    strides = [next((s // a * b for a, b in steps if s % a == 0), s) for s in x.stride()]
    return torch.empty_strided(x.shape, strides, device="meta")


def _would_be_row_major(x: Tensor, mark: _Mark) -> bool:
    """Whether the axes of `x` would have been in order in memory, perhaps with gaps."""
    if x.stride() == mark.strides:
        return True
    strides = [s for s, n in zip(_twin(x, mark).stride(), x.shape, strict=True) if s and n > 1]
    return strides == sorted(strides, reverse=True)


def inherit(result: Any, operands: Sequence[Any]) -> None:
    """Marks what a function has made in the format of a marked operand, and notes views."""
    for y in result if isinstance(result, (tuple, list)) else (result,):
        if (storage := _storage_of(y)) is None:
            continue
        if own := _marks.get(storage):
            own.tensors.append(weakref.ref(y))
        elif not y.is_contiguous() and _follows_marked(y, operands):
            mark(y)


def _follows_marked(y: Tensor, operands: Sequence[Any]) -> bool:
    """An elementwise result follows its first strided operand, and `cat` any contiguous one."""
    for x in operands:
        if isinstance(x, (tuple, list)) and any(_follows_marked(y, (each,)) for each in x):
            return True
        if isinstance(x, Tensor) and x.dim() == y.dim() and not x.is_contiguous():
            return (own := _mark_of(x)) is not None and _would_be_row_major(x, own)
    return False


def convert_in_place(values: Iterable[Any]) -> None:
    """Makes those marked tensors contiguous that share their memory with no other."""
    for x in values:
        own = _mark_of(x)
        alive = {id(y) for ref in own.tensors if (y := ref()) is not None} if own else None
        if own and alive == {id(x)} == {id(own.tensors[0]())}:
            x.data = x.detach().contiguous()


@torch.utils.hooks.unserializable_hook
def _as_contiguous(gradient: Tensor | None) -> Tensor | None:
    return gradient if gradient is None else gradient.contiguous()


def keep_gradient_contiguous(x: Tensor) -> None:
    """Has the gradient of a contiguous image come back contiguous."""
    if _storage_of(x) is None or not (x.requires_grad and x.is_cpu) or x.dim() not in (4, 5):
        return
    if x.is_contiguous() and _as_contiguous not in (x._backward_hooks or {}).values():
        x.register_hook(_as_contiguous)


class _Place:
    """Where a tensor lies. It keeps no memory alive."""

    def __init__(self, x: Tensor) -> None:
        self.storage = weakref.ref(x.untyped_storage())
        self._base = weakref.ref(x if x._base is None else x._base)
        self._geometry = x.shape, x.stride(), x.storage_offset()
        self._dtype = x.dtype
        self._version = None if x.is_inference() else x._version

    def data(self) -> Tensor | None:
        """The memory, outside autograd."""
        storage, (shape, strides, offset) = self.storage(), self._geometry
        if storage is None:
            return None
        return torch.empty(0, dtype=self._dtype).set_(storage, offset, shape, strides)

    def tensor(self) -> Tensor | None:
        """None once neither the tensor nor a view of it is left."""
        if self._version is None:  # Views of inference tensors do not hold their base.
            return self.data()
        base = self._base()
        if base is None or base.untyped_storage() is not self.storage():
            return None
        is_whole = (base.shape, base.stride(), base.storage_offset()) == self._geometry
        return base if is_whole else base.as_strided(*self._geometry)

    def may_have_changed(self) -> bool:
        """Since this was last asked."""
        base = self._base()
        if self._version is None or base is None:
            return self._version is None
        before, self._version = self._version, base._version
        return before != self._version


class Copies:
    """The copies that stand in for aliases. A write to either side is repeated on the other."""

    def __init__(self) -> None:
        self._pairs: list[tuple[_Place, _Place]] = []

    def link(self, source: Tensor, copy: Tensor) -> Tensor:
        self._pairs = [(a, b) for a, b in self._pairs if None not in (a.storage(), b.storage())]
        self._pairs.append((_Place(source), _Place(copy)))
        return copy

    def as_in_pytorch(self, x: Tensor) -> Tensor:
        """`x`, or a contiguous stand-in if that is what PyTorch would have had."""
        own = _mark_of(x)
        if own is None or x.is_contiguous() or not _would_be_row_major(x, own):
            return x
        return self.link(x, x.contiguous())

    def synchronize(self, x: Any, is_certain: bool = False, done: Sequence[object] = ()) -> None:
        """Repeats what may have been written to `x`, other than across the pairs in `done`."""
        storage = _storage_of(x) if self._pairs else None
        for pair in self._pairs if storage is not None else ():
            for source, target in pair, pair[::-1]:
                if source.storage() is storage and pair not in done:
                    if source.may_have_changed() or is_certain:
                        self._repeat(source, target, (*done, pair))

    def _repeat(self, source: _Place, target: _Place, done: Sequence[object]) -> None:
        values, stale = source.tensor(), target.tensor()
        if values is None:  # It was written through `.data`.
            values, stale = source.data(), target.data()
        if values is not None and stale is not None:
            stale.copy_(values.reshape(stale.shape))
            self.synchronize(stale, done=done)
            target.may_have_changed()


def _view(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    x, *rest = args
    try:
        return func(*args, **kwargs)
    except RuntimeError:
        # Also what is not marked may owe its strides to a tensor that was.
        if _storage_of(x) is None or x.is_contiguous() or not x.is_cpu:
            raise
    copy = x.contiguous()
    y = func(copy, *rest, **kwargs)
    copies.link(x, copy)
    return y


def _can_view(x: Tensor, shape: Sequence[int]) -> bool:
    try:
        x.view(shape)
    except RuntimeError:
        return False
    return True


def _alias_or_copy(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    """For `reshape`, `contiguous` and their kin, which do either."""
    y = func(*args, **kwargs)
    if not args or "memory_format" in kwargs or (own := _mark_of(x := args[0])) is None:
        return y
    twin = _twin(x, own)
    should_alias = twin.is_contiguous() if func in _CONTIGUOUS else _can_view(twin, y.shape)
    if y.untyped_storage() is x.untyped_storage():
        return y if should_alias else y.clone(memory_format=torch.contiguous_format)
    return copies.link(x, y) if should_alias else y


def _show_memory(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    convert_in_place(args[:1])
    return func(*args, **kwargs)


def _use_strides(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    convert_in_place(args)
    return _in_memory_order(func, args, kwargs, copies)


def _in_memory_order(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    converted = [copies.as_in_pytorch(x) for x in args]
    result = func(*converted, **kwargs)
    for x in converted:
        copies.synchronize(x)
    return result


def _dropout(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    if kwargs.get("training", True) and kwargs.get("p", 1) != 0:
        return _in_memory_order(func, args, kwargs, copies)
    return func(*args, **kwargs)


def _register_hook(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    x, hook = args
    own = _mark_of(x)
    if _would_be_row_major(x, own) if own else not is_channels_last(x) and x.is_contiguous():
        return func(x, lambda gradient: hook(_as_contiguous(gradient)))
    return func(x, hook)


_CONTIGUOUS = Tensor.contiguous, Tensor.ravel, torch.ravel
_RESHAPES = Tensor.reshape, Tensor.reshape_as, Tensor.flatten, torch.reshape, torch.flatten
_STRIDED = Tensor.stride, Tensor.as_strided, torch.as_strided, torch.view_as_complex
_RANDOM = (
    *(Tensor.bernoulli, Tensor.bernoulli_, Tensor.normal_, Tensor.uniform_, Tensor.exponential_),
    *(torch.bernoulli, torch.normal, torch.rand_like, torch.randn_like, torch.randint_like),
    *(torch.dropout, functional.rrelu, functional.gumbel_softmax),
)
_SPECIAL: dict[Any, Function] = {
    **dict.fromkeys((Tensor.view, Tensor.view_as), _view),
    **dict.fromkeys(_CONTIGUOUS + _RESHAPES, _alias_or_copy),
    **dict.fromkeys((Tensor.is_contiguous, Tensor.data_ptr, Tensor.numpy), _show_memory),
    **dict.fromkeys(_STRIDED, _use_strides),
    **dict.fromkeys(_RANDOM, _in_memory_order),
    **dict.fromkeys((functional.dropout, functional.alpha_dropout), _dropout),
    Tensor.register_hook: _register_hook,
}


_READ_ONLY = "requires_grad_", "detach_", "share_memory_", "__get__", "__getitem__", "__pos__"


def _is_foreign(func: Any) -> bool:
    """Whether this is an operator of an extension, which may expect contiguous tensors."""
    is_operator = isinstance(func, (torch._ops.OpOverloadPacket, torch._ops.OpOverload))
    return is_operator and not str(func).startswith(("aten.", "gradine."))


def call(func: Function, args: Any, kwargs: Any, copies: Copies) -> Any:
    """Calls one of PyTorch's functions, to the effect that it would have had without the marks."""
    special = _SPECIAL.get(func) or (_in_memory_order if _is_foreign(func) else None)
    result = special(func, args, kwargs, copies) if special else func(*args, **kwargs)
    if args and (result is args[0] or func is Tensor.__setitem__):
        # A write through `.data` does not show in the version.
        name = getattr(func, "__name__", "")
        copies.synchronize(args[0], is_certain=name.endswith("_") and name not in _READ_ONLY)
    elif kwargs.get("out") is not None:
        copies.synchronize(result)
    else:
        inherit(result, args)
    return result

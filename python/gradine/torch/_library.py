"""Registers operators as ``torch.ops.gradine``, with fake tensors, autograd and autocast."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import DispatchKey, DispatchKeySet, Tensor
from torch._C import _dispatch_keys, _dispatch_tls_local_include_set, _is_any_autocast_enabled

from gradine.torch._autograd import Gradient, untraced, with_autograd
from gradine.torch._launch import Body, launch, slot_for

# Takes the first argument, and gives the type for the floating tensors, or None to leave them.
Autocast = Callable[[Tensor], torch.dtype | None]

_library = torch.library.Library("gradine", "DEF")
# A result's memory format follows its operands', so the compiler must keep theirs.
_TAGS = (torch.Tag.pt2_compliant_tag, torch.Tag.needs_fixed_stride_order)
_DEVICES = ("CPU", "CUDA")
#: The body of each operator, from which the back end of `torch.compile` makes expressions.
BODIES: dict[Any, Body] = {}


def _bits(*names: str) -> int:
    keys = DispatchKeySet(DispatchKey.ADInplaceOrView)
    for name in names:
        keys = keys.add(getattr(DispatchKey, name))
    return keys.raw_repr()


# The dispatch keys of a thread in no mode, and of an ordinary dense tensor.
_PLAIN_THREAD = _bits("BackendSelect")
_PLAIN_TENSORS = {_bits(device, "Autograd" + device, "Autocast" + device) for device in _DEVICES}
_PLAIN_CLASSES = (Tensor, torch.nn.Parameter)


# Inference mode makes tensors that lack autograd's keys.
_DENSE_TENSORS = _PLAIN_TENSORS | {
    DispatchKeySet(getattr(DispatchKey, d)).add(getattr(DispatchKey, "Autocast" + d)).raw_repr()
    for d in _DEVICES
}


def is_dense(tensor: Tensor) -> bool:
    """Whether a tensor is plain memory on a device that we serve."""
    return type(tensor) in _PLAIN_CLASSES and _dispatch_keys(tensor).raw_repr() in _DENSE_TENSORS


def _is_plain(tensors: Sequence[Tensor | None]) -> bool:
    """Whether the dispatcher would only hand the call back to us, with nobody watching."""
    if (
        torch.compiler.is_compiling()
        or _dispatch_tls_local_include_set().raw_repr() != _PLAIN_THREAD
        or _is_any_autocast_enabled()
        or torch.autograd._profiler_enabled()
        or torch.overrides.has_torch_function(tensors)
    ):
        return False
    for tensor in tensors:
        if tensor is not None and (
            type(tensor) not in _PLAIN_CLASSES
            or _dispatch_keys(tensor).raw_repr() not in _PLAIN_TENSORS
        ):
            return False
    return True


def _autocast_kernel(op: Any, autocast: Autocast, *args: Any) -> Any:
    dtype = autocast(args[0])

    def cast(arg: Any) -> Any:
        floating = isinstance(arg, Tensor) and arg.is_floating_point()
        return arg.to(dtype) if dtype and floating and arg.dtype != torch.float64 else arg

    with torch.autocast(args[0].device.type, enabled=False):
        return op(*map(cast, args))


def _below_autograd(op: Any, keys: DispatchKeySet, args: Sequence[Any]) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return op.redispatch(keys & torch._C._after_autograd_keyset, *args)


def _for_each_gradient(op: Any, dy: Tensor, *args: Any) -> Any:
    """A backward operator under `is_grads_batched`, whose own loop takes no optional results."""
    level = torch._C._vmapmode_increment_nesting() - 1
    torch._C._vmapmode_decrement_nesting()
    rows = [op(each, *args) for each in torch._remove_batch_dim(dy, level, 0, 0)]

    def stacked(column: Sequence[Any]) -> Tensor | None:
        return None if column[0] is None else torch._add_batch_dim(torch.stack(column), 0, level)

    if isinstance(rows[0], Tensor):
        return stacked(rows)
    return tuple(map(stacked, zip(*rows, strict=True)))


def _register(
    schema: str, gradient: Gradient | None, autocast: Autocast | None, body: Body
) -> Callable[..., Any]:
    name = _library.define(schema, tags=_TAGS)
    op = getattr(torch.ops.gradine, name).default
    BODIES[op] = body
    tensor_count = sum("Tensor" in str(argument.type) for argument in op._schema.arguments)
    differentiably = with_autograd(name, body, tensor_count, gradient)

    def autograd_kernel(keys: DispatchKeySet, *args: Any) -> Any:
        return differentiably(partial(_below_autograd, op, keys), args)

    torch.library.register_fake(op, partial(body, lambda *_, **__: None), lib=_library)
    _library.impl(name, untraced(autograd_kernel), "Autograd", with_keyset=True)
    if name.endswith("_backward"):
        _library.impl(name, partial(_for_each_gradient, op), "Batched")
    for device in _DEVICES:
        _library.impl(name, untraced(partial(launch, body, tensor_count)), device)
        if autocast:
            _library.impl(name, partial(_autocast_kernel, op, autocast), "Autocast" + device)

    def call(*args: Any) -> Any:
        # Each pass through the dispatcher converts all arguments to C++ and back, which takes
        # longer than the rest of a small call. Where there is a recipe, it has checked their types.
        tensors = args[:tensor_count]
        if _is_plain(tensors) and (slot := slot_for(body, tensors, args[tensor_count:])):
            return differentiably(slot[0].replay, args)
        return op(*args)

    return call


def define(
    schema: str, gradient: Gradient | None = None, autocast: Autocast | None = None
) -> Callable[[Body], Callable[..., Any]]:
    """Turns a body into the operator of this schema, whose tensors come before its options."""
    return partial(_register, schema, gradient, autocast)

"""Sends the calls of PyTorch's functions to our kernels, on one thread and for one module call."""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._C._autograd import _top_saved_tensors_default_hooks
from torch._C._dynamo.eval_frame import get_eval_frame_callback
from torch.autograd import forward_ad
from torch.fx import _symbolic_trace
from torch.overrides import (
    TorchFunctionMode,
    _get_current_function_mode_stack,
    _pop_mode,
    _push_mode,
)
from torch.utils._device import DeviceContext

from gradine.torch import _formats
from gradine.torch._errors import REFUSALS
from gradine.torch._library import is_dense
from gradine.torch._replacements import Replacement, replacement_for
from gradine.torch._report import Report

# Runs the body of a Python function with a mode still on. Older versions of PyTorch lack it.
_redispatch = getattr(torch.overrides, "redispatch_function", None)
_is_fx_tracing = (
    getattr(_symbolic_trace, "is_fx_symbolic_tracing", None) or _symbolic_trace.is_fx_tracing
)


@dataclass(frozen=True, eq=False)
class Settings:
    """The arguments of one call of `accelerate`. Pickles refer to this class."""

    report: Report
    precision: str | None
    excluded_functions: frozenset[str]
    cuda_convolutions: bool
    channels_last: bool
    is_excluded: bool = False


def _saving_state() -> tuple[Any, bool]:
    """Changes on entry to a checkpoint, and to the `forward` of an `autograd.Function`.

    The former sets hooks for saved tensors. The latter turns forward-mode gradients off, as
    otherwise only inference mode does.
    """
    is_outside_function = torch._C._is_fwd_grad_enabled() or torch.is_inference_mode_enabled()
    return _top_saved_tensors_default_hooks(True), is_outside_function


def transform_at_work() -> str | None:
    """What is recording or transforming this thread's calls, and so must see PyTorch's own."""
    if torch.compiler.is_compiling() or get_eval_frame_callback():
        return "compiled or exported"
    if torch._C._get_tracing_state() or _is_fx_tracing():
        return "traced"
    if torch._C._are_functorch_transforms_active():
        return "under torch.func"
    if forward_ad._current_level >= 0:
        return "forward-mode differentiation"
    modes = _get_current_function_mode_stack()
    if torch._C._len_torch_dispatch_stack() or not all(isinstance(m, DeviceContext) for m in modes):
        return "under a mode, such as a FLOP counter"
    return None


def innermost() -> "Redirection | None":
    for depth in reversed(range(torch._C._len_torch_function_stack())):
        if type(mode := torch._C._get_function_stack_at(depth)) is Redirection:
            return mode
    return None


def _set_modes(modes: Sequence[Any]) -> None:
    while torch._C._len_torch_function_stack():
        _pop_mode()
    for mode in modes:
        _push_mode(mode)


class Redirection(TorchFunctionMode):
    """In a module that has hooks, results keep PyTorch's formats, since the hooks see them."""

    def __init__(self, settings: Settings, copies: _formats.Copies, is_hooked: bool) -> None:
        super().__init__()
        self.copies = copies
        self.settings = settings
        self._is_hooked = is_hooked
        self._saving_state = _saving_state()

    def _may_run_again(self) -> bool:
        """Whether this is the user's code for a backward pass, where no call is redirected.

        A checkpointed function runs again there, and must then save the same tensors. The
        `backward` of a custom function reads what its `forward` saved, and may `view` it.
        """
        return _saving_state() != self._saving_state

    def extends_to(self, settings: Settings) -> bool:
        """Whether a module with these settings and no hooks can run under this very mode."""
        return settings is self.settings and not self._is_hooked and not self._may_run_again()

    @contextmanager
    def suspended(self) -> Iterator[None]:
        """Other modes stay on, also those that were entered later."""
        modes = _get_current_function_mode_stack()
        _set_modes([mode for mode in modes if mode is not self])
        try:
            yield
        finally:
            _set_modes(modes)

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.compiler.is_dynamo_compiling():
            return func(*args, **kwargs)
        if func is torch.nn.functional.multi_head_attention_forward and _redispatch:
            with self:
                return _redispatch(func, types, args, kwargs)
        if self._may_run_again():
            _formats.convert_in_place(args)
        if replacement := replacement_for(func):
            return self._replace(replacement, func, args, kwargs)
        return _formats.call(func, args, kwargs, self.copies)

    def call_layer(self, layer: Replacement, module: Any, args: Any, kwargs: Any) -> Any:
        """As `__torch_function__`, for a layer of which we replace the whole `forward`."""

        def theirs(*args: Any, **kwargs: Any) -> Any:
            return type(module).forward(*args, **kwargs)

        with self.suspended():
            return self._replace(layer, theirs, (module, *args), kwargs)

    def _obstacle(self, replacement: Replacement, args: Any, kwargs: Any) -> str | None:
        if replacement.name in self.settings.excluded_functions:
            return "excluded"
        if self._may_run_again():
            return "called directly in a checkpoint or a custom autograd function"
        if transform := transform_at_work():
            return transform
        for x in (*args, *kwargs.values()):
            if isinstance(x, Tensor) and not is_dense(x):
                return "a tensor is of a subclass, a layout or a device that Gradine lacks"
            if isinstance(x, Tensor) and x.is_cuda:
                if not replacement.takes_cuda(self.settings.cuda_convolutions, args, kwargs):
                    return "on CUDA"
        return None

    def _replace(
        self, replacement: Replacement, func: Callable[..., Any], args: Any, kwargs: Any
    ) -> Any:
        report = self.settings.report
        if not (obstacle := self._obstacle(replacement, args, kwargs)):
            converts = self.settings.channels_last and not self._is_hooked
            try:
                result = replacement.run(converts, args, kwargs)
            except REFUSALS as error:
                # Without its shapes, so that inputs of ever new sizes add no lines to the report.
                obstacle = re.sub(r"\[[\d, ]+\]", "[…]", str(error).partition("\n")[0])
            else:
                report.taken[replacement.name] += 1
                return result
        result = _formats.call(func, args, kwargs, self.copies)
        report.passed[f"{replacement.name}: {obstacle.removeprefix(replacement.name + ': ')}"] += 1
        return result

"""Which of PyTorch's and torchvision's functions `accelerate` replaces, and by what."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional as theirs

from gradine.torch import _attention, _formats, functional, ops
from gradine.torch._arguments import is_channels_last, per_axis
from gradine.torch._conv import Convolutions
from gradine.torch._norm import traceable_batch_norm
from gradine.torch._sample_norms import rms_norm

Function = Callable[..., Any]

# The size of the result of `nms` depends on data, which only torchvision's operator can declare.
_TRACED: dict[str, Function | None] = {"batch_norm": traceable_batch_norm, "nms": None}


@dataclass(frozen=True)
class Replacement:
    name: str
    function: Function
    #: The format of PyTorch's result: that of the input, always contiguous, or one that ours has.
    their_format: Literal["input", "contiguous", "ours"] = "input"
    #: On CUDA, PyTorch's products and its norms of samples are the vendor's or as good as ours.
    is_for_cuda: bool = True

    def takes_cuda(self, cuda_convolutions: bool, args: Any, kwargs: Any) -> bool:
        return self.is_for_cuda

    def as_traced(self) -> Function | None:
        """What takes the function's place in a graph for our compiler, if anything does."""
        return _TRACED.get(self.name, self.function)

    def run(self, converts: bool, args: Any, kwargs: Any) -> Any:
        """With `converts`, the result may be channels-last where PyTorch's is not."""
        result = self.function(*args, **kwargs)
        if self.their_format == "contiguous":
            return _formats.mark(result) if converts and result.is_cpu else result.contiguous()
        if self.their_format == "input":
            _formats.inherit(result, args or tuple(kwargs.values()))
        return result


@dataclass(frozen=True)
class _Convolution(Replacement):
    """This is where activations become channels-last. Other operators follow their input."""

    #: The same convolution, with a channels-last result.
    converting: Function | None = None

    def takes_cuda(self, cuda_convolutions: bool, args: Any, kwargs: Any) -> bool:
        return cuda_convolutions or (args[6] if len(args) > 6 else kwargs.get("groups", 1)) != 1

    def run(self, converts: bool, args: Any, kwargs: Any) -> Any:
        x, w = (*args, None, None)[:2]
        x, w = kwargs.get("input", x), kwargs.get("weight", w)
        converting = converts and x.is_cpu and self.converting
        y = (converting or self.function)(*args, **kwargs)
        if any(is_channels_last(t) and not _formats.is_marked(t) for t in (x, w)):
            return y
        return _formats.mark(y)


def _convolution(kind: str, axes: int) -> Replacement:
    name = f"{kind}{axes}d"
    converting = getattr(Convolutions(axes, channels_last=True), kind) if axes > 1 else None
    return _Convolution(name, getattr(functional, name), converting=converting)


def _interpolate(
    input: Tensor, size: Any = None, scale_factor: Any = None, mode: str = "nearest", **options: Any
) -> Tensor:
    """Where PyTorch's choice of the nearest pixel follows no one rule, it is left to PyTorch."""
    factors = [] if scale_factor is None else per_axis("", "", scale_factor, input.dim() - 2)
    is_fractional = any(f % 1 for f in factors) and not options.get("recompute_scale_factor")
    if mode == "nearest-exact" or (mode == "nearest" and is_fractional):
        raise NotImplementedError("PyTorch may pick another nearest pixel")
    return functional.interpolate(input, size, scale_factor, mode, **options)


def _instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> Tensor:
    if running_mean is not None or running_var is not None or not use_input_stats:
        raise NotImplementedError("it has running statistics")
    if input.shape[2:].numel() == 1:
        raise ValueError("a channel has one value")
    return functional.group_norm(input, input.shape[1], weight, bias, eps)


def _with_indices(pool: Function, *args: Any, return_indices: bool = True, **kwargs: Any) -> Any:
    return pool(*args, return_indices=True, **kwargs)


def _give_second_gradient(y: Tensor, reference: Function) -> Tensor:
    """Where a backward pass is itself recorded, has it differentiate `reference` instead.

    That takes the tensors that our operator saved, which are its leading inputs.
    """
    node: Any = y.grad_fn
    if node is None:
        return y
    ours = node.pullback

    def pullback(dy: Tensor, *saved: Tensor | None) -> Any:
        if not torch.is_grad_enabled():
            return ours(dy, *saved)
        # Views, since one tensor may be several inputs, or be computed from another.
        inputs = [x if x is None else x.view_as(x) for x in saved]
        sources = [x for x in inputs if x is not None and x.requires_grad]
        gradients = iter(torch.autograd.grad(reference(*inputs), sources, dy, create_graph=True))
        return [next(gradients) if x is not None and x.requires_grad else None for x in inputs]

    node.pullback = pullback
    return y


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    def reference(*inputs: Any) -> Tensor:
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            return theirs.scaled_dot_product_attention(*inputs, is_causal=is_causal, scale=scale)

    options = attn_mask, dropout_p, is_causal, scale, enable_gqa
    y = _attention.scaled_dot_product_attention(query, key, value, *options)
    # Only PyTorch's fused kernel, which takes four axes, follows the strides of the query.
    y = _give_second_gradient(y, reference)
    return y if y.dim() == 4 else y.contiguous()


def _grid_sample(input: Tensor, grid: Tensor, **options: Any) -> Tensor:
    def reference(x: Tensor, grid: Tensor) -> Tensor:
        return theirs.grid_sample(x, grid.to(x.dtype), **options)

    return _give_second_gradient(functional.grid_sample(input, grid, **options), reference)


def _of_pytorch() -> dict[Any, Replacement]:
    replacements = [
        Replacement("batch_norm", functional.batch_norm),
        Replacement("interpolate", _interpolate),
        Replacement("grid_sample", _grid_sample, "contiguous"),
        Replacement("group_norm", functional.group_norm, is_for_cuda=False),
        Replacement("instance_norm", _instance_norm, "contiguous", is_for_cuda=False),
        Replacement("layer_norm", functional.layer_norm, "ours", is_for_cuda=False),
        Replacement("rms_norm", rms_norm, "ours", is_for_cuda=False),
        Replacement("linear", functional.linear, "ours", is_for_cuda=False),
        Replacement("scaled_dot_product_attention", _attend, "ours", is_for_cuda=False),
    ]
    with_indices = {}
    for axes in 1, 2, 3:
        replacements += [_convolution("conv", axes), _convolution("conv_transpose", axes)]
        for kind in "max", "adaptive_max", "avg", "adaptive_avg", "lp":
            name = f"{kind}_pool{axes}d"
            pool = getattr(functional, name)
            replacements.append(Replacement(name, pool))
            if variant := getattr(theirs, name + "_with_indices", None):
                with_indices[variant] = Replacement(name, partial(_with_indices, pool))
    return {getattr(theirs, each.name): each for each in replacements} | with_indices


_OF_PYTORCH = _of_pytorch()


def _region_pooling(name: str, x: Tensor, rois: Tensor, scale: float, *rest: Any) -> Tensor:
    height, width, *sampling = rest
    return getattr(ops, name)(x, rois, (height, width), scale, *sampling)


@dataclass(frozen=True)
class _FirstOfTwo(Replacement):
    """torchvision's operator has a second result, which only its own backward pass reads."""

    def run(self, converts: bool, args: Any, kwargs: Any) -> Any:
        return super().run(converts, args, kwargs), None

    def as_traced(self) -> Function | None:
        return lambda *args: (self.function(*args), None)


def _deform_conv2d(
    x: Tensor, w: Tensor, offset: Tensor, mask: Tensor, bias: Tensor, *rest: Any
) -> Tensor:
    *window, _, _, use_mask = rest
    stride, padding, dilation = window[0:2], window[2:4], window[4:6]
    masked = mask if use_mask else None
    return ops.deform_conv2d(x, offset, w, bias, stride, padding, dilation, masked)


# By the names of the operators in `torch.ops.torchvision`, whose arguments they take.
_OF_TORCHVISION = {
    each.name: each
    for each in (
        Replacement("nms", ops.nms, "ours"),
        Replacement("deform_conv2d", _deform_conv2d, "contiguous"),
        Replacement("roi_align", partial(_region_pooling, "roi_align"), "contiguous"),
        *[
            _FirstOfTwo(name, partial(_region_pooling, name), "contiguous")
            for name in ("roi_pool", "ps_roi_align", "ps_roi_pool")
        ],
    )
}


def replacement_for(function: Any) -> Replacement | None:
    if type(function) is torch._ops.OpOverloadPacket:
        library, _, name = function._qualified_op_name.partition("::")
        return _OF_TORCHVISION.get(name) if library == "torchvision" else None
    return _OF_PYTORCH.get(function)


@lru_cache(maxsize=1024)
def forward_for(layer: Any) -> Replacement | None:
    """Our `forward` for a class of torchvision's, where that is faster than its parts."""
    if vision := sys.modules.get("torchvision.ops"):
        if layer.forward is vision.FrozenBatchNorm2d.forward:
            return Replacement("batch_norm", ops.FrozenBatchNorm2d.forward)
        if layer.forward is vision.MultiScaleRoIAlign.forward:
            return Replacement("roi_align", ops.MultiScaleRoIAlign.forward, "ours")
    return None

"""The kernel calls whose form is not their operator's. python/generate.py writes all others."""

from collections.abc import Sequence

from .. import _core, _scope, _tensor
from .._arguments import one_word
from .._types import Array, Result
from ._call import Call, Out
from ._generated import slice

__all__ = [
    "adamw_step",
    "batched_nms",
    "concat",
    "concat_backward",
    "einsum",
    "einsum_backward",
    "ema_step",
    "nms",
    "sgd_step",
    "split",
]


def _numbered(name: str, arrays: Sequence[Array]) -> dict[str, Array]:
    return {f"{name}[{i}]": array for i, array in enumerate(arrays)}


def concat(xs: Sequence[Array], axis: int = 0, *, y: Out = None) -> Result:
    """Joins arrays along `axis`, in a type that holds them all."""
    return Call("concat", _numbered("xs", xs), {"y": y}, {"axis": axis}).run()[0]


def concat_backward(dy: Array, earlier: Sequence[Array], axis: int = 0, *, dx: Out) -> Result:
    """The gradient of the input that came after `earlier`. `split` gives all at once."""
    inputs = {"dy": dy, **_numbered("earlier", earlier)}
    return Call("concat_backward", inputs, {"dx": dx}, {"axis": axis}).run()[0]


def split(x: Array, axis: int = 0, *, sizes: Sequence[int] = (), parts: int = 0) -> list[Result]:
    """Copies `x` into pieces of these `sizes`, or into `parts` of ceil(extent / parts)."""
    source = _tensor.to_handle(x, "split: x")
    pieces = _core.split_tensor(source, axis, sizes, parts, *_scope.current())
    return [_tensor.to_result(piece) for piece in pieces]


def einsum(equation: str, *xs: Array, y: Out = None) -> Result:
    """The sum of products that `equation` spells, such as "bij,bjk->bik", as NumPy's."""
    return Call("einsum", _numbered("xs", xs), {"y": y}, {"equation": one_word(equation)}).run()[0]


def einsum_backward(equation: str, dy: Array, *xs: Array, operand: int, dx: Out = None) -> Result:
    """The gradient of `xs[operand]`, whose own values are not read."""
    options = {"equation": one_word(equation), "operand": operand}
    return Call("einsum_backward", {"dy": dy, **_numbered("xs", xs)}, {"dx": dx}, options).run()[0]


def _survivors(op: str, inputs: dict[str, Array], iou_threshold: float) -> Result:
    outputs = {"keep": None, "count": None}
    keep, count = Call(op, inputs, outputs, {"iou_threshold": iou_threshold}).run()
    end = int(_tensor.read(_tensor.to_handle(count, "count"), None))
    return slice(keep, axes=0, end=end)


def nms(boxes: Array, scores: Array, iou_threshold: float = 0.5) -> Result:
    """The i64 indices of the boxes, [R, 4], that survive suppression, from the highest score down.

    A box is dropped if its intersection over union with one that was kept is above the threshold.
    """
    return _survivors("nms", {"boxes": boxes, "scores": scores}, iou_threshold)


def batched_nms(boxes: Array, scores: Array, classes: Array, iou_threshold: float = 0.5) -> Result:
    """`nms` in which a box suppresses only those of its own class. `classes` is [R] integers."""
    inputs = {"boxes": boxes, "scores": scores, "classes": classes}
    return _survivors("batched_nms", inputs, iou_threshold)


def sgd_step(
    w: Array,
    dw: Array,
    velocity: Array,
    rate: Array | float,
    scale: Array | float = 1.0,
    *,
    momentum: float = 0.9,
    weight_decay: float = 0.0,
    nesterov: bool = False,
) -> None:
    """Updates `w` and `velocity`, which starts as zeros, as PyTorch's SGD without dampening.

    `scale` multiplies the gradient.
    """
    Call(
        "sgd_step",
        {"w": w, "dw": dw, "velocity": velocity, "rate": rate, "scale": scale},
        {"w": w, "velocity": velocity},
        {"momentum": momentum, "weight_decay": weight_decay, "nesterov": nesterov},
    ).run()


def adamw_step(
    w: Array,
    dw: Array,
    mean: Array,
    square: Array,
    rate: Array | float,
    scale: Array | float = 1.0,
    *,
    step: Array | float,
    beta1: float = 0.9,
    beta2: float = 0.999,
    epsilon: float = 1e-8,
    weight_decay: float = 0.01,
) -> None:
    """Updates `w` and the gradient's averages `mean` and `square`, as PyTorch's AdamW.

    The averages start as zeros, and the first `step` is number 1.
    """
    averages = {"mean": mean, "square": square}
    Call(
        "adamw_step",
        {"w": w, "dw": dw, **averages, "rate": rate, "scale": scale, "step": step},
        {"w": w, **averages},
        {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "weight_decay": weight_decay},
    ).run()


def ema_step(average: Array, w: Array, share: Array | float) -> None:
    """Moves `average` towards `w` by this `share` of the way."""
    Call("ema_step", {"average": average, "w": w, "share": share}, {"average": average}, {}).run()

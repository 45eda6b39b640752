"""ONNX networks as layers."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from .. import _core, _scope
from .._guard import Graph, exclusive, lent
from .._types import DType, Shape, dtype_name, extents
from .._var import Operand, Var, to_var
from ..nn import Layer
from ..nn._layer import Leaf
from ._state import PathLike, handles_of

__all__ = [
    "OnnxLayer",
    "OnnxModel",
    "parse_onnx",
    "read_model",
    "read_onnx",
    "to_onnx",
    "write_onnx",
]


class OnnxLayer(NamedTuple):
    """A node of the network that computes with the input."""

    #: As in PyTorch where the file tells: "layer1.0.conv1".
    name: str
    #: ONNX's operator, such as "Conv".
    op: str
    #: Frozen ones too.
    parameters: dict[str, Var]
    output: Var
    frozen: bool


def _in_scope(build: Callable[[], Any]) -> Any:
    settings = _scope.innermost.get()
    return build() if settings is None else _core.within(build, *settings)


# A file's metadata may hold any bytes, which must survive the way through a `str`.
_CODEC = "utf-8", "surrogateescape"


class OnnxModel(Layer):
    """A network from `read_onnx`, `parse_onnx` or `to_onnx`, which takes any batch size.

    It starts in training mode. A change to it leaves alone the expressions and the optimisers that
    are already built.
    """

    def __init__(self, handle: _core.OnnxModel) -> None:
        self._handle = handle
        self._graph = Graph()
        #: One object for each parameter, so that sets and `is` know it again.
        self._vars: dict[int | None, Var] = {}
        #: The file's `metadata_props`. What is here is written.
        self.metadata: dict[str, str] = {
            key.decode(*_CODEC): value.decode(*_CODEC) for key, value in handle.metadata()
        }

    @contextlib.contextmanager
    def _held(self, *inputs: Var) -> Iterator[_core.OnnxModel]:
        with exclusive([self._graph, *(x._graph for x in inputs)]):
            self._handle.set_training(self.training)
            yield self._handle

    @contextlib.contextmanager
    def _to_write(self) -> Iterator[_core.OnnxModel]:
        items = self.metadata.items()
        entries = [(str.encode(key, *_CODEC), str.encode(value, *_CODEC)) for key, value in items]
        with self._held() as model:
            model.set_metadata(entries)
            yield model

    def _leaves(self) -> Iterator[Leaf]:
        with self._held() as model:
            trained = set(map(_core.parameter_id, model.parameters()))
            state = model.state()
            fresh = {_core.parameter_id(handle): Var(handle, self._graph) for _, handle in state}
            self._vars = known = {key: self._vars.get(key, var) for key, var in fresh.items()}
        for name, handle in state:
            key = _core.parameter_id(handle)
            yield Leaf(name, known[key], key in trained)

    def forward(self, x: Operand) -> Var:
        """The first output without a final softmax: a classifier's logits, [N, classes]."""
        batch = to_var(x, "the model's input")
        with self._held(batch) as model:
            return Var(_in_scope(lambda: model.call(batch._handle)), self._graph)

    def outputs(self, *inputs: Operand) -> list[Var]:
        """All of the file's outputs, a final softmax too, from all of its inputs, in its order."""
        xs = [to_var(x, f"outputs: input {i}") for i, x in enumerate(inputs)]
        with self._held(*xs) as model:
            made = _in_scope(lambda: model.outputs([x._handle for x in xs]))
        return [Var(handle, self._graph) for handle in made]

    def layers(self, x: Operand | None = None) -> list[OnnxLayer]:
        """In the order in which they run, with their outputs for `x`, or else for one example."""
        xs = [] if x is None else [to_var(x, "layers: x")]
        with self._held(*xs) as model:
            rows = _in_scope(lambda: model.layers(xs[0]._handle if xs else None))
        graph = self._graph
        return [
            OnnxLayer(name, op, {key: Var(w, graph) for key, w in weights}, Var(y, graph), frozen)
            for name, op, weights, y, frozen in rows
        ]

    @property
    def input_shape(self) -> tuple[int, ...]:
        """Of one example of the first input, with -1 for an extent left open. It may be set."""
        with self._held() as model:
            return tuple(model.input_shape())

    @input_shape.setter
    def input_shape(self, example: Shape) -> None:
        with self._held() as model:
            model.set_input_shape(extents(example, "input_shape"))

    @property
    def dtype(self) -> str:
        """Of the parameters: "f32" or "f64"."""
        with self._held() as model:
            return model.dtype()

    @property
    def classes(self) -> int:
        """The outputs of the classifier, which is the last Gemm, MatMul or Conv."""
        with self._held() as model:
            return model.classes()

    @property
    def classifier(self) -> str:
        """Its name among `layers()`."""
        with self._held() as model:
            return model.classifier()

    def replace_classifier(self, classes: int, seed: int = 0) -> None:
        """Draws the classifier anew for this many classes. A network without one gets one."""
        with self._held() as model:
            _in_scope(lambda: model.replace_classifier(classes, seed))

    def freeze(self, name: str, frozen: bool = True) -> None:
        """Takes out of `parameters()` those whose name, or layer's, starts so up to a dot."""
        with self._held() as model:
            model.freeze(name, frozen)

    def freeze_backbone(self) -> None:
        """Freezes all parameters but the classifier's, and the statistics before it."""
        with self._held() as model:
            model.freeze_backbone()

    def freeze_statistics(self, name: str, frozen: bool = True) -> None:
        """Such batch norms use their running statistics in training too, and keep them."""
        with self._held() as model:
            model.freeze_statistics(name, frozen)

    def serialize(self) -> bytes:
        """What `write_onnx` writes."""
        with self._to_write() as model:
            return model.serialize()


def read_onnx(file: PathLike, *, dtype: DType = None, seed: int = 0) -> OnnxModel:
    """Reads a network. Operators that Gradine lacks are a NotImplementedError that lists them.

    `dtype` is f32 or f64, by default that of the first input. `seed` decides what dropout drops.
    """
    name = None if dtype is None else dtype_name(dtype)
    return OnnxModel(_in_scope(lambda: _core.read_onnx(file, name, seed)))


def read_model(
    name: PathLike, *, size: Shape | None = None, dtype: DType = None, seed: int = 0
) -> OnnxModel:
    """The same for a file, or for a pretrained network: OWNER/NAME on the hub, or such a folder.

    One that is built from its config takes pictures of this `size`, (height, width).
    """
    type_name = None if dtype is None else dtype_name(dtype)
    return OnnxModel(_in_scope(lambda: _core.read_model(name, size, type_name, seed)))


def parse_onnx(data: bytes, *, dtype: DType = None, seed: int = 0) -> OnnxModel:
    """The same from memory."""
    name = None if dtype is None else dtype_name(dtype)
    return OnnxModel(_in_scope(lambda: _core.parse_onnx(data, name, seed)))


def to_onnx(model: Layer, example: Shape) -> OnnxModel:
    """A copy of a layer with one input and one output, as it is in evaluation mode.

    It takes batches of any size of examples of this shape, such as (1, 28, 28).
    """
    state = model.state()
    trained = {id(var) for var in model.parameters()}
    parameters = {name: var for name, var in state.items() if id(var) in trained}
    buffers = {name: var for name, var in state.items() if name not in parameters}

    def forward(handle: _core.Var) -> _core.Var:
        with lent():
            y = model(Var(handle, graph))
        if not isinstance(y, Var):
            raise TypeError(f"to_onnx: the model gives {type(y).__name__}, expected an expression")
        return y._handle

    shape = extents(example, "to_onnx: example")
    with model.evaluating(), exclusive(var._graph for var in state.values()) as graph:
        return OnnxModel(_core.to_onnx(handles_of(parameters), handles_of(buffers), forward, shape))


def write_onnx(file: PathLike, model: OnnxModel) -> None:
    """Writes the network for inference, with its present weights. `to_onnx` takes other layers."""
    if not isinstance(model, OnnxModel):
        raise TypeError(f"write_onnx: model is {type(model).__name__}; pass it through to_onnx")
    with model._to_write() as handle:
        _core.write_onnx(file, handle)

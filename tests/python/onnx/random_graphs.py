"""Seeded random ONNX graphs whose extents are often the batch size."""

from dataclasses import dataclass, replace
from math import prod

import numpy as np
from onnx import TensorProto, helper, numpy_helper

EXTENTS = [1, 2, 2, 3, 3, 4]


@dataclass(frozen=True)
class Value:
    name: str
    shape: tuple
    # In a fixed batch of several: the axis with the examples, and how often it runs through them.
    batch: int | None = None
    outer: int = 1

    @property
    def free(self):
        """The axes that an operator may work along."""
        return [axis for axis in range(len(self.shape)) if axis != self.batch]


def changed(items, index, *new):
    return (*items[:index], *new, *items[index + 1 :])


class RandomGraph:
    """For a batch of 1, or an open one, it does anything with any axis. For a larger one it moves
    the batch around and bakes it into shapes and constants, but keeps the examples apart."""

    def __init__(self, seed, batch):
        self.rng = np.random.default_rng(seed)
        self.batch = 1 if batch == "n" else batch
        self.opset = self.pick([11, 13, 18, 21])
        self.nodes, self.tensors = [], []
        self.example = tuple(self.pick(EXTENTS[1:]) for _ in range(self.pick([1, 2, 3, 3])))
        x = Value("x", (self.batch, *self.example), 0 if self.batch > 1 else None)
        self.values = [self.dense(x)]
        steps = [getattr(self, name) for name in dir(self) if name.startswith("try_")]
        while len(self.values) < 10:
            y = self.pick(steps)(self.values[-1])
            if y and len(y.shape) <= 5 and prod(y.shape) <= 600:
                self.values.append(y)
        rows = [self.as_rows(value).name for value in (self.values[-1], self.pick(self.values))]
        declare = helper.make_tensor_value_info
        graph = helper.make_graph(
            self.nodes,
            "random",
            [declare("x", TensorProto.FLOAT, [batch, *self.example])],
            [declare(self.op("Concat", *rows, axis=1), TensorProto.FLOAT, [batch, None])],
            self.tensors,
        )
        opsets = [helper.make_opsetid("", self.opset)]
        self.model = helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def pick(self, choices):
        return choices[self.rng.integers(len(choices))]

    def flip(self):
        return self.pick([0, 1])

    def op(self, kind, *inputs, outputs=1, **attributes):
        """Lists and arrays become initialisers."""
        names = []
        for value in inputs:
            if isinstance(value, list | tuple):
                value = np.array(value, np.int64)
            if isinstance(value, np.ndarray):
                self.tensors.append(numpy_helper.from_array(value, f"t{len(self.tensors)}"))
                value = self.tensors[-1]
            names.append(getattr(value, "name", value))
        results = [f"v{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results[0] if outputs == 1 else results

    def along(self, kind, x, axes, **attributes):
        if self.opset >= (18 if kind in ("ReduceMean", "ReduceMax") else 13):
            return self.op(kind, x, axes, **attributes)
        return self.op(kind, x, axes=axes, **attributes)

    def either_end(self, axis, x):
        return axis - len(x.shape) * self.flip()

    def reals(self, *shape):
        return np.asarray(self.rng.uniform(-1, 1, shape), np.float32)

    def constant_like(self, x, shape):
        """The same for each example, in rows that the exporter has repeated, or that it expands."""
        if x.batch is None or shape[x.batch] == 1:
            return self.reals(*shape)
        if self.flip():
            return self.op("Expand", self.reals(*changed(shape, x.batch, 1)), shape)
        runs = prod(shape[: x.batch]) * x.outer
        one = self.reals(runs, 1, prod(shape) // runs // self.batch)
        return one.repeat(self.batch, 1).reshape(shape)

    def reshaped(self, x, shape, batch=None, outer=1):
        """The target may have a 0 and a -1, and extents that come from a Shape node."""
        target = [
            0 if x.shape[i : i + 1] == (n,) and self.flip() else n for i, n in enumerate(shape)
        ]
        if shape and self.flip():
            target[self.rng.integers(len(shape))] = -1
        if x.shape and target and self.flip():
            own = self.op("Shape", x)
            parts = [
                self.op("Gather", own, [x.shape.index(n)]) if n in x.shape else [n] for n in target
            ]
            target = self.op("Concat", *parts, axis=0)
        return Value(self.op("Reshape", x, target), tuple(shape), batch, outer)

    def as_rows(self, x):
        if x.batch is not None:
            runs = prod(x.shape[: x.batch]) * x.outer
            x = self.op("Transpose", self.op("Reshape", x, [runs, self.batch, -1]), perm=[1, 0, 2])
        return Value(self.op("Reshape", x, [self.batch, -1]), ())

    def without(self, x, name, axes):
        shape = tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
        batch = x.batch and x.batch - sum(axis < x.batch for axis in axes)
        return Value(name, shape, batch, x.outer)

    def resized(self, x, name, axis, extent):
        return replace(x, name=name, shape=changed(x.shape, axis, extent))

    def dense(self, x):
        width = self.pick(EXTENTS[1:])
        y = self.op("MatMul", x, self.reals(x.shape[-1], width))
        return self.resized(x, self.op("Add", y, self.reals(width)), len(x.shape) - 1, width)

    # Each step returns None if it does not apply to `x`.

    def try_unary(self, x):
        return replace(x, name=self.op(self.pick(["Tanh", "Sigmoid", "Identity"]), x))

    def try_constant(self, x):
        if x.batch is None:
            wide = (*[2] * self.flip(), *(self.pick(EXTENTS) if n == 1 else n for n in x.shape))
            shape = tuple(self.pick([1, n]) for n in wide)[self.flip() :]
        else:
            shape = tuple(self.pick([1, n]) for n in x.shape)
        both = [x, self.constant_like(x, shape)][:: self.pick([1, -1])]
        name = self.op(self.pick(["Add", "Sub", "Mul"]), *both)
        return replace(x, name=name, shape=np.broadcast_shapes(x.shape, shape))

    def try_earlier(self, x):
        other = self.pick(self.values)
        if x.batch is not None:
            places = {(v.batch - len(v.shape), v.outer, v.shape[v.batch]) for v in (x, other)}
            if len(places) > 1:
                return None
        if any(
            1 not in ns and ns[0] != ns[1]
            for ns in zip(x.shape[::-1], other.shape[::-1], strict=False)
        ):
            return None
        wider = max(x, other, key=lambda value: len(value.shape))
        shape = np.broadcast_shapes(x.shape, other.shape)
        return replace(wider, name=self.op(self.pick(["Add", "Mul"]), x, other), shape=shape)

    def try_reduce(self, x):
        if not (axes := [axis for axis in x.free if self.flip()]):
            return None
        kind, keep = self.pick(["ReduceMean", "ReduceSum", "ReduceMax"]), self.flip()
        if len(axes) == len(x.shape) and self.flip():
            name = self.op(kind, x, keepdims=keep)
        else:
            name = self.along(kind, x, [self.either_end(axis, x) for axis in axes], keepdims=keep)
        if not keep:
            return self.without(x, name, axes)
        return replace(
            x, name=name, shape=tuple(1 if a in axes else n for a, n in enumerate(x.shape))
        )

    def try_transpose(self, x):
        if not (order := self.rng.permutation(len(x.shape)).tolist()):
            return None
        batch = None if x.batch is None else order.index(x.batch)
        shape = tuple(x.shape[axis] for axis in order)
        return Value(self.op("Transpose", x, perm=order), shape, batch, x.outer)

    def try_reshape(self, x):
        def factors(count):
            first = self.pick([n for n in range(1, count + 1) if count % n == 0])
            return [first, count // first]

        if x.batch is None:
            first, rest = factors(prod(x.shape))
            scalar = [[]] * (first * rest == 1)
            return self.reshaped(
                x, self.pick([[first * rest], [first, rest], [first, *factors(rest)], *scalar])
            )
        runs = prod(x.shape[: x.batch]) * x.outer
        (before, outer), (inner, after) = (
            factors(runs),
            factors(prod(x.shape) // runs // self.batch),
        )
        front = [before] if before > 1 or self.flip() else []
        return self.reshaped(x, [*front, outer * self.batch * inner, after], len(front), outer)

    def try_flatten(self, x):
        axis = int(self.rng.integers(len(x.shape) + 1))
        shape = prod(x.shape[:axis]), prod(x.shape[axis:])
        y = Value(self.op("Flatten", x, axis=axis), shape)
        if x.batch is None:
            return y
        side = int(x.batch >= axis)
        return replace(y, batch=side, outer=prod(x.shape[axis * side : x.batch]) * x.outer)

    def try_squeeze(self, x):
        if not (ones := [axis for axis, n in enumerate(x.shape) if n == 1]):
            return None
        if self.flip():
            return self.without(x, self.op("Squeeze", x), ones)
        axis = self.pick(ones)
        return self.without(x, self.along("Squeeze", x, [self.either_end(axis, x)]), [axis])

    def try_unsqueeze(self, x):
        axis = int(self.rng.integers(len(x.shape) + 1))
        batch = None if x.batch is None else x.batch + (axis <= x.batch)
        shape = (*x.shape[:axis], 1, *x.shape[axis:])
        return Value(self.along("Unsqueeze", x, [axis]), shape, batch, x.outer)

    def try_expand(self, x):
        shape = (*[2] * self.flip(), *(self.pick(EXTENTS) if n == 1 else n for n in x.shape))
        added = len(shape) - len(x.shape)
        target = [
            1 if i >= added and x.shape[i - added] == n and self.flip() else n
            for i, n in enumerate(shape)
        ]
        batch = None if x.batch is None else x.batch + added
        return Value(self.op("Expand", x, target), shape, batch, x.outer) if shape else None

    def try_concat(self, x):
        if not x.shape:
            return None
        axis = int(self.rng.integers(len(x.shape)))
        other = self.try_unary(x)
        extent = x.shape[axis]
        if axis != x.batch and self.flip():
            other = self.constant_like(x, changed(x.shape, axis, extent := self.pick(EXTENTS)))
        name = self.op("Concat", *[x, other][:: self.pick([1, -1])], axis=self.either_end(axis, x))
        y = self.resized(x, name, axis, x.shape[axis] + extent)
        return replace(y, outer=2 * x.outer) if axis == x.batch else y

    def try_cut(self, x):
        """Along the batch's axis, it takes whole runs."""
        if not x.shape:
            return None
        axis = int(self.rng.integers(len(x.shape)))
        extent = x.shape[axis]
        count = x.outer if axis == x.batch else extent
        unit, first = extent // count, int(self.rng.integers(count))
        if first > 0 and self.flip():
            sizes = [first * unit, extent - first * unit]
            inputs, attributes = ([sizes], {}) if self.opset >= 13 else ([], {"split": sizes})
            name = self.op("Split", x, *inputs, outputs=2, axis=axis, **attributes)[1]
        else:
            begin, end = first * unit - extent * self.flip(), self.pick([extent, 2**63 - 1])
            name = self.op("Slice", x, [begin], [end], [self.either_end(axis, x)])
        y = self.resized(x, name, axis, extent - first * unit)
        return replace(y, outer=count - first) if axis == x.batch else y

    def try_gather(self, x):
        if not x.shape:
            return None
        axis = int(self.rng.integers(len(x.shape)))
        if axis == x.batch:
            length = x.shape[axis] // x.outer // self.batch
            indices = np.arange(self.batch) * length + self.rng.integers(length)
            y = self.resized(x, self.op("Gather", x, indices, axis=axis), axis, self.batch)
            return replace(y, outer=1)
        indices = np.asarray(self.rng.integers(x.shape[axis], size=self.pick([(), (2,), (1, 3)])))
        batch = x.batch and x.batch + (indices.ndim - 1) * (axis < x.batch)
        name = self.op("Gather", x, indices, axis=self.either_end(axis, x))
        return Value(name, changed(x.shape, axis, *indices.shape), batch, x.outer)

    def try_gather_nd(self, x):
        if not (most := len(x.shape) if x.batch is None else x.batch):
            return None
        depth = int(self.rng.integers(most)) + 1
        indices = self.rng.integers(x.shape[:depth], size=(2, depth))
        batch = x.batch and x.batch - depth + 1
        return Value(self.op("GatherND", x, indices), (2, *x.shape[depth:]), batch, x.outer)

    def try_widen(self, x):
        if not x.free:
            return None
        axis, rank = self.pick(x.free), len(x.shape)
        if self.flip():
            name = self.op("Tile", x, changed([1] * rank, axis, 2))
            return self.resized(x, name, axis, 2 * x.shape[axis])
        name = self.op(
            "Pad", x, changed([0] * rank, axis, 1) * 2, mode=self.pick(["constant", "edge"])
        )
        return self.resized(x, name, axis, x.shape[axis] + 2)

    def try_normalise(self, x):
        if not (last := [axis for axis in x.free if x.batch is None or axis > x.batch]):
            return None
        axis = self.pick(last)
        if self.opset >= 17 and prod(x.shape[axis:]) > 2 and self.flip():
            scale = self.reals(*x.shape[axis:])
            return replace(x, name=self.op("LayerNormalization", x, scale, axis=axis, epsilon=0.1))
        axis = self.pick(x.free) if self.opset >= 13 else axis
        return replace(x, name=self.op("Softmax", x, axis=self.either_end(axis, x)))

    def try_product(self, x):
        rank = len(x.shape)
        if rank - 1 not in x.free:
            return None
        if self.flip():
            return self.dense(x)
        if x.batch is None and self.flip():
            other = self.pick([*self.values, x])
            try:
                shape = (np.zeros(x.shape) @ np.zeros(other.shape)).shape
            except ValueError:
                return None
            return Value(self.op("MatMul", x, other), shape)
        if rank < 2 or x.batch == rank - 2:
            return self.without(x, self.op("MatMul", x, self.reals(x.shape[-1])), [rank - 1])
        if self.flip():
            left = self.constant_like(x, changed(x.shape[:-1], rank - 2, 3, x.shape[-2]))
            return self.resized(x, self.op("MatMul", left, x), rank - 2, 3)
        turned = self.op("Transpose", x, perm=[*range(rank - 2), rank - 1, rank - 2])
        return self.resized(x, self.op("MatMul", x, turned), rank - 1, x.shape[-2])

    def try_gemm(self, x):
        if len(x.shape) != 2:
            return None
        inner, first = self.pick(x.free), self.flip()
        shape = (x.shape[1 - inner], 3)[:: 1 if first else -1]
        y = Value("", shape, None if x.batch is None else 1 - first, x.outer)
        w = self.reals(x.shape[inner], 3)
        bias = self.constant_like(y, tuple(self.pick([1, n]) for n in shape))
        factors = (
            ([x, w], {"transA": 1 - inner}) if first else ([w, x], {"transA": 1, "transB": inner})
        )
        return replace(
            y, name=self.op("Gemm", *factors[0], bias, alpha=0.5, beta=2.0, **factors[1])
        )

    def try_image(self, x):
        if len(x.shape) != 4 or x.batch:
            return None
        n, c, h, w = x.shape
        if self.flip():
            name = self.op("Conv", x, self.reals(2, c, 3, 3), pads=[1] * 4)
            return self.resized(x, name, 1, 2)
        if self.flip():
            return replace(x, name=self.op("GlobalAveragePool", x), shape=(n, c, 1, 1))
        none, shape = np.float32([]), (n, c, 2 * h, 2 * w)
        return replace(x, name=self.op("Resize", x, none, none, shape, mode="linear"), shape=shape)

    def try_size(self, x):
        """A number that comes from a shape is one example's, or that of the file's own batch."""
        size = self.op("Sqrt", self.op("Cast", self.op("Size", x), to=TensorProto.FLOAT))
        return replace(x, name=self.op("Div", x, size))

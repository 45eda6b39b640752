"""A `Var` indexes, compares and reduces as NumPy's arrays do."""

import operator

import numpy as np
import pytest
from cases import normal

import gradine as gr

X = normal(3, 4, 5, 2)


def same(var, expected):
    assert isinstance(var, gr.Var)
    np.testing.assert_array_equal(var.read(), expected, strict=True)


def draw_key(random):
    """A key for X. NumPy may refuse it."""

    def bound():
        return None if random.random() < 0.4 else int(random.integers(-6, 7))

    kinds = [
        lambda: int(random.integers(-3, 3)),
        lambda: slice(bound(), bound(), bound() or None),
        lambda: slice(None),
        lambda: None,
        lambda: ...,
        lambda: random.integers(-2, 2, [(2,), (3, 1), (1,)][random.integers(3)]),
        lambda: [1, 0],
        lambda: random.random([(3,), (4,), (4, 5), (2,)][random.integers(4)]) < 0.5,
    ]
    return tuple(kinds[kind]() for kind in random.integers(0, len(kinds), random.integers(0, 5)))


def test_drawn_keys_give_numpys_values_and_their_gradients():
    random, x, accepted = np.random.default_rng(0), gr.parameter(X), 0
    for _ in range(600):
        key = draw_key(random)
        try:
            expected = X[key]
        except IndexError:
            with pytest.raises(IndexError):
                x[key]
            continue
        if expected.size == 0 and any(isinstance(part, np.ndarray | list) for part in key):
            continue  # NumPy does not check the indices then.
        accepted += 1
        y = x[key]
        same(y, expected)
        dy, slope = random.integers(-9, 9, y.shape).astype(float), np.zeros_like(X)
        np.add.at(slope, key, dy)
        same(gr.grad(y, x, dy), slope)
    assert accepted > 300


def test_other_kinds_of_index():
    x = gr.constant(X)
    same(x[[]], X[[]])
    same(x[np.zeros((3, 4), bool)], X[np.zeros((3, 4), bool)])
    same(x[np.int16(1), np.array([3, 0], np.uint16)], X[1, [3, 0]])
    same(x[: 10**30, :: -(10**30)], X[:, -1:])
    same(x[X > 0], X[X > 0])
    assert len(x) == 3 and (x.ndim, x.size) == (4, 120)
    for row, expected in zip(x, X, strict=True):
        same(row, expected)


def test_indices_may_be_expressions_and_follow_a_resize():
    scores = gr.input((1, 4), "f64")
    rows = gr.input((1,), "i32")
    best = scores[rows, scores.argmax(1)]
    tail = scores[:, None, 1:][..., -1]
    values = normal(3, 4)
    scores.bind(values)
    rows.bind(np.arange(3, dtype=np.int32))
    same(best, values.max(1))
    same(tail, values[:, -1:])
    rows.write([0, 1, 3])
    with pytest.raises(ValueError, match=r"indices\[2, 0\] is 3, expected -3 to 2"):
        best.read()


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (3, "index 3 is out of range for axis 0"),
        ((0, [1, -5]), "index -5 is out of range for axis 1"),
        (np.array([2**64 - 1], np.uint64), "out of range"),
        ((0,) * 5, "indices for 5 axes"),
        ((..., ...), "several ellipses"),
        (0.5, "an index is float"),
        (True, "an index is bool"),
        (np.ones(4, bool), r"a mask has shape \(4,\), expected \(3,\)"),
        (([0, 1], [0, 1, 2]), "do not broadcast"),
        (gr.constant([0.5]), "an index is f32"),
        (gr.constant(X) > 0, r"use where\(mask, x, 0\), or index by mask.read\(\)"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_keys(key, message):
    with pytest.raises(IndexError, match=message):
        gr.constant(X)[key]


@pytest.mark.parametrize("name", ["eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("dtype", ["float16", "float32", "int64", "uint8"])
def test_comparisons(name, dtype):
    compare, x = getattr(operator, name), np.array([0, 0.1, 1, 2, 255]).astype(dtype)
    for other in 0.1, 1, -1, 256, x[::-1]:
        same(compare(gr.constant(x), other), compare(x, other))
        same(compare(other, gr.constant(x)), compare(other, x))


@pytest.mark.parametrize("name", ["add", "sub", "mul", "floordiv", "mod", "pow"])
@pytest.mark.parametrize("dtype", ["int32", "int64", "uint8"])
def test_a_python_integer_keeps_an_integer_type(name, dtype):
    function = getattr(operator, name)
    for x in np.array([1, 2, 7], dtype), np.array(2, dtype):
        same(function(gr.constant(x), 3), function(x, 3))
        same(function(9, gr.constant(x)), function(9, x))


def test_the_types_of_mixed_arithmetic():
    counts = gr.constant(np.array([1, 255], np.uint8))
    same(counts / 256, np.float32([1, 255]) / 256)
    same(counts * 2.0, np.float32([2, 510]))
    same((counts > 1) * gr.constant(np.float16([3, 4])), np.float16([0, 4]))
    same((counts > 1) + 1, np.array([1, 2]))
    same(gr.constant([2**62]) + (2**53 + 1), np.array([2**62 + 2**53 + 1]))
    with pytest.raises(OverflowError, match="256 is out of range for u8"):
        counts + 256


def test_logic():
    x, a, b = gr.constant(X), X > 0, X < 0.5
    same((x > 0) & ~(x < 0.5), a & ~b)
    same(a | (x < 0.5), a | b)
    same(True ^ (x > 0), ~a)
    with pytest.raises(TypeError, match="take booleans, got i64"):
        gr.constant([6]) & 3


@pytest.mark.parametrize("keepdims", [False, True])
@pytest.mark.parametrize("name", ["sum", "mean", "max", "min", "any", "all", "argmax", "argmin"])
def test_reductions_as_methods_and_as_numpys_functions(name, keepdims):
    x = X.round()
    for axis in [None, 0, -2] + ([] if name.startswith("arg") else [(), (0, 2)]):
        expected = getattr(x, name)(axis, keepdims=keepdims)
        same(getattr(gr.constant(x), name)(axis, keepdims=keepdims), expected)
        same(getattr(np, name)(gr.constant(x), axis, keepdims=keepdims), expected)


def test_an_accuracy():
    hits = gr.constant([[0.1, 0.9], [0.8, 0.2], [0.3, 0.7], [0.6, 0.4]]).argmax(1) == [1, 0, 0, 0]
    assert (int(hits.sum()), float(hits.mean()), hits.all().item()) == (3, 0.75, False)
    same(hits.mean(dtype="f64"), np.float64(0.75))


def test_truth_identity_and_hashing():
    x, y = gr.parameter(X), gr.parameter(X)
    assert {x: 1, y: 2}[y] == 2 and len({x, y, x}) == 2
    assert x not in [None, "x"] and x in [x]
    assert (x == y).all() and not (x != y).any()
    with pytest.raises(ValueError, match="is not one value"):
        bool(x == y)
    with pytest.raises(TypeError, match="cannot be assigned"):
        x[0] = 1
    with pytest.raises(TypeError, match="no length"):
        list(x.sum())


@pytest.mark.parametrize(
    "misuse",
    [
        lambda x: gr.sum([x[0], x[1]]),
        lambda x: x * [[x[0]], [1]],
        lambda x: x[[gr.constant([0])[0]]],
        lambda x: gr.clip(x, max=gr.parameter(1.0)),
        lambda x: np.concatenate([x, x]),
        lambda x: np.where(x > 0, x, 0),
    ],
)
def test_an_expression_is_never_read_into_a_constant_unasked(misuse):
    with pytest.raises(TypeError, match="expression"):
        misuse(gr.parameter([1.0, 2.0]))


def test_reshapes_transposes_and_formats_as_an_array_does():
    array = np.arange(24.0).reshape(2, 3, 4)
    for change in (
        lambda x: x.T,
        lambda x: x.reshape(4, -1),
        lambda x: x.reshape((6, 4)).transpose(),
        lambda x: x.reshape(-1).T,
        lambda x: x.transpose(1, 0, 2),
        lambda x: x.transpose((2, 0, 1)),
    ):
        assert np.array_equal(change(gr.constant(array)), change(array))
    assert f"{gr.constant(array).mean():.2f}" == "11.50"

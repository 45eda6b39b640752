"""Programs agree with reading, on drawn graphs of what the compiler fuses or reads through."""

import math
import random

import numpy as np

import gradine as gr


def permuted(draw, x, alike):
    return gr.permute(x, draw.sample(range(x.ndim), x.ndim))


def sliced(draw, x, alike):
    axis = draw.randrange(x.ndim)
    begin = draw.randrange(x.shape[axis])
    part = slice(begin, draw.randint(begin + 1, x.shape[axis]), draw.choice([1, 1, 2]))
    return x[(slice(None),) * axis + (part if draw.random() < 0.9 else slice(None, None, -1),)]


def reshaped(draw, x, alike):
    shape = []
    for _ in range(draw.randint(0, 3)):
        rest = x.size // math.prod(shape)
        shape.append(draw.choice([n for n in range(1, rest + 1) if rest % n == 0]))
    return gr.reshape(x, [*shape, -1])


def joined(draw, x, alike):
    return gr.concat([x, draw.choice(alike)], draw.randrange(x.ndim))


def multiplied(draw, x, alike):
    return gr.sin(x) * draw.choice(alike)


def attended(draw, x, alike):
    if x.ndim < 2:
        return x
    swap = [*range(x.ndim - 2), x.ndim - 1, x.ndim - 2]
    keys = gr.permute(draw.choice(alike), swap)
    scores = gr.matmul(draw.choice([x, x * 0.5]), keys)
    bias = gr.sum(keys, axes=-2, keep_dims=True)
    scores = draw.choice([scores, scores / 3, scores + bias, scores / 3 + bias])
    return gr.matmul(gr.softmax(scores), draw.choice(alike))


STEPS = [permuted] * 2 + [sliced] * 2 + [reshaped] * 3 + [joined, multiplied, attended]


def test_drawn_graphs():
    for seed in range(500):
        draw = random.Random(seed)
        shape = draw.choices([1, 2, 3, 4, 6], k=draw.randint(2, 4))
        parameter = gr.parameter(np.random.default_rng(seed).standard_normal(shape))
        values = [gr.tanh(parameter)]
        for step in draw.choices(STEPS, k=draw.randint(2, 9)):
            x = draw.choice(values[-3:])
            values.append(step(draw, x, [each for each in values if each.shape == x.shape]))
        gradient = gr.grad(gr.sum(gr.sin(values[-1])), parameter)
        outputs = [values[-1], *draw.sample([gradient, draw.choice(values)], draw.randint(0, 2))]
        for got, expected in zip(gr.Program(outputs).run(), outputs, strict=True):
            np.testing.assert_allclose(got, expected.read(), 1e-9, 1e-11, err_msg=f"seed {seed}")

"""A kernel on your own array, and the gradient of an expression."""

import numpy as np

import gradine as gr

pixels = np.arange(49, dtype=np.float32).reshape(1, 1, 7, 7)

# Kernels: one call, on any DLPack array, at any strides.
mirrored = gr.ops.avg_pool(pixels[..., ::-1], kernel=3, stride=2)

# Expressions: shapes at once, values when read, recomputed after a write.
image = gr.input((1, 1, 7, 7))
loss = gr.sum(gr.max_pool(image, kernel=3, stride=2))
slope = gr.grad(loss, image)
image.write(pixels)

print(mirrored[0, 0, 0], float(loss), slope.read().sum())  # [12. 10.  8.] 288.0 9.0

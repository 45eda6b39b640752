"""Fine-tunes an ONNX classifier on a folder that has a subfolder of pictures for each class.

python fine_tune.py resnet18.onnx photos/ tuned.onnx
"""

import sys

import numpy as np

import gradine as gr

BATCH, STEPS = 16, 60

model = gr.io.read_onnx(sys.argv[1])
folder = gr.io.read_image_folder(sys.argv[2])
preprocessing = gr.io.Preprocessing(model.input_shape)
data = gr.io.ImageDataset(folder.train, preprocessing)
model.replace_classifier(len(folder.classes))
model.freeze_statistics("")

images, labels = gr.input((BATCH, *preprocessing.shape)), gr.input((BATCH,), "i64")
loss = gr.cross_entropy(model(images), labels)
optimizer = gr.Optimizer.adamw(model.parameters(), 0.01)
body = [layer for layer in model.layers() if layer.name != model.classifier]
optimizer.set_rate_factor([w for layer in body for w in layer.parameters.values()], 0.01)
optimizer.set_options(max_gradient_norm=1, ema_decay=0.9)
schedule = gr.cosine(0.01, STEPS)

for step in range(STEPS):
    x, y = data.batch(np.random.default_rng(step).integers(len(data), size=BATCH), seed=step)
    images.write(x)
    labels.write(y)
    optimizer.rate = schedule(step)
    optimizer.step(loss)

optimizer.use_ema()
gr.io.store_task(gr.io.ImageTask(folder.classes, preprocessing), model.metadata)
gr.io.write_onnx(sys.argv[3], model)

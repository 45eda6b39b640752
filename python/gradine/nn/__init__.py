"""Layers: expressions that own their parameters.

    init = nn.Initializer(seed=0)
    model = nn.Sequential(nn.Linear(init, 4, 16), gradine.relu, nn.Linear(init, 16, 2))
    loss = gradine.cross_entropy(model(x), labels)

The same seed gives the values, and `state()` the names, that the layers of C++ have.
"""

from ._layer import Layer, Sequential
from ._standard import (
    BatchNorm,
    Conv,
    ConvTranspose,
    Dropout,
    GroupNorm,
    Initializer,
    LayerNorm,
    Linear,
    RmsNorm,
)

__all__ = [
    "BatchNorm",
    "Conv",
    "ConvTranspose",
    "Dropout",
    "GroupNorm",
    "Initializer",
    "Layer",
    "LayerNorm",
    "Linear",
    "RmsNorm",
    "Sequential",
]

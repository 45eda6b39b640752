"""The operators that train convolutional networks and detectors.

This module builds expressions, which have gradients. `gradine.ops` calls the same kernels on
arrays, and `gradine.torch`, which must be imported by name, serves them to PyTorch.
`gradine.nn` has layers, and `gradine.io` reads and writes ONNX, pictures and checkpoints.
`train` and `load` go from labelled pictures to a classifier, a detector or a segmenter.

    image = gradine.input((1, 1, 7, 7))
    loss = gradine.sum(gradine.max_pool(image, kernel=3, stride=2))
    slope = gradine.grad(loss, image)
    image.write(pixels)
    slope.read()

A bad value is a ValueError, and an argument of the wrong kind a TypeError. What this build or
machine cannot do is a NotImplementedError, and a failed allocation a MemoryError.
"""

from . import _openmp  # noqa: F401

# isort: split
from . import io as io
from . import nn as nn
from . import ops as ops
from ._core import release_cached_memory as release_cached_memory
from ._custom import *
from ._expressions._generated import *
from ._expressions._irregular import *
from ._info import info as info
from ._optimizer import *
from ._program import Program as Program
from ._scope import scope as scope
from ._tasks import *
from ._tensor import Tensor as Tensor
from ._tensor import wrap as wrap
from ._var import *

__version__: str = info().version

"""Gradine's kernels as PyTorch operators.

``functional``, ``nn`` and ``ops`` stand in for ``torch.nn.functional``, ``torch.nn`` and
``torchvision.ops``, and ``accelerate`` moves an existing model onto them. ``kernels``, which must
be imported by name, has the library's other operators.
"""

from gradine.torch import functional, nn, ops
from gradine.torch._accelerate import Report, accelerate

__all__ = ["Report", "accelerate", "functional", "nn", "ops"]

"""Gradine's kernels as PyTorch operators.

``accelerate`` runs an existing model on them, and ``restore`` undoes that. ``functional``, ``nn``
and ``ops`` stand in for ``torch.nn.functional``, ``torch.nn`` and ``torchvision.ops``.
``kernels``, which must be imported by name, has the library's other operators.
"""

from gradine.torch import _version  # noqa: F401

# isort: split
from gradine.torch import _flops, functional, nn, ops  # noqa: F401
from gradine.torch._accelerate import accelerate, restore
from gradine.torch._report import Report

__all__ = ["Report", "accelerate", "functional", "nn", "ops", "restore"]

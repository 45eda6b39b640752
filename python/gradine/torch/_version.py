"""Refuses a PyTorch that is too old, before any other module meets what it lacks."""

import torch

OLDEST = 2, 8

if tuple(int(part) for part in torch.__version__.split(".")[:2]) < OLDEST:
    raise ImportError(
        f"gradine.torch needs PyTorch {OLDEST[0]}.{OLDEST[1]} or later, but this is "
        f"{torch.__version__}. Upgrade it with: pip install --upgrade torch"
    )

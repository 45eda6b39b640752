"""The operators that train convolutional networks and detectors."""

from . import _openmp  # noqa: F401

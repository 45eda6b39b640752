"""What this build of the library can do on this machine."""

from dataclasses import dataclass

from . import _core


@dataclass(frozen=True)
class Info:
    """Later versions may add fields, so it is no tuple."""

    version: str
    #: Those that kernels can use here. The first is used.
    instruction_sets: list[str]
    #: The threads that kernels use outside any scope.
    threads: int
    openmp: bool
    devices: list[str]
    operators: list[str]


def info() -> Info:
    """What this build of the library can do on this machine."""
    return Info(*_core.info())

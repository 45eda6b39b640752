"""Lets a module that stands in for one of PyTorch's offer the names that it does not replace."""

from types import ModuleType
from typing import Any


def other_names(theirs: ModuleType, replaced: list[str]) -> list[str]:
    """What `import *` takes from `theirs`, but for the replaced names."""
    names = getattr(theirs, "__all__", dir(theirs))
    return [name for name in names if not name.startswith("_") and name not in replaced]


def passed_on(ours: str, theirs: ModuleType, name: str) -> Any:
    """For the `__getattr__` of the module that is named `ours`."""
    if name.startswith("__") or not hasattr(theirs, name):
        raise AttributeError(f"neither {ours} nor {theirs.__name__} has an attribute {name!r}")
    return getattr(theirs, name)

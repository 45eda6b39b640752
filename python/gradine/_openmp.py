"""Importing this loads the OpenMP runtime that PyTorch uses or will use, if it is installed.

Once PyTorch is imported, kernels run on its OpenMP threads, since two pools of spinning threads
would ruin each other. For that both need the same runtime, and the first one to enter the global
scope serves every library that is loaded later, whatever its file is called.
"""

import ctypes
import importlib.util
from pathlib import Path


def _runtimes() -> list[Path]:
    """The copies that PyTorch's wheels bundle, and then that in conda's `lib`."""
    try:
        torch = importlib.util.find_spec("torch")
    except ValueError:  # A stand-in without a spec, as documentation tools install.
        return []
    if torch is None or torch.origin is None:
        return []
    package = Path(torch.origin).parent
    folders = [package / "lib", package.with_name("torch.libs"), package / "../../.."]
    return [file for folder in folders for file in sorted(folder.glob("libgomp*.so.1*"))]


if _found := _runtimes():
    ctypes.CDLL(str(_found[0]), mode=ctypes.RTLD_GLOBAL)

"""Runs Gradine's operators on PyTorch's CPU tensors, through the library of bridge.cpp."""

import ctypes
from pathlib import Path

import torch

DTYPES = {
    "f32": torch.float32,
    "f64": torch.float64,
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "i32": torch.int32,
    "i64": torch.int64,
    "u8": torch.uint8,
}
DTYPE_NAMES = {dtype: name for name, dtype in DTYPES.items()}


def spell(tensor: torch.Tensor) -> str:
    """The tensor as a problem string has it."""
    extents = "x".join(map(str, tensor.shape)) or "scalar"
    strides = "" if tensor.is_contiguous() else ":@" + ",".join(map(str, tensor.stride()))
    return f"{extents}{strides}:{DTYPE_NAMES[tensor.dtype]}"


def allocate(spelling: str) -> torch.Tensor:
    """The inverse of `spell`, for row-major tensors."""
    extents, _, dtype = spelling.partition(":")
    if dtype and dtype not in DTYPES:
        raise ValueError(f"an output is {spelling}, but the bridge makes row-major ones only")
    shape = [] if extents == "scalar" else [int(extent) for extent in extents.split("x")]
    return torch.empty(shape, dtype=DTYPES[dtype or "f32"])


def check(error: bytes | None) -> None:
    if error is not None:
        raise ValueError(error.decode())


class Bridge:
    """Plans each problem once, and keeps the plan until `close`."""

    def __init__(self, build: Path, threads: int) -> None:
        self.threads = threads
        self._plans: dict[str, ctypes.c_void_p] = {}
        self._library = library = ctypes.CDLL(str(build / "lib" / "libgradine_bridge.so"))
        for function in (library.bridge_plan, library.bridge_run, library.bridge_problem):
            function.restype = ctypes.c_char_p
        for function in (library.bridge_peak_flops, library.bridge_copy_bandwidth):
            function.restype = ctypes.c_double

    def call(self, problem: str, **inputs: torch.Tensor) -> dict[str, torch.Tensor]:
        """Runs a problem string whose inputs are given as tensors, and returns new outputs.

        bridge.call("deform_conv2d padding=1", x=x, offsets=offsets, w=w)["y"]
        """
        spelled = [f"{name}={spell(tensor)}" for name, tensor in inputs.items()]
        plan = self._plan(" ".join([problem, *spelled]))
        count = len(inputs) + self._library.bridge_output_count(plan)
        words = self._library.bridge_problem(plan).decode().split()[1 : 1 + count]
        specs = dict(word.split("=") for word in words)
        outputs = {name: allocate(spec) for name, spec in specs.items() if name not in inputs}
        tensors = inputs | outputs
        pointers = (ctypes.c_void_p * count)(*(tensors[name].data_ptr() for name in specs))
        check(self._library.bridge_run(plan, pointers))
        return outputs

    def peak_flops(self) -> float:
        return float(self._library.bridge_peak_flops(self.threads))

    def copy_bandwidth(self, size: int) -> float:
        """Bytes a second of a parallel copy that reads and writes `size` bytes in all."""
        return float(self._library.bridge_copy_bandwidth(ctypes.c_double(size), self.threads))

    def close(self) -> None:
        while self._plans:
            self._library.bridge_free(self._plans.popitem()[1])

    def _plan(self, problem: str) -> ctypes.c_void_p:
        if problem not in self._plans:
            plan = ctypes.c_void_p()
            check(self._library.bridge_plan(problem.encode(), self.threads, ctypes.byref(plan)))
            self._plans[problem] = plan
        return self._plans[problem]

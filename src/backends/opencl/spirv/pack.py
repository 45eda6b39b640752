"""pack.py TOOLS KERNELS.bc SOFT_F64.bc OUT.cpp makes a SPIR-V module of each kernel, and a C++
file that holds them all. TOOLS is the folder of LLVM's programs.

A driver builds a module whole, and refuses all of it for one capability that its device lacks. So
each kernel has its own, and one that uses f64 has a second that does without.
"""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import address_spaces
from soften import soften

TOOLS, KERNELS, SOFT_F64, OUT = map(Path, sys.argv[1:])


def run(tool: str, *arguments: str | Path, given: bytes = b"") -> bytes:
    done = subprocess.run([TOOLS / tool, *arguments], input=given, capture_output=True)
    if done.returncode != 0:
        sys.exit(f"{tool} failed: {done.stderr.decode()}")
    return done.stdout


@dataclass
class Kernel:
    #: The mangled name of its instance of `run_kernel`, and the last two template arguments there.
    symbol: str
    size: int
    group_size: int
    #: The name that profilers show.
    name: str
    module: bytes = b""
    module_without_f64: bytes = b""


def listed_kernels() -> list[Kernel]:
    symbols = run("llvm-nm-19", "--just-symbol-name", KERNELS).decode()
    kernels = []
    for match in re.finditer(
        r"^_ZN7gradine3gpu10run_kernelI\w+Lm(\d+)ELi(\d+)EEEv\w+", symbols, re.M
    ):
        plain = run("llvm-cxxfilt-19", match[0]).decode()
        words = re.findall(r"\w+\b(?!::)", plain[plain.index("<") : plain.index(f", {match[1]}ul")])
        kernels.append(Kernel(match[0], int(match[1]), int(match[2]), "_".join(words)))
    return kernels


def only_needed(kernel: Kernel, bitcode: bytes) -> str:
    """The assembly of the kernel and of what it uses."""
    keep = f"-internalize-public-api-list={kernel.symbol},{kernel.name}"
    # A switch may have several edges to one block, and SPIR-V's phi takes each block only once.
    passes = "-passes=internalize,globaldce,function(lower-switch)"
    return run("opt-19", "-S", passes, keep, given=bitcode).decode()


def extracted(kernel: Kernel) -> str:
    chosen = ("--recursive", f"--func={kernel.symbol}", r"--rglob=^(_Z|const|\.|__const|switch)")
    assembly = only_needed(kernel, run("llvm-extract-19", *chosen, "-o", "-", KERNELS))
    # Only OpenCL C can require a work-group size in its source.
    size = f"!reqd_work_group_size !{{i32 {kernel.group_size}, i32 1, i32 1}}"
    assembly = re.sub(
        r"^(define .*spir_kernel .*) comdat \{", rf"\1 {size} {{", assembly, flags=re.M
    )
    return assembly.replace(f"@{kernel.symbol}(", f"@{kernel.name}(")


def in_registers(kernel: Kernel, assembly: str) -> str:
    """With private arrays as scalars, which takes unrolled loops and known address spaces."""
    # Each array that goes may free pointers that it held, so there are several rounds.
    simplify = "early-cse,instcombine<no-verify-fixpoint>,loop(loop-unroll-full),simplifycfg"
    rounds = [f"infer-address-spaces,sroa,{simplify},sroa,adce"] * 3
    options = (
        f"-passes={','.join(rounds)},lower-switch,fix-irreducible",
        "-assume-default-is-flat-addrspace",
        "-unroll-threshold=100000",
        "-unroll-full-max-count=16",
    )
    given = address_spaces.with_generic_as_default(assembly).encode()
    result = run("opt-19", "-S", *options, given=given).decode()
    if "@_Z7barrierj(" in result and " = alloca " in result:
        sys.exit(
            f"{kernel.name} has barriers and keeps a variable in private memory. That is slow on a "
            "GPU, and PoCL may give all work-items one copy. Index its arrays by constants"
        )
    return address_spaces.with_private_as_default(result)


def translated(assembly: str) -> bytes:
    """SPIR-V 1.0, which every driver that takes SPIR-V reads."""
    # The translator turns hints on loops into structured control flow, which these loops lack.
    assembly = re.sub(r", !llvm\.loop !\d+", "", assembly)
    # It knows OpenCL's built-ins only in a module that says it is of OpenCL.
    assembly = re.sub(
        r"^!opencl\.ocl\.version = .*", "!opencl.ocl.version = !{!99999}", assembly, flags=re.M
    )
    bitcode = run("llvm-as-19", given=f"{assembly}!99999 = !{{i32 2, i32 0}}\n".encode())
    options = ("--spirv-max-version=1.0", "--spirv-fp-contract=off")
    module = run("llvm-spirv-19", *options, "-o", "-", given=bitcode)
    run("spirv-val", "--target-env", "spv1.0", "-", given=module)
    if unknown := re.findall(
        rb'"(?!__spirv_BuiltIn)(\w+)" Import', run("spirv-dis", "-", given=module)
    ):
        sys.exit(f"a driver need not know the functions {unknown}")
    return module


def build(kernel: Kernel, soft_library: str) -> None:
    assembly = in_registers(kernel, extracted(kernel))
    kernel.module = translated(assembly)
    if not re.search(r"\bdouble\b", assembly):
        return
    if soft := soften(assembly, soft_library):
        linked = run("llvm-link-19", "--only-needed", "-", SOFT_F64, given=soft.encode())
        kernel.module_without_f64 = translated(only_needed(kernel, linked))
    elif "double" not in kernel.name:
        sys.exit(f"{kernel.name} calls an f64 function that soft_f64.cu lacks")


def write(kernels: list[Kernel]) -> None:
    blob = bytearray()

    def stored(module: bytes) -> str:
        blob.extend(module)
        return f"{{gradine_spirv + {(len(blob) - len(module)) // 4}, {len(module) // 4}}}"

    rows = [
        f'{{"{each.symbol}", "{each.name}", {each.size}, {each.group_size}, '
        f"{stored(each.module)}, {stored(each.module_without_f64)}}},"
        for each in kernels
    ]
    OUT.with_suffix(".spv").write_bytes(blob)
    lines = [
        '#include "backends/opencl/modules.h"',
        'asm(".section .rodata; .balign 4; gradine_spirv:"',
        f'    ".incbin \\"{OUT.with_suffix(".spv")}\\"; .previous");',
        'extern "C" [[gnu::visibility("hidden")]] const std::uint32_t gradine_spirv[];',
        "std::span<const gradine::gpu::KernelModules> gradine::gpu::all_modules() {",
        "static const KernelModules all[] = {",
        *rows,
        "};",
        "return all;",
        "}",
    ]
    OUT.write_text("\n".join(lines) + "\n")


def main() -> None:
    kernels = listed_kernels()
    soft_library = run("llvm-dis-19", "-o", "-", SOFT_F64).decode()
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda kernel: build(kernel, soft_library), kernels))
    write(kernels)


main()

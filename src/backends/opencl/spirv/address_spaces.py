"""Renumbers the address spaces of LLVM assembly, for the pass that infers them.

The pass turns generic pointers back into private and local ones. That frees a GPU from testing
each at run time, and lets most private arrays live in registers. It needs the generic space to be
number 0, which in SPIR is the private one.
"""

import re

POINTER = r"(?<![\w.%@])ptr\b(?! addrspace\()"


def with_generic_as_default(assembly: str) -> str:
    assembly = re.sub(POINTER, "ptr addrspace(5)", assembly).replace(" addrspace(4)", "")
    assembly = re.sub(r"( = alloca .*, align \d+)", r"\1, addrspace(5)", assembly)
    return re.sub(r'(target datalayout = ".*)"', r'\1-A5"', assembly)


def with_private_as_default(assembly: str) -> str:
    assembly = re.sub(POINTER, "ptr addrspace(4)", assembly)
    return re.sub(r",? addrspace\(5\)", "", assembly).replace('-A5"', '"').replace("-A5-", "-")

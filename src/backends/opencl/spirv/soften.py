"""Rewrites LLVM assembly for a device that has no f64.

Each `double` becomes an `i64` with the same bits, so nothing changes in memory, and each operation
on one becomes a call into soft_f64.cu.
"""

import re
import struct

# In the order of their values, which are sets of `soft_f64::Order`.
PREDICATES = "false oeq ogt oge olt ole one ord uno ueq ugt uge ult ule une true".split()
CONSTANT = r"(?<![\w.%])(?:-?\d\.\d+e[-+]\d+|0x[0-9A-F]{16})"
# A built-in such as _Z4sqrtd, or an intrinsic such as llvm.fabs.f64.
FUNCTION = r"@(?:_Z\d+(?P<builtin>\w+?)d+|llvm\.(?P<intrinsic>[\w.]+)\.f64)\("


def soften(assembly: str, library: str) -> str | None:
    """The same kernel without f64, or None if it calls a function that `library` lacks."""
    declarations = {
        name: f"declare {signature}"
        for signature, name in re.findall(r"^define (.* @(soft_\w+)\(.*?\))", library, re.M)
    }
    lines = [
        rewritten(line) if re.search(r"\bdouble\b", line) else line
        for line in assembly.splitlines()
        if not re.match(f"declare .*{FUNCTION}", line)
    ]
    used = sorted(set(re.findall(r"@(soft_\w+)", "\n".join(lines))))
    if not all(name in declarations for name in used):
        return None
    return "\n".join(lines + [declarations[name] for name in used]) + "\n"


def rewritten(line: str) -> str:
    # Constants of both floating types look alike, and have no type of their own in these.
    if re.search(r"= (f(add|sub|mul|div|cmp \w+)|phi) double ", line):
        line = re.sub(f"({CONSTANT})", lambda match: bits_of(match[1]), line)
    line = re.sub(rf"(double(?: noundef)? )({CONSTANT})", lambda m: m[1] + bits_of(m[2]), line)
    if match := re.fullmatch(r"\s*%([\w.]+) = (.*)", line):
        line = instruction(match[1], match[2])
    return re.sub(r"\bdouble\b", "i64", line)


def bits_of(constant: str) -> str:
    is_hex = constant.startswith("0x")
    data = bytes.fromhex(constant[2:]) if is_hex else struct.pack(">d", float(constant))
    return str(int.from_bytes(data, "big", signed=True))


def instruction(name: str, text: str) -> str:
    """What computes `%name = text`, in one instruction or two."""
    result, between = f"  %{name} =", f"%soft.{name}"
    call = "call spir_func"
    if m := re.fullmatch(r"(fadd|fsub|fmul|fdiv) double (\S+), (\S+)", text):
        return f"{result} {call} i64 @soft_{m[1]}(i64 {m[2]}, i64 {m[3]})"
    if m := re.fullmatch(r"(fneg|fpext|fptrunc) (\w+ \S+)(?: to (\w+))?", text):
        return f"{result} {call} {m[3] or 'i64'} @soft_{m[1]}({m[2]})"
    if m := re.fullmatch(r"fcmp (\w+) double (\S+), (\S+)", text):
        arguments = f"i32 {PREDICATES.index(m[1])}, i64 {m[2]}, i64 {m[3]}"
        return (
            f"  {between} = {call} i32 @soft_fcmp({arguments})\n{result} icmp ne i32 {between}, 0"
        )
    if m := re.fullmatch(r"([su])itofp (?:nneg )?(\w+) (\S+) to double", text):
        widen = "bitcast" if m[2] == "i64" else "sext" if m[1] == "s" else "zext"
        return (
            f"  {between} = {widen} {m[2]} {m[3]} to i64\n"
            f"{result} {call} i64 @soft_{m[1]}itofp(i64 {between})"
        )
    if m := re.fullmatch(r"fpto[su]i double (\S+) to (\w+)", text):
        narrow = "bitcast" if m[2] == "i64" else "trunc"
        return (
            f"  {between} = {call} i64 @soft_fptoi(i64 {m[1]})\n"
            f"{result} {narrow} i64 {between} to {m[2]}"
        )
    if m := re.search(rf"call .*{FUNCTION}(?P<arguments>.*)\)", text):
        return f"{result} {call} i64 @soft_{m['builtin'] or m['intrinsic']}({m['arguments']})"
    return f"{result} {text}"

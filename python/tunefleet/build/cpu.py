"""Turns what a board says of its CPU into compiler flags."""

import platform
import sys
from functools import cache
from pathlib import Path

from tunefleet.board import Board

# /proc/cpuinfo's name for a feature, and the compilers'. GCC 8 and clang 7 know them all.
_X86 = {
    "pni": "sse3",
    "sse4_1": "sse4.1",
    "sse4_2": "sse4.2",
    "bmi1": "bmi",
    "abm": "lzcnt",
    "avx512_vnni": "avx512vnni",
    **{name: name for name in ("ssse3", "popcnt", "movbe", "bmi2", "avx", "avx2", "fma", "f16c")},
    **{f"avx512{name}": f"avx512{name}" for name in ("f", "cd", "dq", "bw", "vl", "vbmi")},
}

# Bits of AT_HWCAP, then of AT_HWCAP2 from 64 on, as in Linux's uapi/asm/hwcap.h.
_HWCAP_BITS = {
    "armv7": {"neon": 12, "vfpv4": 16, "idiva": 17},
    "aarch64": {"crc32": 7, "atomics": 8, "asimdhp": 10, "asimddp": 20, "sve": 22, "i8mm": 64 + 13},
}

# Each AArch64 feature as an extension of -march, and as zig spells it.
_AARCH64 = {
    "crc32": ("crc", "crc"),
    "atomics": ("lse", "lse"),
    "asimdhp": ("fp16", "fullfp16"),
    "asimddp": ("dotprod", "dotprod"),
    "sve": ("sve", "sve"),
    "i8mm": ("i8mm", "i8mm"),
}


def architecture(name: str) -> str:
    """A board's name for the machine in a target triple or `uname -m`."""
    machine = name.partition("-")[0].lower()
    if machine in ("arm64", "aarch64"):
        return "aarch64"
    if machine.startswith(("arm", "thumb")):
        return "armv7"
    return "x86_64" if machine == "amd64" else machine


@cache
def host() -> Board:
    """This machine, as far as a compiler cares."""
    fields: dict[str, str] = {}
    cpuinfo = Path("/proc/cpuinfo")
    for line in cpuinfo.read_text(errors="replace").splitlines() if cpuinfo.exists() else []:
        name, _, value = line.partition(":")
        fields.setdefault(name.strip(), value.strip())
    arch = architecture(platform.machine())
    if arch == "aarch64" and sys.maxsize < 2**32:
        arch = "armv7"
    return Board(
        arch=arch,
        libc=" ".join(platform.libc_ver()).strip() or "other",
        cpu=fields.get("model name", ""),
        features=fields.get("flags") or fields.get("Features", ""),
    )


def is_host(board: Board) -> bool:
    """Whether code for this machine's CPU is also right for the board's."""
    here = host()
    return (
        board.arch == here.arch
        and here.cpu in ("", board.cpu)  # AArch64 kernels give no model name.
        and bool(here.features)
        and set(board.features.split()) == set(here.features.split())
    )


def flags_for(board: Board, family: str) -> list[str]:
    """Flags that use the features which the board announces, and no others."""
    features = _features(board)
    if board.arch == "x86_64":
        names = [flag for feature, flag in _X86.items() if feature in features]
        if family == "zig":
            return ["+".join(["-mcpu=x86_64", *(name.replace(".", "_") for name in names)])]
        return ["-march=x86-64", *(f"-m{name}" for name in names)]
    if board.arch == "aarch64":
        return _aarch64_flags(features, family)
    if board.arch == "armv7":
        return _armv7_flags(features, family)
    return []


def _features(board: Board) -> set[str]:
    # An emulator shows its host's /proc/cpuinfo, but its own hardware capabilities.
    if board.arch not in _HWCAP_BITS or not any(board.hwcap):
        return set(board.features.split())
    word = sum(bits << 64 * index for index, bits in enumerate(board.hwcap))
    return {name for name, bit in _HWCAP_BITS[board.arch].items() if word >> bit & 1}


def _aarch64_flags(features: set[str], family: str) -> list[str]:
    names = [pair[family == "zig"] for feature, pair in _AARCH64.items() if feature in features]
    if family == "zig":
        return ["+".join(["-mcpu=generic", *names])]
    # These came with ARMv8.2, and GCC offers their intrinsics only from that level on.
    level = "armv8.2-a" if features & {"asimdhp", "asimddp"} else "armv8-a"
    return ["+".join([f"-march={level}", *names])]


def _armv7_flags(features: set[str], family: str) -> list[str]:
    neon, fused, divides = ("neon" in features, "vfpv4" in features, "idiva" in features)
    if family == "zig":
        name = "-mcpu=generic+v7a" + ("+neon" if neon else "-neon-d32+vfp3d16")
        return [name + "+vfp4" * (neon and fused) + "+hwdiv+hwdiv_arm" * divides]
    unit = ("neon-vfpv4" if fused else "neon") if neon else "vfpv3-d16"
    flags = ["-march=armv7ve" if divides else "-march=armv7-a", f"-mfpu={unit}"]
    return [*flags, "-mfp16-format=ieee"] if family == "gcc" else flags

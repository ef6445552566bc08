"""Finds a C compiler for a board, and learns what it is."""

import hashlib
import importlib.util
import os
import re
import shlex
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from tunefleet.board import Board
from tunefleet.build import cpu
from tunefleet.build.cache import digest
from tunefleet.build.process import workshop
from tunefleet.errors import BuildError, SetupError

PROBE_SECONDS = 60
ANDROID_API = 24
NDK_VARIABLES = ("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
INCLUDE_VARIABLES = ("CPATH", "C_INCLUDE_PATH")
_VARIABLES = ("CC", "PATH", "TVM_NDK_CC", *NDK_VARIABLES, *INCLUDE_VARIABLES)

Command = tuple[str, ...]


@dataclass(frozen=True)
class Toolchain:
    command: Command
    family: str  # gcc, clang or zig
    version: str
    target: str
    identity: str  # Changes when the compiler is replaced, but not when it is moved.
    system_dirs: tuple[str, ...]
    linker: str  # Empty if only the compiler can drive it.
    cpu_flags: tuple[str, ...] = ()  # Never -march=native: they may run on another machine.


def find(board: Board, compiler: str | None = None, openmp: bool = False) -> Toolchain:
    """The toolchain for `board`. An empty board is taken for the host's architecture."""
    settings = tuple(map(os.environ.get, _VARIABLES))
    facts = board.arch, board.libc, board.cpu, board.features, tuple(board.hwcap)
    return _find(*facts, compiler, openmp, settings)


def glibc_version(libc: str) -> tuple[int, ...]:
    """(2, 36) for "glibc 2.36"; empty for any other library."""
    found = re.match(r"glibc (\d+)\.(\d+)", libc)
    return tuple(map(int, found.groups())) if found else ()


def needed_glibc(binary: bytes) -> str:
    """The oldest glibc that can load `binary`, such as "glibc 2.17"; empty if any can."""
    found = re.findall(rb"GLIBC_(\d+)\.(\d+)[.\d]*\0", binary)
    versions = [(int(major), int(minor)) for major, minor in found]
    return "glibc {}.{}".format(*max(versions)) if versions else ""


@lru_cache(maxsize=64)
def _find(
    arch: str,
    libc: str,
    model: str,
    features: str,
    hwcap: tuple[int, ...],
    compiler: str | None,
    openmp: bool,
    settings: object,
) -> Toolchain:
    board = Board(arch=arch, libc=libc, cpu=model, features=features, hwcap=hwcap)
    toolchain = _named(compiler, "compiler=", board) if compiler else _choose(board, openmp)
    native = _native_flags(toolchain) if cpu.is_host(board) else []
    return replace(toolchain, cpu_flags=tuple(native or cpu.flags_for(board, toolchain.family)))


def _named(compiler: str, origin: str, board: Board) -> Toolchain:
    toolchain = inspect(_split(compiler, origin))
    if not _fits(toolchain, board) and toolchain.family == "clang":
        toolchain = inspect((*toolchain.command, f"--target={_triple(board)}"))
    if not _fits(toolchain, board):
        raise SetupError(
            f"{origin}{compiler} builds for {toolchain.target}, but the board is "
            f"{board.arch} with {board.libc or 'an unknown libc'}.\n"
            "Fix: leave the compiler out, and tunefleet picks one for the board"
        )
    return toolchain


def _choose(board: Board, openmp: bool) -> Toolchain:
    if preferred := os.environ.get("CC", "").strip():
        toolchain = inspect(_split(preferred, "CC="))
        if _fits(toolchain, board):
            return toolchain
    if not board.arch:
        board = Board(arch=cpu.host().arch)
    for command in _candidates(board):
        if path := shutil.which(command[0]):
            toolchain = inspect((os.path.abspath(path), *command[1:]))
            if _fits(toolchain, board) and not (openmp and toolchain.family == "zig"):
                return toolchain
    wanted = "C compiler with OpenMP" if openmp else "C compiler"
    raise SetupError(f"no {wanted} for {board.arch} was found.\nFix: {_remedy(board, openmp)}")


def _candidates(board: Board) -> Iterator[Command]:
    triple = _triple(board)
    if board.libc == "bionic":
        yield from _ndk(triple)
        yield ("clang",)  # On the phone itself.
        return
    glibc = glibc_version(board.libc)
    if glibc and glibc < glibc_version(cpu.host().libc):
        yield from _zig(board)  # It alone can link against an older glibc than it came with.
    if board.arch == cpu.host().arch:
        yield from [("gcc",), ("clang",), ("cc",)]
    yield (f"{triple}-gcc",)
    if shutil.which(f"{triple}-ld") and Path("/usr", triple, "include").exists():
        yield ("clang", f"--target={triple}")
    yield from _zig(board)


def _ndk(triple: str) -> Iterator[Command]:
    if named := os.environ.get("TVM_NDK_CC"):
        yield (named,)
    for root in filter(None, map(os.environ.get, NDK_VARIABLES)):
        for clang in sorted(Path(root).glob("toolchains/llvm/prebuilt/*/bin/clang")):
            yield (str(clang), f"--target={triple}")


def _zig(board: Board) -> Iterator[Command]:
    target = ".".join([_triple(board), *map(str, glibc_version(board.libc))])
    package = importlib.util.find_spec("ziglang")
    if package and package.origin:  # `python -m ziglang` would add 30 ms to each build.
        yield (str(Path(package.origin).with_name("zig")), "cc", "-target", target)
    yield ("zig", "cc", "-target", target)


def _triple(board: Board) -> str:
    if board.libc == "bionic":
        stem = (
            "armv7a-linux-androideabi" if board.arch == "armv7" else f"{board.arch}-linux-android"
        )
        return f"{stem}{ANDROID_API}"
    return "arm-linux-gnueabihf" if board.arch == "armv7" else f"{board.arch}-linux-gnu"


def _fits(toolchain: Toolchain, board: Board) -> bool:
    return not board.arch or (
        cpu.architecture(toolchain.target) == board.arch
        and ("android" in toolchain.target) == (board.libc == "bionic")
    )


def _remedy(board: Board, openmp: bool) -> str:
    if board.libc == "bionic":
        return "the board runs Android; install the NDK and set ANDROID_NDK_HOME to its folder"
    package = "gcc"
    if board.arch != cpu.host().arch:
        package += "-" + _triple(board).replace("_", "-")
    return f"apt install {package}" + ("" if openmp else ", or pip install 'tunefleet[zig]'")


def _split(text: str, origin: str) -> Command:
    try:
        program, *arguments = [text] if os.path.isfile(text) else shlex.split(text)
    except ValueError:
        program, arguments = text, []
    path = shutil.which(program)
    if path is None:
        raise SetupError(
            f"the C compiler {program!r} ({origin}{text}) was not found.\n"
            "Fix: install it or give its full path; name none, and tunefleet picks gcc or clang"
        )
    return (os.path.abspath(path), *arguments)


def inspect(command: Command) -> Toolchain:
    """Asks a compiler what it is."""
    code, report = _ask([*command, "-v", "-E", "-x", "c", os.devnull])
    version = re.search(r"\b(gcc|clang) version .*", report)
    target = re.search(r"^Target: (\S+)", report, re.MULTILINE)
    if code or not version or not target:
        raise SetupError(
            f"{shlex.join(command)} does not work as gcc or clang does:\n{report[-1000:]}\n"
            "Fix: repair it, or name another with compiler= or $CC"
        )
    family = "zig" if "cc" in command[1:] and "zig" in shlex.join(command) else version[1]
    listed = report.partition("<...> search starts here:")[2].partition("End of search list")[0]
    with open(shutil.which(command[0]) or command[0], "rb") as program:
        start = hashlib.sha256(program.read(2 << 20)).hexdigest()
    return Toolchain(
        command=command,
        family=family,
        version=version[0].strip(),
        target=target[1],
        identity=digest(version[0], target[1], command[1:], start),
        system_dirs=tuple(line.strip() for line in listed.strip().splitlines()),
        linker="" if family == "zig" else _linker(command),
    )


@lru_cache(maxsize=16)
def glibc_file(command: Command) -> str:
    """The shared glibc that a compiler links against; empty if it has another C library."""
    code, name = _ask([*command, "-print-file-name=libc.so.6"])
    return "" if code or not os.path.isabs(name) else name.strip()


def _linker(command: Command) -> str:
    code, name = _ask([*command, "-print-prog-name=ld"])
    return "" if code else shutil.which(name.strip()) or ""


def _native_flags(toolchain: Toolchain) -> list[str]:
    """What -march=native stands for here, or nothing if the compiler cannot tell."""
    if toolchain.family == "zig":
        return []
    native = "-march=native" if cpu.host().arch == "x86_64" else "-mcpu=native"
    code, report = _ask([*toolchain.command, native, "-###", "-E", "-x", "c", os.devnull])
    line = next((line for line in report.splitlines() if "cc1" in line), "").replace('"', "")
    if code:
        return []
    if toolchain.family == "gcc":
        found = re.findall(r"(?<= )(?:-m\S+|--param[ =]l\d-cache\S+)", line)
        return [flag.replace(" ", "=") for flag in found if "native" not in flag]
    flags = [native.replace("native", name) for name in re.findall(r"-target-cpu (\S+)", line)]
    for feature in re.findall(r"-target-feature (\S+)", line):
        flags += ["-Xclang", "-target-feature", "-Xclang", feature]
    return flags


def _ask(command: list[str]) -> tuple[int, str]:
    try:
        with workshop() as shop:
            return shop.run(command, time.monotonic() + PROBE_SECONDS)
    except BuildError:
        raise SetupError(f"{shlex.join(command)} gave no answer in {PROBE_SECONDS} s") from None

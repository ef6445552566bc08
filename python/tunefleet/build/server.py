"""Builds tunefleet-server for a board that has no Python."""

import os
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Event

from tunefleet.board import Board
from tunefleet.build import cpu, process, toolchain
from tunefleet.build.diagnostics import check_compiler
from tunefleet.errors import BuildError, SetupError, UsageError

OLDEST_GLIBC = "glibc 2.27"  # Ubuntu 18.04's, which PYNQ 2.4 to 2.6 and the Jetson Nano have.
STEP_SECONDS = 600

BOARDS = {
    **{arch: Board(arch=arch, libc=OLDEST_GLIBC) for arch in ("armv7", "aarch64", "x86_64")},
    **{f"{arch}-android": Board(arch=arch, libc="bionic") for arch in ("armv7", "aarch64")},
}

_COMPILE = [
    "-std=c11",
    "-D_GNU_SOURCE",
    "-D_FILE_OFFSET_BITS=64",
    "-ffp-contract=off",
    "-O2",
    "-g0",
]
_SECTIONS = ["-pthread", "-fPIE", "-ffunction-sections", "-fdata-sections"]


def build_server(target: str, output: str | os.PathLike[str]) -> str:
    """Writes the server for `target`, a key of BOARDS, and says what it needs of the board."""
    if target not in BOARDS:
        raise UsageError(f"cannot build for {target!r}; the targets are {', '.join(BOARDS)}")
    path = Path(output)
    if path.is_dir() or not os.access(path.parent, os.W_OK) or not path.parent.is_dir():
        raise UsageError(f"cannot write {path}; name a file in a folder that you can write to")
    try:
        binary = _build(toolchain.find(BOARDS[target]))
    except BuildError as error:
        raise SetupError(f"the server does not build for {target}:\n{error}") from None
    try:
        if path.is_file():
            path.unlink()  # A running server cannot be overwritten in place.
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, 0o777), "wb") as file:
            file.write(binary)
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None
    return f"Wrote {path} for {target}. {_needs(binary)}"


def source_folder() -> Path:
    """The C sources: in the package if it came from a wheel, else in the checkout."""
    package = Path(__file__).resolve().parents[1]
    for folder in (package / "csrc", package.parents[1] / "csrc"):
        if (folder / "server").is_dir():
            return folder
    raise SetupError("this installation lacks the server's source.\nFix: reinstall tunefleet")


def _build(tools: toolchain.Toolchain) -> bytes:
    root = source_folder()
    command = [*tools.command, *tools.cpu_flags, *_COMPILE, *_SECTIONS, f"-I{root}"]
    stop = Event()
    with process.workshop() as shop, ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:

        def compile_one(source: Path) -> str:
            process.abandoned.set(stop.is_set)
            made = shop.folder / "-".join(source.relative_to(root).with_suffix(".o").parts)
            _run([*command, *_own_flags(source, tools), "-c", str(source), "-o", str(made)])
            return str(made)

        try:
            objects = list(pool.map(compile_one, sorted(root.rglob("*.c"))))
        finally:
            stop.set()
        server = shop.folder / "tunefleet-server"
        link = ["-pie", "-s", "-Wl,--gc-sections", *_exports(root, tools)]
        _run([*command, *link, *objects, "-o", str(server), "-Wl,--no-as-needed", "-lm", "-ldl"])
        return server.read_bytes()


def _own_flags(source: Path, tools: toolchain.Toolchain) -> list[str]:
    """NEON code is chosen at run time, so only its own file may assume that ARMv7 has NEON."""
    if source.stem == "neon" and cpu.architecture(tools.target) == "armv7":
        return cpu.flags_for(Board(arch="armv7", features="neon"), tools.family)
    return []


def _exports(root: Path, tools: toolchain.Toolchain) -> list[str]:
    if tools.family == "zig":  # It takes no list, but exporting everything includes the list.
        return ["-rdynamic"]
    return [f"-Wl,--dynamic-list={root / 'server' / 'exports.list'}"]


def _run(command: list[str]) -> None:
    with process.workshop() as shop:
        check_compiler(*shop.run(command, time.monotonic() + STEP_SECONDS))


def _needs(binary: bytes) -> str:
    needs = toolchain.needed_glibc(binary)
    if not needs:
        return f"It needs Android API level {toolchain.ANDROID_API} or newer."
    if toolchain.glibc_version(needs) <= toolchain.glibc_version(OLDEST_GLIBC):
        return f"It runs on {OLDEST_GLIBC} or newer."
    return (
        f"It needs {needs} or newer (`ldd --version` on the board tells). "
        f"For one as old as {OLDEST_GLIBC}: pip install 'tunefleet[zig]', and build again."
    )

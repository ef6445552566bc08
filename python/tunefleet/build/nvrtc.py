"""Finds an NVRTC that suits a GPU and its driver, and builds CUDA source with it."""

import os
import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path

from tunefleet.build import cache
from tunefleet.build.diagnostics import check_compiler
from tunefleet.build.recipe import Artifact, Recipe
from tunefleet.build.source import source_bytes
from tunefleet.build.workers import Pool
from tunefleet.errors import SetupError

FORMAT = 1  # Part of every key: raise it when the same inputs would give other code.
PROBE_SECONDS = 60
VARIABLES = ("TUNEFLEET_NVRTC_LIBRARY", "CUDA_HOME", "CUDA_PATH")

_HEADER_WHEELS = ("cuda_runtime", "cuda_nvcc", "cuda_cccl")
_MISSING_HEADER = re.compile(r'(?:cannot|could not) open source file "([^"]+)"')
_CUDAS_HEADER = re.compile(r"(crt/|nv/|cub/|cuda/|cuda_(fp\d|bf16|runtime)|mma\.h|cooperative_g)")

_pool = Pool("NVRTC", "-I", "-S", str(Path(__file__).with_name("nvrtc_worker.py")))


@dataclass(frozen=True)
class Nvrtc:
    path: str
    version: tuple[int, int]
    architectures: tuple[int, ...]

    @property
    def include_dirs(self) -> list[Path]:
        """Where a toolkit or NVIDIA's wheels keep cuda_fp16.h and the like."""
        if not os.path.isabs(self.path):
            return []
        root = Path(self.path).parent.parent
        if root.name == "cuda_nvrtc":  # Before CUDA 13, each wheel has a folder of its own.
            folders = [root.parent / part / "include" for part in _HEADER_WHEELS]
        else:
            has_headers = (root / "include" / "cuda_fp16.h").exists()
            folders = [root / "include", root / "include" / "cccl"] if has_headers else []
        return [folder for folder in folders if folder.is_dir()]

    def target(self, architecture: int, driver: tuple[int, ...]) -> str | None:
        """What to build for, so that this driver can run it on that GPU."""
        if architecture in self.architectures and self.version[0] <= driver[0]:
            return f"sm_{architecture}"
        older = [each for each in self.architectures if each < architecture]
        return f"compute_{max(older)}" if older and self.version <= driver else None


def find(arch: str, driver: str) -> tuple[Nvrtc, str]:
    """An NVRTC for a GPU such as `sm_86` under a driver such as `12.4`, and what it builds for."""
    return _find(arch, driver, *(os.environ.get(name, "") for name in VARIABLES))


@lru_cache(maxsize=16)
def _find(arch: str, driver: str, chosen: str, *homes: str) -> tuple[Nvrtc, str]:
    architecture, supported = int(arch.removeprefix("sm_")), tuple(map(int, driver.split(".")))
    seen = {}
    for path in [chosen] if chosen else _libraries(homes):
        found = _inspect(path)
        if isinstance(found, str):
            if chosen or os.path.isabs(path):
                seen[path] = found
        elif target := found.target(architecture, supported):
            return found, target
        else:
            needs = f"CUDA {found.version[0]} drivers, and sm_{min(found.architectures)} or newer"
            seen.setdefault(needs, f"{path} is for {needs}")
    major = min(supported[0], 13 if architecture >= 75 else 12 if architecture >= 50 else 11)
    fix = f"{_install(major)}, {'and unset' if chosen else 'or name a library in'} {VARIABLES[0]}"
    if major < 11 or architecture < 35:
        fix = "use a driver for CUDA 11 or newer, and a GPU of sm_35 or newer"
    raise SetupError(
        f"no NVRTC here can build for {arch} under a CUDA {driver} driver"
        + "".join(f"\n  {each}" for each in seen.values())
        + f"\nFix: {fix}"
    )


def _install(major: int) -> str:
    return f"pip install 'tunefleet[cuda{major if major < 13 else ''}]'"


def _libraries(homes: tuple[str, ...]) -> Iterator[str]:
    """NVIDIA's wheels, newest first; then toolkits; then whatever the loader finds."""
    wheels = [path for site in sys.path for path in Path(site).glob("nvidia/*/lib/libnvrtc.so.*")]
    yield from map(os.path.abspath, sorted(wheels, key=lambda path: path.name, reverse=True))
    for home in filter(None, (*homes, "/usr/local/cuda")):
        yield from map(os.path.abspath, sorted(Path(home).glob("lib*/libnvrtc.so.*"))[:1])
    yield from (f"libnvrtc.so.{version}" for version in ("13", "12", "11.2"))


def _inspect(path: str) -> Nvrtc | str:
    reply, _ = _pool.run(("inspect", path), PROBE_SECONDS)
    return reply if isinstance(reply, str) else Nvrtc(path, *reply)


@dataclass(frozen=True)
class CudaRecipe(Recipe):
    """`source` has its macros and the user's headers inside."""

    nvrtc: Nvrtc
    target: str
    source: str
    entry: str
    flags: tuple[str, ...]
    launch: bytes

    def key(self) -> str:
        return cache.digest(self._code_key(), self.launch)

    def cached(self) -> Artifact | None:
        stored = cache.get(self._code_key())
        if stored is None:
            return None
        symbol, _, code = stored.partition(b"\0")
        return Artifact(code, symbol.decode(), self.key(), self.launch)

    def remember(self, artifact: Artifact) -> None:
        cache.put(self._code_key(), artifact.entry.encode() + b"\0" + artifact.binary)

    def build(self, timeout: float) -> Artifact:
        job = "build", self.nvrtc.path, source_bytes(self.source), self.entry, self._options()
        reply, seconds = _pool.run(job, timeout)
        if isinstance(reply, str):
            self._fail(reply.strip())
        code, symbol = reply
        return Artifact(code, symbol, self.key(), self.launch, seconds)

    def portable(self, timeout: float) -> Recipe:
        return _Travelling(**vars(self))

    def _options(self) -> list[str]:
        named = {flag.lstrip("-").partition("=")[0] for flag in self.flags}
        options = [*self.flags, *(f"-I{folder}" for folder in self.nvrtc.include_dirs)]
        if not named & {"arch", "gpu-architecture"}:
            options.append(f"--gpu-architecture={self.target}")
        if "std" not in named:  # NVRTC 11 alone would take C++03.
            options.append("--std=c++17")
        return options

    def _fail(self, log: str) -> None:
        if "nvrtc-builtins" in log:
            raise SetupError(f"{log}\nFix: reinstall {self.nvrtc.path}'s package")
        if missing := _MISSING_HEADER.search(log):
            if _CUDAS_HEADER.match(missing[1]):
                raise SetupError(f"{log}\nFix: {_install(self.nvrtc.version[0])}")
            log += (
                "\nFix: name the folder of your own header in include_dirs=. NVRTC has none of "
                "C's: math and printf are built in, and <cuda/std/cstdint> has the integer types"
            )
        check_compiler(1, log)

    def _code_key(self) -> str:
        """Configurations that differ only in their launch share their code."""
        parts = self.nvrtc.version, self.target, self.source, self.entry, self.flags
        return cache.digest(FORMAT, *parts)


class _Travelling(CudaRecipe):
    """For a machine whose NVRTC may lie elsewhere."""

    def build(self, timeout: float) -> Artifact:
        version = "{}.{}".format(*self.nvrtc.version)
        theirs, _ = find("sm_" + self.target.partition("_")[2], version)
        if theirs.version != self.nvrtc.version:
            raise SetupError(
                f"the build worker {os.uname().nodename} has another NVRTC than the tuner's "
                f"{version}.\nFix: install the same version on both"
            )
        return CudaRecipe.build(replace(self, nvrtc=theirs), timeout)

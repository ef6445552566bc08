"""Kernels written in OpenCL C or CUDA C++."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tunefleet.board import Board, Device
from tunefleet.build import cache, nvrtc, options
from tunefleet.build.export import Standalone
from tunefleet.build.headers import SearchPath
from tunefleet.build.recipe import Artifact, Recipe
from tunefleet.build.source import Inliner, macro_lines, macro_texts, read_source, source_bytes
from tunefleet.errors import SetupError, UsageError
from tunefleet.kernels.arguments import Scalar, Tensor
from tunefleet.kernels.base import Kernel
from tunefleet.kernels.launch import Launch, Sizes, sizes

# CUDA's driver takes whatever bytes it is given for parameters, so the compiler checks them.
_CUDA_CHECK = """
#line 1 "<the call of the entry>"
template <class tf_T> struct tf_code {{ enum {{ tf_is = sizeof(tf_T) }}; }};
template <class tf_T> struct tf_code<tf_T *> {{ enum {{ tf_is = 0 }}; }};
template <> struct tf_code<float> {{ enum {{ tf_is = -4 }}; }};
template <> struct tf_code<double> {{ enum {{ tf_is = -8 }}; }};
template <int...> struct tf_codes {{}};
template <class, class> struct tf_fit {{ enum {{ tf_is = 0 }}; }};
template <class... tf_T>
struct tf_fit<void (*)(tf_T...), tf_codes<tf_code<tf_T>::tf_is...>> {{ enum {{ tf_is = 1 }}; }};
static_assert(tf_fit<decltype(&{entry}), tf_codes<{codes}>>::tf_is,
              "{entry} must take ({signature})");
"""


class GpuKernel(Kernel):
    """What `OpenCLKernel` and `CudaKernel` share."""

    suffix: str  # Of a source file.
    launch: Launch
    _entry_pattern: str

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str,
        *,
        defines: Mapping[str, object] | None = None,
        flags: str | Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        **keywords: Any,
    ) -> None:
        super().__init__(**keywords)
        if not (isinstance(entry, str) and re.fullmatch(self._entry_pattern, entry, re.ASCII)):
            raise UsageError(f"entry= must be the name of a kernel function, not {entry!r}")
        self.source = read_source(source)
        self.path = "" if isinstance(source, str) else os.path.abspath(source)
        self.entry = entry
        self.defines = macro_texts(defines)
        self.flags, folders = _split_flags(flags)
        given = options.words(include_dirs, "include_dirs=")
        self.include_dirs = tuple(map(os.path.abspath, [*given, *folders]))

    def standalone(self, board: Board, name: str) -> Standalone:
        facts = {
            **{what: " x ".join(map(str, size)) or "any" for what, size in self._sizes().items()},
            "dynamic shared memory": f"{self.launch.shared_bytes} bytes",
            "compiler's flags": shlex.join(self.flags) or "none",
            **{each: repr(argument) for each, argument in self.named_arguments.items()},
        }
        lines = "".join(f"//   {what}: {fact}\n" for what, fact in facts.items())
        inliner = self._inliner(numbered=False)
        source = macro_lines(self.defines) + inliner.expand(self.source, self.path)
        text = f"// Tuned by tunefleet. Launch {self.entry} with:\n{lines}\n{source}"
        return Standalone({self.suffix: source_bytes(text)}, inliner.originals)

    def _sizes(self) -> dict[str, tuple[int, ...]]:
        """The launch, in the driver's own terms."""
        return {"grid": self.launch.grid, "block": self.launch.block}

    def _inliner(self, numbered: bool) -> Inliner:
        return Inliner(SearchPath(self.include_dirs, ()), self.defines, numbered)

    def _text_for(self, device: Device) -> str:
        """The source with its macros and the user's headers inside, if it fits the device."""
        _check_memory(self.arguments, device)
        self.launch.check(device)
        return macro_lines(self.defines) + self._inliner(True).expand(self.source, self.path)


class OpenCLKernel(GpuKernel):
    """The `__kernel` function `entry` of `source`, which the device's driver compiles.

    Give `global_size` work-items, in groups of `local_size` or of the driver's choice; or `grid`
    groups of `block` work-items. With `shared_bytes`, the kernel takes a `__local` pointer last.
    """

    device = "opencl"
    suffix = ".cl"
    _entry_pattern = r"[A-Za-z_]\w*"

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str,
        *,
        global_size: Sizes | None = None,
        local_size: Sizes | None = None,
        grid: Sizes | None = None,
        block: Sizes | None = None,
        shared_bytes: int = 0,
        **keywords: Any,
    ) -> None:
        super().__init__(source, entry, **keywords)
        if global_size is not None and grid is None and block is None:
            self.launch = Launch.covering(global_size, local_size, shared_bytes)
        elif grid is not None and block is not None and global_size is None and local_size is None:
            self.launch = Launch(sizes("grid", grid), sizes("block", block), shared_bytes)
        else:
            raise UsageError(
                "give an OpenCLKernel global_size= and local_size=, or grid= and block="
            )

    def recipe(self, board: Board, device: Device) -> Recipe:
        source = source_bytes(self._text_for(device))
        launch = self.launch.encode(self.launch.global_size, " ".join(self.flags))
        key = cache.digest(source, self.entry, launch, device.limits.get("driver"))
        return _Ready(Artifact(source, self.entry, key, launch))

    def _sizes(self) -> dict[str, tuple[int, ...]]:
        return {"global size": self.launch.global_size, "local size": self.launch.block}


class CudaKernel(GpuKernel):
    """The `__global__` function `entry` of `source`, launched as `grid` blocks of `block` threads.

    NVRTC compiles it on this machine. `entry` may be a C++ name, such as `scale<float, 4>`.
    `shared_bytes` is the size of its `extern __shared__` array.
    """

    device = "cuda"
    suffix = ".cu"
    _entry_pattern = r"[A-Za-z_][\w:]*(<[\w:<>,*() -]*>)?"

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str,
        *,
        grid: Sizes | None = None,
        block: Sizes | None = None,
        shared_bytes: int = 0,
        **keywords: Any,
    ) -> None:
        super().__init__(source, entry, **keywords)
        if grid is None or block is None:
            raise UsageError("give a CudaKernel grid= and block=")
        self.launch = Launch(sizes("grid", grid), sizes("block", block), shared_bytes)

    def recipe(self, board: Board, device: Device) -> nvrtc.CudaRecipe:
        if "arch" not in device.limits:
            raise SetupError(
                "this server does not say which GPU it has.\nFix: run `tunefleet server` there"
            )
        compiler, target = nvrtc.find(device.limits["arch"], device.limits["driver"])
        source = self._text_for(device) + _CUDA_CHECK.format(
            entry=self.entry,
            codes=", ".join(str(_parameter_code(each)) for each in self.arguments),
            signature=", ".join(
                each.dtype_name + " *" * (not isinstance(each, Scalar)) for each in self.arguments
            ),
        )
        launch = self.launch.encode(self.launch.grid)
        return nvrtc.CudaRecipe(compiler, target, source, self.entry, self.flags, launch)


@dataclass(frozen=True)
class _Ready(Recipe):
    """Nothing is left to build on this machine."""

    artifact: Artifact

    def key(self) -> str:
        return self.artifact.key

    def cached(self) -> Artifact:
        return self.artifact

    def build(self, timeout: float) -> Artifact:
        return self.artifact


def _parameter_code(argument: Tensor) -> int:
    if not isinstance(argument, Scalar):
        return 0
    return -argument.nbytes if argument.dtype.kind == "f" else argument.nbytes


def _split_flags(flags: str | Sequence[str]) -> tuple[tuple[str, ...], list[str]]:
    """The compiler's flags, and the folders of any -I, which the device could not see."""
    words = iter(options.flag_words(flags))
    kept, folders = [], []
    for word in words:
        if word.startswith("-I"):
            folders.append(word[2:] or next(words, "."))
        else:
            kept.append(word)
    return tuple(kept), folders


def _check_memory(arguments: Sequence[Tensor], device: Device) -> None:
    needs = [argument.nbytes for argument in arguments]
    for what, size, name in [
        ("the tensors take", sum(needs), "memory"),
        ("the largest tensor takes", max(needs, default=0), "max_allocation"),
    ]:
        if size > device.limits.get(name, size):
            raise SetupError(
                f"not enough device memory: {what} {size:,} bytes, and {device.model} allows "
                f"{device.limits[name]:,}.\nFix: use smaller tensors, or a larger device"
            )

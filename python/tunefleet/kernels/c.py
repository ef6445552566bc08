"""Kernels written in C, for a CPU."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tunefleet.board import Board, Device
from tunefleet.build import options, toolchain
from tunefleet.build.c_recipe import CRecipe
from tunefleet.build.export import Standalone
from tunefleet.build.source import macro_texts, read_source
from tunefleet.errors import UsageError
from tunefleet.kernels import packed
from tunefleet.kernels.arguments import DTYPES, Scalar, Tensor
from tunefleet.kernels.base import Kernel
from tunefleet.kernels.standalone import c_files

# The volatile pointer keeps the compiler from inlining the entry or dropping its work.
_GLUE = """\
#line 1 "<the call of {entry}({signature})>"
#pragma GCC diagnostic error "-Wint-conversion"
#pragma GCC diagnostic ignored "-Wredundant-decls"
#pragma GCC visibility push(default)
extern __typeof__({entry}) {entry};
extern const char tunefleet_entry[], tunefleet_signature[];
const char tunefleet_entry[] = "{entry}";
const char tunefleet_signature[] = "{signature}";
void tunefleet_call(void **);
void tunefleet_call(void **tunefleet_args) {{
  __typeof__({entry}) *volatile tunefleet_kernel = {entry};
  (void)tunefleet_args;
  (void)tunefleet_kernel({arguments});
}}
"""


class CKernel(Kernel):
    """The C function `entry` of `source`, which is text or a `Path`.

    Tensors are passed as pointers and scalars by value. `flags` follow the defaults, -O3 and
    what fits the board's CPU, so they override them. The other keywords are `Kernel`'s.
    """

    device = "cpu"

    def __init__(
        self,
        source: str | os.PathLike[str],
        entry: str,
        *,
        defines: Mapping[str, object] | None = None,
        flags: str | Sequence[str] = (),
        include_dirs: Sequence[str | os.PathLike[str]] = (),
        libraries: Sequence[str | os.PathLike[str]] = (),
        compiler: str | os.PathLike[str] | None = None,
        **keywords: Any,
    ) -> None:
        super().__init__(**keywords)
        if any(each.dtype_name == "float64" for each in self.outputs):
            # Rounding 0.1 to float32 would spoil the result. C narrows it if need be.
            for at, item in enumerate(keywords.get("inputs", ())):
                if type(item) is float:
                    self.inputs[at] = Scalar(item, "float64")
        if not (isinstance(entry, str) and entry.isidentifier() and entry.isascii()):
            raise UsageError(f"entry= must be the name of a C function, not {entry!r}")
        if not isinstance(compiler, str | os.PathLike | None):
            raise UsageError(f'compiler= is one command, such as "ccache gcc", not {compiler!r}')
        self.source = read_source(source)
        self.path = "" if isinstance(source, str) else os.path.abspath(source)
        self.entry = entry
        self.defines = macro_texts(defines)
        self.options = options.parse(flags, include_dirs, libraries)
        self.compiler = None if compiler is None else os.fspath(compiler)

    @property
    def signature(self) -> str:
        return ",".join(
            each.dtype_name if isinstance(each, Scalar) else f"{each.dtype_name}*{each.nbytes}"
            for each in self.arguments
        )

    def recipe(self, board: Board, device: Device | None = None) -> CRecipe:
        arguments = ", ".join(_unpack(index, each) for index, each in enumerate(self.arguments))
        return CRecipe(
            toolchain.find(board, self.compiler, "-fopenmp" in self.options.compile),
            self.source,
            _GLUE.format(entry=self.entry, signature=self.signature, arguments=arguments)
            + ("" if board.arch else packed.GLUE),  # Only a stock server names no architecture.
            self.entry,
            tuple(self.defines.items()),
            self.options,
            self.path,
            board.libc,
        )

    def standalone(self, board: Board, name: str) -> Standalone:
        return c_files(self.recipe(board), self.named_arguments, name)


def _unpack(index: int, argument: Tensor) -> str:
    if not isinstance(argument, Scalar):
        return f"tunefleet_args[{index}]"
    name = argument.dtype_name  # The compiler's own macros spare every build <stdint.h>.
    c_type = f"__{name.upper()}_TYPE__" if "int" in name else DTYPES[name][1]
    return f"*({c_type} *)tunefleet_args[{index}]"

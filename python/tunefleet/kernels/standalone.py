"""A C kernel as a source, a header and a library that stand alone."""

import os
import re
import shlex
from collections.abc import Mapping
from dataclasses import replace

from tunefleet.build.c_recipe import CRecipe
from tunefleet.build.export import Standalone
from tunefleet.build.source import Inliner, macro_lines, source_bytes
from tunefleet.errors import BuildError
from tunefleet.kernels.arguments import DTYPES, Scalar, Tensor

BUILD_SECONDS = 600

_HEADER = """\
#ifndef {guard}
#define {guard}

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Arrays are contiguous and row-major, do not overlap, and are aligned to 128 bytes.
{shapes} */
{prototype};

#ifdef __cplusplus
}}
#endif

#endif
"""

_ADAPTER = """\
#define {entry} {inner}
{source}
#undef {entry}

#include <stdbool.h>
#include <stdint.h>

/* Gives the kernel the types and the linkage that the header declares. */
{prototype} {{
  extern __typeof__({inner}) {inner};
  __typeof__({inner}) *volatile tunefleet_kernel = {inner};
  tunefleet_kernel({arguments});
}}
"""


def c_files(recipe: CRecipe, arguments: Mapping[str, Tensor], name: str) -> Standalone:
    """`arguments` are the kernel's `named_arguments`."""
    defines = dict(recipe.defines)
    inliner = Inliner(recipe.search_path(), defines)
    forced = "".join(f'#include "{header}"\n' for header in recipe.options.forced)
    source = inliner.expand(forced + recipe.source, recipe.path).strip("\n") + "\n"
    body = f"{macro_lines(defines)}\n{_adapted(source, recipe.entry, arguments)}"
    options = replace(recipe.options, include_dirs=(), quoted_dirs=(), forced=())
    alone = replace(recipe, source=body, glue="", defines=(), options=options, path="")
    try:
        library = alone.build(BUILD_SECONDS).binary
    except BuildError as error:
        raise BuildError(f"the exported source does not build on its own:\n{error}") from None
    header = _HEADER.format(
        guard="TUNEFLEET_" + re.sub(r"[^A-Z0-9]", "_", name.upper()) + "_H",
        shapes="".join(f" *   {each}: {argument!r}\n" for each, argument in arguments.items()),
        prototype=_prototype(recipe.entry, arguments),
    )
    files = {".c": source_bytes(_banner(alone, name) + body), ".h": header.encode(), ".so": library}
    return Standalone(files, inliner.originals)


def _adapted(source: str, entry: str, arguments: Mapping[str, Tensor]) -> str:
    scalars = {name for name, argument in arguments.items() if isinstance(argument, Scalar)}
    if not scalars and not re.search(rf"\b(static|inline)\b[^;{{}}]*\b{entry}\s*\(", source):
        return source
    return _ADAPTER.format(
        entry=entry,
        inner=f"{entry}_tuned",
        source=source,
        prototype=_prototype(entry, arguments),
        arguments=", ".join(name if name in scalars else f"(void *){name}" for name in arguments),
    )


def _banner(recipe: CRecipe, name: str) -> str:
    program, *arguments = recipe.toolchain.command
    flags = [*arguments, *recipe.flags(), "-shared", "-Wl,-Bsymbolic"]
    files = [f"{name}.c", "-o", f"{name}.so", *recipe.options.linker_flags(), "-lm"]
    command = shlex.join([os.path.basename(program), *flags, *files]).replace("*/", "*''/")
    return f"/* Tuned by tunefleet with {recipe.toolchain.version}. To build:\n{command}\n*/\n\n"


def _prototype(entry: str, arguments: Mapping[str, Tensor]) -> str:
    parameters = []
    for name, argument in arguments.items():
        c_type = DTYPES[argument.dtype_name][1].replace("_Bool", "bool")
        if isinstance(argument, Scalar):
            parameters.append(f"{c_type} {name}")
        else:
            pointee = "void" if argument.dtype_name == "float16" else c_type  # Not in every C.
            parameters.append(f"{'const ' * name.startswith('input')}{pointee} *{name}")
    return f"void {entry}({', '.join(parameters) or 'void'})"

"""Sorts a kernel's compiler flags by the step that needs them."""

import os
import shlex
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from tunefleet.errors import UsageError

# Flags that take a value, joined or as the next word, and the field that receives it.
_WITH_VALUE = {
    "-I": "include_dirs",
    "-isystem": "include_dirs",
    "-idirafter": "include_dirs",
    "-iquote": "quoted_dirs",
    "-include": "forced",
    "-L": "library_dirs",
    "-l": "libraries",
}
_WITH_NEXT_WORD = ("-D", "-U", "-Xlinker", "-Xclang", "-Xassembler", "-mllvm", "--param", "-target")
_NATIVE = ("-march=native", "-mcpu=native", "-mtune=native")
_NEEDS_DRIVER = ("-flto", "-fopenmp", "-fsanitize", "-fprofile", "-fuse-ld", "-m32", "-target")
_LINK_ONLY = ("-Wl,", "-Xlinker", "-static", "-shared", "-rdynamic")


@dataclass(frozen=True)
class Options:
    """Paths are absolute, so that a build does not depend on the working directory."""

    compile: tuple[str, ...] = ()
    link: tuple[str, ...] = ()
    include_dirs: tuple[str, ...] = ()
    quoted_dirs: tuple[str, ...] = ()
    forced: tuple[str, ...] = ()  # Headers given by -include.
    library_dirs: tuple[str, ...] = ()
    libraries: tuple[str, ...] = ()  # Names, and the paths of archives and objects.

    @property
    def names_cpu(self) -> bool:
        return any(flag.startswith(("-march=", "-mcpu=")) for flag in self.compile)

    @property
    def plain_link(self) -> bool:
        """Whether the linker alone, with no library, may do."""
        special = any(flag.startswith(_NEEDS_DRIVER) for flag in self.compile)
        return not (special or self.link or self.libraries)

    def preprocessor_flags(self) -> list[str]:
        return [
            *(f"-I{folder}" for folder in self.include_dirs),
            *(f"-iquote{folder}" for folder in self.quoted_dirs),
            *(word for header in self.forced for word in ("-include", header)),
        ]

    def linker_flags(self) -> list[str]:
        shared = [os.path.dirname(name) for name in self.libraries if os.sep in name]
        return [
            *self.link,
            *(f"-L{folder}" for folder in self.library_dirs),
            *(f"-Wl,-rpath,{folder}" for folder in (*self.library_dirs, *shared)),
            *(name if os.sep in name else f"-l{name}" for name in self.libraries),
        ]

    def library_files(self) -> list[str]:
        """Where the user's own libraries may be."""
        return [name for name in self.libraries if os.sep in name] + [
            os.path.join(folder, f"lib{name}{suffix}")
            for name in self.libraries
            for folder in self.library_dirs
            for suffix in (".so", ".a")
        ]


def words(given: object, what: str) -> tuple[str, ...]:
    """A list of strings or paths, or one alone."""
    items = [given] if isinstance(given, str | os.PathLike) else given
    if isinstance(items, Iterable):
        items = list(items)
        if all(isinstance(item, str | os.PathLike) and "\0" not in str(item) for item in items):
            return tuple(map(os.fspath, items))
    raise UsageError(f"{what} must be a list of strings, not {given!r}")


def flag_words(flags: str | Sequence[str]) -> tuple[str, ...]:
    try:
        split = shlex.split(flags) if isinstance(flags, str) else flags
    except ValueError as error:
        raise UsageError(f"cannot split flags={flags!r}: {error}") from None
    return words(split, "flags=")


def parse(flags: str | Sequence[str], include_dirs: object, libraries: object) -> Options:
    given = flag_words(flags), words(include_dirs, "include_dirs=")
    named = words(libraries, "libraries=")
    return _parse(*given, named, os.getcwd() if any((*given, named)) else "")


@lru_cache(maxsize=256)
def _parse(
    flags: Sequence[str], include_dirs: Sequence[str], libraries: Sequence[str], directory: str
) -> Options:
    fields: dict[str, list[str]] = {name: [] for name in Options.__dataclass_fields__}
    fields["include_dirs"] += include_dirs
    fields["libraries"] += [name.removeprefix("-l") for name in libraries]
    remaining = filter(None, flags)
    for flag in remaining:
        prefix = next((prefix for prefix in _WITH_VALUE if flag.startswith(prefix)), None)
        group = [flag]
        if flag == prefix or flag in _WITH_NEXT_WORD:
            group.append(next(remaining, ""))
            if not group[1]:
                raise UsageError(f"the flag {flag} needs a value")
        if prefix:
            fields[_WITH_VALUE[prefix]].append("".join(group).removeprefix(prefix))
        elif flag.endswith((".a", ".o", ".so")) and not flag.startswith("-"):
            fields["libraries"].append(flag)
        elif not flag.startswith("-"):
            raise UsageError(f"{flag!r} is not a flag; #include other source files in the kernel")
        elif flag not in _NATIVE:  # The default flags describe the board's CPU, not this one.
            fields["link" if flag.startswith(_LINK_ONLY) else "compile"] += group
    for name in ("include_dirs", "quoted_dirs", "library_dirs"):
        fields[name] = [os.path.abspath(path) for path in fields[name]]
    for name in ("forced", "libraries"):
        fields[name] = [os.path.abspath(p) if _is_file(p) else p for p in fields[name]]
    return Options(**{name: tuple(values) for name, values in fields.items()})


def _is_file(name: str) -> bool:
    return "." in name and os.path.isfile(name)

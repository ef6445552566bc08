"""A kernel's source as text: read from a file, with its macros, and with its headers inside."""

import json
import os
import re
import stat
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from tunefleet.build import headers
from tunefleet.build.cache import digest
from tunefleet.errors import UsageError

MAX_SOURCE_BYTES = 64 << 20
MAX_INCLUSIONS = 1000  # Headers that include each other can double the count at every level.
MAX_NESTING = 100
_MACRO_NAME = re.compile(r"[A-Za-z_]\w*(\([\w, .]*\))?", re.ASCII)
_INCLUDE = re.compile(r"^[ \t]*#[ \t]*include\b[ \t]*(\"[^\"\n]+\"|<[^>\n]+>|\w+)", re.MULTILINE)
_ONCE = re.compile(r"^[ \t]*#[ \t]*pragma[ \t]+once\b", re.MULTILINE)


def read_source(source: str | os.PathLike[str]) -> str:
    """The text of a kernel that is given as text or as a `Path`."""
    if isinstance(source, str):
        if re.fullmatch(r"[^\n(){};#]+\.(c|cl|cu)", source):
            raise UsageError(f"a string is source text; for a file, pass Path({source!r})")
        return source.removeprefix("\ufeff")
    if not isinstance(source, os.PathLike):
        raise UsageError(f"a kernel's source is a string or a Path, not {type(source).__name__}")
    path = Path(source)
    try:
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            raise UsageError(f"the kernel's source {path} is not a plain file")
        if status.st_size > MAX_SOURCE_BYTES:
            raise UsageError(f"{path} is larger than a source may be, {MAX_SOURCE_BYTES >> 20} MiB")
        text = path.read_text("utf-8-sig", "surrogateescape")
    except OSError as error:
        raise UsageError(f"cannot read the kernel's source {path}: {error.strerror}") from None
    if "\0" in text:
        raise UsageError(f"{path} holds NUL bytes, as UTF-16 does; save it as UTF-8")
    return text


def source_bytes(text: str) -> bytes:
    """Bytes that were not UTF-8, as in a Latin-1 comment, come back as they were."""
    return text.encode("utf-8", "surrogateescape")


def macro_texts(defines: Mapping[str, object] | None) -> dict[str, str]:
    """Each macro's value as C text. A bool is 0 or 1, and None defines the macro as 1."""
    if not isinstance(defines, Mapping | None):
        raise UsageError(f"defines= must map names to values, not be {defines!r}")
    return {name: _macro_text(name, value) for name, value in (defines or {}).items()}


def _macro_text(name: object, value: object) -> str:
    if not isinstance(name, str) or not _MACRO_NAME.fullmatch(name):
        raise UsageError(f"{name!r} in defines= is not the name of a macro")
    if value is None or isinstance(value, bool | np.bool_):
        return "1" if value is None or value else "0"
    if isinstance(value, int | np.integer):
        return str(int(value))
    if isinstance(value, float | np.floating):
        text = repr(float(value))
        return text.replace("inf", "(1.0 / 0.0)").replace("nan", "(0.0 / 0.0)")
    if isinstance(value, str) and "\0" not in value:
        return " ".join(value.splitlines())
    raise UsageError(
        f"the macro {name} must be a number or a string, not the {type(value).__name__} {value!r}; "
        'from a knob, take cfg["name"].val or cfg["name"].size[-1]'
    )


def macro_lines(defines: Mapping[str, str]) -> str:
    return "".join(f"#define {name} {value}\n" for name, value in defines.items())


class Inliner:
    """Replaces each #include of one of the user's headers by that header.

    If `numbered`, #line directives keep a compiler's messages pointing at the original files.
    """

    def __init__(
        self, search: headers.SearchPath, defines: Mapping[str, str], numbered: bool = False
    ) -> None:
        self.search = search
        self.defines = defines
        self.numbered = numbered
        self.originals: set[str] = set()  # The real path of each file that went in.
        self._inclusions = self._characters = 0

    def expand(self, text: str, path: str, parents: tuple[str, ...] = ()) -> str:
        def header(directive: re.Match[str]) -> str:
            name = self.defines.get(directive[1], directive[1])
            spelled = name.startswith(('"', "<"))
            found = self.search.resolve(name[:-1], os.path.dirname(path)) if spelled else None
            if found is None:
                return directive[0]
            real = os.path.realpath(found)
            if real in parents:
                return ""
            inner = self.expand(self._read(found, len(parents)), found, (*parents, real))
            return _guarded(inner, found) + self._mark(text.count("\n", 0, directive.end()), path)

        if path:
            self.originals.add(os.path.realpath(path))
        return self._mark(0, path) + (_INCLUDE.sub(header, text) if "include" in text else text)

    def _read(self, path: str, depth: int) -> str:
        text = read_source(Path(path))
        self._inclusions += 1
        self._characters += len(text)
        is_too_much = self._inclusions > MAX_INCLUSIONS or self._characters > MAX_SOURCE_BYTES
        if is_too_much or depth >= MAX_NESTING:
            raise UsageError(
                f"at {path}, the headers pass {MAX_INCLUSIONS} inclusions, {MAX_NESTING} levels or "
                f"{MAX_SOURCE_BYTES >> 20} MiB. Each #include is replaced by its file, guarded or "
                "not.\nFix: include each header once, from the kernel's own file"
            )
        return text

    def _mark(self, lines_before: int, path: str) -> str:
        name = json.dumps(os.path.basename(path) or "kernel")
        return f"#line {lines_before + 1} {name}\n" if self.numbered else ""


def _guarded(text: str, path: str) -> str:
    if not _ONCE.search(text):
        return f"{text}\n"
    guard = f"TUNEFLEET_ONCE_{digest(headers.read(path)[0])[:12].upper()}"
    return f"#ifndef {guard}\n#define {guard}\n{_ONCE.sub('', text)}\n#endif\n"

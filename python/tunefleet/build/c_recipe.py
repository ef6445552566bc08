"""Builds one C source into a shared library."""

import json
import os
import re
import time
from dataclasses import dataclass, field, replace
from functools import lru_cache

from tunefleet.build import cache, headers, precompiled
from tunefleet.build.diagnostics import check_compiler
from tunefleet.build.options import Options
from tunefleet.build.process import Workshop, workshop
from tunefleet.build.recipe import Artifact, Recipe
from tunefleet.build.toolchain import (
    INCLUDE_VARIABLES,
    PROBE_SECONDS,
    Toolchain,
    glibc_file,
    glibc_version,
    inspect,
    needed_glibc,
)
from tunefleet.errors import BuildError, SetupError

FORMAT = 1  # Part of every key: raise it when the same inputs would give another library.

# At link time these add code that turns on flush-to-zero in whichever process loads the library.
_FAST_MATH = ("-Ofast", "-ffast-math", "-funsafe-math-optimizations")

_DIRECT_LINK = ("-Bsymbolic", "-z", "defs", "-z", "noexecstack", "--hash-style=both")

# Hashes of the direct links that failed once, and are not worth trying for the same source again.
_failed_links: set[int] = set()


@dataclass(frozen=True)
class CRecipe(Recipe):
    toolchain: Toolchain
    source: str
    glue: str  # Compiled after the source.
    entry: str
    defines: tuple[tuple[str, str], ...] = ()
    options: Options = field(default_factory=Options)
    path: str = ""  # The source's file, if it has one.
    libc: str = ""  # The board's.

    def key(self) -> str:
        options = self.options
        names = (*headers.included_names(self.source), *(f'"{name}' for name in options.forced))
        scan = headers.scan(names, os.path.dirname(self.path), self.search_path())
        key = cache.digest(
            FORMAT,
            self.toolchain.identity,
            _text_digest(self.source, self.glue, *self.flags(), *options.link),
            self.defines,
            scan.digest,
            [os.path.basename(name) for name in options.libraries],
            [headers.read(path)[0] for path in options.library_files()],
        )
        return key if scan.complete else cache.digest(key, self._reported_headers(key))

    def cached(self) -> Artifact | None:
        key = self.key()
        binary = cache.get(key)
        return None if binary is None else self._artifact(binary, key, 0)

    def remember(self, artifact: Artifact) -> None:
        if artifact.key == self.key():  # Otherwise a header was edited during the build.
            cache.put(artifact.key, artifact.binary)

    def build(self, timeout: float) -> Artifact:
        start = time.monotonic()
        key = self.key()
        try:
            with workshop() as shop:
                self._compile(shop, start + timeout)
                binary = self._link(shop, start + timeout)
        except OSError as error:
            raise SetupError(
                f"cannot build: {error}.\nFix: set TMPDIR to a usable folder"
            ) from None
        return self._artifact(binary, key, time.monotonic() - start)

    def portable(self, timeout: float) -> Recipe:
        key = self.key()
        with workshop() as shop:
            text = self._preprocess(shop, ["-E"], time.monotonic() + timeout)
        options = replace(self.options, include_dirs=(), quoted_dirs=(), forced=())
        return _Preprocessed(
            self.toolchain, text, "", self.entry, options=options, libc=self.libc, original_key=key
        )

    def flags(self) -> list[str]:
        """All that shapes the code, but for macros and paths."""
        toolchain = self.toolchain
        flags = ["-O3", "-fPIC", "-fno-semantic-interposition"]
        flags += () if self.options.names_cpu else toolchain.cpu_flags
        if toolchain.family == "zig":  # It lowers -O3 to -O2, and adds what the others do not.
            flags += ["-g0", "-UNDEBUG", "-fomit-frame-pointer", "-fno-sanitize=undefined"]
            if not any(flag.startswith("-O") for flag in self.options.compile):
                flags += ["-Xclang", "-O3"]
        return [*flags, *self.options.compile]

    def search_path(self) -> headers.SearchPath:
        listed = os.pathsep.join(os.environ.get(name, "") for name in INCLUDE_VARIABLES)
        user = (*self.options.include_dirs, *filter(None, listed.split(os.pathsep)))
        return headers.SearchPath(user, self.toolchain.system_dirs, self.options.quoted_dirs)

    def _artifact(self, binary: bytes, key: str, seconds: float) -> Artifact:
        needs, has = needed_glibc(binary), glibc_version(self.libc)
        if has and glibc_version(needs) > has:  # The board's loader would refuse it.
            raise SetupError(
                f"the kernel needs {needs}, but the board has {self.libc}.\nFix: pip install "
                "'tunefleet[zig]' and name no compiler; zig can link for an older glibc"
            )
        return Artifact(binary, self.entry, key, seconds=seconds)

    def _source_arguments(self, shop: Workshop) -> list[str]:
        file = shop.fresh("kernel.c")
        origin = f"#line 1 {json.dumps(self.path, ensure_ascii=False)}\n" if self.path else ""
        file.write_text(f"{origin}{self.source}\n\n{self.glue}", "utf-8", "surrogateescape")
        return [
            *([f"-iquote{os.path.dirname(self.path)}"] if self.path else []),
            *self.options.preprocessor_flags(),
            *(f"-D{name}={value}" for name, value in self.defines),
            f"-ffile-prefix-map={shop.folder}/=",
            *("-x", "c", str(file)),
        ]

    def _preprocess(self, shop: Workshop, mode: list[str], deadline: float) -> str:
        output = shop.fresh("kernel.out")
        command = [*self.toolchain.command, *self.flags(), *self._source_arguments(shop)]
        check_compiler(*shop.run([*command, *mode, "-o", str(output)], deadline))
        return output.read_text("utf-8", "surrogateescape").replace(f"{shop.folder}/", "")

    def _reported_headers(self, key: str) -> list[str]:
        """Digests of the headers that the compiler reads, through a manifest of the last answer."""
        manifest_key = cache.digest(key, self.path, self.search_path())
        manifest: dict[str, str] = json.loads(cache.get(manifest_key) or "{}")
        if not manifest or any(headers.read(path)[0] != was for path, was in manifest.items()):
            try:
                with workshop() as shop:
                    rule = self._preprocess(shop, ["-M"], time.monotonic() + PROBE_SECONDS)
            except BuildError as error:
                return [str(error)]
            words = re.findall(r"(?:\\[ #]|[^\s\\])+", rule.partition(": ")[2])
            paths = [re.sub(r"\\(.)", r"\1", word).replace("$$", "$") for word in words]
            manifest = {path: headers.read(path)[0] for path in paths if os.path.isabs(path)}
            cache.put(manifest_key, json.dumps(manifest).encode())
        return list(manifest.values())

    def _compile(self, shop: Workshop, deadline: float) -> None:
        command = [*self.toolchain.command, *self.flags()]
        output = shop.fresh("kernel.o")
        rest = [*self._source_arguments(shop), "-pipe", "-c", "-o", str(output)]
        ready: list[str] = []
        if self._may_precompile():
            ready = precompiled.flags(command, self.source, shop, deadline)
        code, output_text = shop.run([*command, *ready, *rest], deadline)
        if code and ready:  # The user's message should not name a header of ours.
            code, output_text = shop.run([*command, *rest], deadline)
        check_compiler(code, output_text)

    def _may_precompile(self) -> bool:
        names = [name for name in headers.included_names(self.source) if name[0] == "<"]
        shadowed = any(self.search_path().resolve(name, "") for name in names)
        return self.toolchain.family == "gcc" and not (shadowed or self.options.forced)

    def _link(self, shop: Workshop, deadline: float) -> bytes:
        library = shop.fresh("kernel.so")
        files = ["-shared", str(shop.folder / "kernel.o"), "-o", str(library)]
        debug = any(re.match("-g(?!0)", flag) for flag in self.options.compile)
        files += [] if debug else ["-s"]
        if self._link_directly(shop, files, deadline):
            return library.read_bytes()
        flags = [flag for flag in self.flags() if flag not in _FAST_MATH]
        if "-fopenmp" in flags and "android" in self.toolchain.target:
            flags.append("-static-openmp")  # Phones have no OpenMP library.
        command = [*self.toolchain.command, *flags, *files, "-Wl,-Bsymbolic,-z,defs"]
        check_compiler(*shop.run([*command, *self.options.linker_flags(), "-lm"], deadline))
        return library.read_bytes()

    def _link_directly(self, shop: Workshop, files: list[str], deadline: float) -> bool:
        """Most kernels call nothing, or only libc. The compiler's own link takes 2 to 15 times
        as long, to start itself and to read its other libraries."""
        linker = self.toolchain.linker
        for with_libc in (False, True) if linker and self.options.plain_link else ():
            if (attempt := hash((self.source, self.toolchain.command, with_libc))) in _failed_links:
                continue
            libc = [glibc_file(self.toolchain.command)] if with_libc else []
            if all(libc) and shop.run([linker, *_DIRECT_LINK, *files, *libc], deadline)[0] == 0:
                return True
            _failed_links.add(attempt)
        return False


@dataclass(frozen=True)
class _Preprocessed(CRecipe):
    """For a machine that has the compiler but none of the headers."""

    original_key: str = ""

    def key(self) -> str:
        return self.original_key

    def build(self, timeout: float) -> Artifact:
        ours, theirs = self.toolchain, _inspect_once(self.toolchain.command)
        if (ours.version, ours.target) != (theirs.version, theirs.target):
            raise SetupError(
                f"the build worker {os.uname().nodename} has {theirs.version}, but the tuner has "
                f"{ours.version}.\nFix: install the same compiler on both"
            )
        return super().build(timeout)

    def _source_arguments(self, shop: Workshop) -> list[str]:
        file = shop.fresh("kernel.i")
        file.write_text(self.source, "utf-8", "surrogateescape")
        return [str(file)]

    def _may_precompile(self) -> bool:
        return False


_text_digest = lru_cache(maxsize=64)(cache.digest)
_inspect_once = lru_cache(maxsize=16)(inspect)

"""Finds the files that a source can include, without running a compiler.

The scan ignores conditionals, so it finds at least what the compiler will read, and gives the
same answer whether the cache is warm or cold and whether the source compiles or not.
"""

import hashlib
import os
import re
import stat
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

from tunefleet.build.cache import digest

_BLANK = r"(?:[ \t]|/\*(?:(?!\*/).)*\*/)*"
_DIRECTIVE = re.compile(
    rf"(?:(?:^|\*/)[ \t]*#{_BLANK}(?:include_next|include|import|embed)\b"
    rf"|__has_include\s*\(|\.incbin\s*\\?){_BLANK}"
    r'("[^"\n\\]+|<[^>\n]+|\w)',
    re.MULTILINE,
)
_MARKS = re.compile("include|import|embed|incbin")

# File times are coarse, so a second edit this soon after the first may not change them.
_SETTLE_NS = 2_000_000_000


@dataclass(frozen=True)
class SearchPath:
    user: tuple[str, ...]
    system: tuple[str, ...]
    quoted: tuple[str, ...] = ()

    def resolve(self, name: str, beside: str) -> str | None:
        """The user's file for a name from `included_names`, in a file of the folder `beside`."""
        return next(self.matches(name, beside), None)

    def matches(self, name: str, beside: str) -> Iterator[str]:
        folders = (beside, *self.quoted, *self.user) if name[0] == '"' else self.user
        for folder in [os.sep] if os.path.isabs(name[1:]) else filter(None, folders):
            if os.path.isfile(path := os.path.join(folder, name[1:])):
                yield path


@dataclass(frozen=True)
class Scan:
    digest: str
    complete: bool  # False if a macro names a header, so that only the compiler can find it.


def scan(names: Iterable[str], beside: str, search: SearchPath) -> Scan:
    """Digests every file that `names` can lead to. Where the files lie does not count."""
    pending = [(name, beside) for name in names]
    seen: set[str] = set()
    looked_up: dict[tuple[str, str], list[tuple[str, str]]] = {}
    found = []
    complete = True
    while pending:
        name, folder = pending.pop()
        if name[0] not in '"<':
            complete = False
            continue
        if (name, folder) not in looked_up:
            looked_up[name, folder] = digests = [(name, _system_digest(name[1:], search.system))]
            for path in search.matches(name, folder):  # Later matches serve #include_next.
                content, inner = read(path)
                digests.append((name, content))
                if (real := os.path.realpath(path)) not in seen:
                    seen.add(real)
                    pending += [(each, os.path.dirname(path)) for each in inner]
        found += looked_up[name, folder]
    return Scan(digest(found), complete)


@lru_cache(maxsize=64)
def included_names(text: str) -> tuple[str, ...]:
    """Each name after its opening `"` or `<`; a lone letter where a macro gives the name."""
    lines = text.replace("\r\n", "\n").replace("\\\n", "").split("\n")
    return tuple(_DIRECTIVE.findall("\n".join(filter(_MARKS.search, lines))))


def read(path: str) -> tuple[str, tuple[str, ...]]:
    """A file's digest and the names that it includes; both are empty if it cannot be read."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return "", ()
        now = time.time_ns()
        settled = now - status.st_ctime_ns > _SETTLE_NS
        return _read(path, (status.st_ino, status.st_size, status.st_ctime_ns if settled else now))
    except OSError:
        return "", ()


@lru_cache(maxsize=4096)
def _read(path: str, version: object) -> tuple[str, tuple[str, ...]]:
    data = Path(path).read_bytes()
    names = included_names.__wrapped__(data.decode("utf-8-sig", errors="surrogateescape"))
    return hashlib.sha256(data).hexdigest(), names


@lru_cache(maxsize=1024)
def _system_digest(name: str, folders: tuple[str, ...]) -> str:
    """System headers number hundreds and seldom change, so a process reads them once."""
    search = SearchPath(user=folders, system=())
    return scan([f"<{name}"], "", search).digest if folders else ""

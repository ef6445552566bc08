"""Writes a tuned kernel out as files that need nothing of tunefleet."""

import os
from pathlib import Path
from typing import NamedTuple, Protocol

from tunefleet.board import Board
from tunefleet.errors import UsageError


class Standalone(NamedTuple):
    files: dict[str, bytes]  # By suffix.
    originals: set[str]  # The real paths of the user's files that went into them.


class Exportable(Protocol):
    def standalone(self, board: Board, name: str) -> Standalone: ...


def export(
    kernel: Exportable, board: Board, folder: str | os.PathLike[str], name: str
) -> list[Path]:
    """Writes `name`.c, .h and .so into `folder`, or for a GPU `name`.cl or .cu."""
    if not name or os.sep in name or "\0" in name:
        raise UsageError(f"{name!r} cannot be the name of a file")
    files, originals = kernel.standalone(board, name)
    contents = {Path(folder, name + suffix): data for suffix, data in files.items()}
    for path in contents:
        if os.path.realpath(path) in originals:
            raise UsageError(f"{path} is the kernel's own source; export to another folder")
    try:
        Path(folder).mkdir(parents=True, exist_ok=True)
        for path, data in contents.items():
            path.unlink(missing_ok=True)  # A program may have the old library mapped.
            path.write_bytes(data)
    except OSError as error:
        raise UsageError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return list(contents)

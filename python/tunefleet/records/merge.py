"""Reduces logs to their winners."""

import codecs
import contextlib
import os
import stat
import tempfile

from msgspec.structs import replace

from tunefleet.errors import LogError
from tunefleet.records.choose import winners
from tunefleet.records.codec import encode
from tunefleet.records.files import lock_current, open_log, write_error
from tunefleet.records.reader import Damage, Path, logger, read_lines
from tunefleet.records.record import Record


def pick_best(in_file: Path, out_file: Path) -> list[Record]:
    """Replaces `out_file`, atomically, with the winners of both files, and returns them.

    The comments of `out_file` stay, and lines of it that cannot be read stay as comments.
    """
    # An input that cannot be read must leave the output untouched.
    return merge([] if is_in_place(in_file, out_file) else winners(read_lines(in_file)), out_file)


def is_in_place(in_file: Path, out_file: Path) -> bool:
    return os.path.realpath(in_file) == os.path.realpath(out_file) and os.path.exists(out_file)


def merge(fresh: list[tuple[Record, bytes]], out_file: Path) -> list[Record]:
    """As `pick_best`, given the input's winners with their lines."""
    out = os.path.realpath(out_file)
    if os.path.exists(out) and not os.path.isfile(out):
        raise LogError(f"cannot replace {os.fsdecode(out_file)}: it is not a regular file")
    try:
        with open(open_log(out), "rb") as held:
            mode = stat.S_IMODE(lock_current(held.fileno(), out).st_mode)
            kept, comments = _contents(out)
            chosen = winners(sorted(kept + fresh, key=_age))
            _replace(out, comments + [_line(*entry) for entry in chosen], mode)
    except OSError as error:
        raise write_error(out, error) from error
    return [replace(record, rank=None) for record, _ in chosen]


def _age(entry: tuple[Record, bytes]) -> float:
    """Finals and edits make order matter for our records. AutoTVM's keep theirs: first wins."""
    return entry[0].timestamp if entry[0].conditions else 0.0


def _contents(path: str) -> tuple[list[tuple[Record, bytes]], list[bytes]]:
    comments: list[bytes] = []
    damaged: list[Damage] = []
    kept = winners(read_lines(path, on_damage=damaged.append, comments=comments))
    if damaged:
        logger.warning("%s; %d such lines are kept as comments", damaged[0], len(damaged))
    return kept, comments + [b"# " + damage.text for damage in damaged]


def _line(record: Record, line: bytes) -> bytes:
    """The line as it stood, but a final that has no rivals left shows its own cost."""
    if record.rank is not None:
        return encode(replace(record, rank=None))
    return line.removeprefix(codecs.BOM_UTF8)


def _replace(path: str, lines: list[bytes], mode: int) -> None:
    fd, temporary = tempfile.mkstemp(dir=os.path.dirname(path), prefix=".best-")
    try:
        with open(fd, "wb") as file:
            file.writelines(line.strip() + b"\n" for line in lines)
            file.flush()
            os.fchmod(fd, mode)
            os.fsync(fd)
        os.replace(temporary, path)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise

"""Appends to a log so that no kill, full disk or second writer can spoil it."""

import contextlib
import fcntl
import json
import os
import threading

from tunefleet.errors import LogError
from tunefleet.records.codec import MAX_LINE, encode
from tunefleet.records.files import lock_current, open_log, set_lock, write_error
from tunefleet.records.ranking import Ranking
from tunefleet.records.reader import Path, ignore, logger, read
from tunefleet.records.record import Record

SYNC_SECONDS = 2.0  # The most that a power cut loses.


class Log:
    """An open log. Each record has reached the operating system when `append` returns."""

    def __init__(self, path: Path) -> None:
        self.path = os.path.abspath(path)
        self._mutex = threading.Lock()
        self._timer: threading.Timer | None = None
        self._sync_error: OSError | None = None
        self._end = (0, 0)  # The inode and size after our last write.
        self._ranking = Ranking(self.path)
        self._regular = os.path.isfile(self.path) or not os.path.exists(self.path)
        if os.path.isfile(self.path):
            next(read(self.path, on_damage=ignore), None)  # Raises if it is not a log.
        try:
            self._fd = open_log(self.path)
        except OSError as error:
            raise write_error(self.path, error) from error

    def append(self, record: Record) -> None:
        with self._mutex:
            if self._fd < 0:
                raise LogError(f"the log {self.path} is closed")
            record = self._ranking.ranked(record) if record.final else record
            line = encode(record)
            try:
                self._raise_sync_error()
                if self._regular:
                    self._append_locked(line)
                else:
                    self._write(line)
            except OSError as error:
                raise write_error(self.path, error) from error

    def close(self) -> None:
        with self._mutex:
            fd, self._fd = self._fd, -1
            if fd < 0:
                return
            try:
                if self._timer is not None:
                    self._timer.cancel()
                    os.fsync(fd)
                self._raise_sync_error()
            except OSError as error:
                raise write_error(self.path, error) from error
            finally:
                os.close(fd)

    def __enter__(self) -> "Log":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _append_locked(self, line: bytes) -> None:
        try:
            status = lock_current(self._fd, self.path)
            size = status.st_size
            if (status.st_ino, size) != self._end:
                size = self._repair(size)  # Someone else has written.
            try:
                self._write(line)
            except OSError:
                with contextlib.suppress(OSError):
                    os.ftruncate(self._fd, size)
                raise
            self._end = status.st_ino, size + len(line)
        finally:
            set_lock(self._fd, fcntl.LOCK_UN)
        if self._timer is None:
            self._timer = threading.Timer(SYNC_SECONDS, self._sync)
            self._timer.daemon = True
            self._timer.start()

    def _write(self, data: bytes) -> None:
        while data:
            data = data[os.write(self._fd, data) :]

    def _repair(self, size: int) -> int:
        """Ends the file with a whole line, and returns its size."""
        if not size or os.pread(self._fd, 1, size - 1) == b"\n":
            return size
        tail = os.pread(self._fd, MAX_LINE, max(0, size - MAX_LINE)).rpartition(b"\n")[2]
        if len(tail) < MAX_LINE and _is_torn(tail):
            # Left in place, it would end AutoTVM's reading of the file.
            os.ftruncate(self._fd, size - len(tail))
            if tail.strip():
                logger.warning("%s: removed the last line, which was cut short", self.path)
            return size - len(tail)
        self._write(b"\n")
        return size + 1

    def _sync(self) -> None:
        try:
            with self._mutex:
                self._timer = None
                if self._fd < 0:
                    return
                fd = os.dup(self._fd)  # Appends go on, and may close the log, meanwhile.
            try:
                os.fsync(fd)
            finally:
                os.close(fd)
        except OSError as error:
            self._sync_error = error

    def _raise_sync_error(self) -> None:
        error, self._sync_error = self._sync_error, None
        if error is not None:
            raise error


def _is_torn(tail: bytes) -> bool:
    text = tail.decode("utf-8-sig", errors="replace").strip("\0 \t\r")
    if not text.startswith("{"):
        return not text
    try:
        json.JSONDecoder().raw_decode(text)
    except (ValueError, RecursionError):
        return True
    return False

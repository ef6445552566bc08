"""Runs compilers so that none outlives its time limit, its builder or this process."""

import atexit
import errno
import os
import select
import shutil
import signal
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path

from tunefleet.errors import BuildError, SetupError

POLL_SECONDS = 0.02
MAX_OUTPUT_BYTES = 4 << 20

# The shell reads end-of-file when this process dies, by whatever means.
_WATCHER = "trap '' TERM HUP; read _; kill -TERM 0; sleep 0.05; rm -rf \"$0\"; kill -KILL 0"

# Polled while a compiler runs; the builder sets it.
abandoned: ContextVar[Callable[[], bool]] = ContextVar("abandoned", default=lambda: False)


class Abandoned(SetupError):
    """The builder was closed during the build."""

    def __init__(self, message: str = "the builder is closed") -> None:
        super().__init__(message)


class Workshop:
    """A scratch folder and a process group, led by a shell that clears both when we die."""

    def __init__(self) -> None:
        try:
            self.folder = Path(tempfile.mkdtemp(prefix="tunefleet-build-"))
        except OSError as error:
            raise SetupError(
                f"cannot make a folder to build in ({error}).\nFix: set TMPDIR to a writable one"
            ) from None
        watched, self._lifeline = os.pipe()
        self.group = os.posix_spawn(
            shutil.which("sh", path=os.defpath) or "/bin/sh",
            ["sh", "-c", _WATCHER, str(self.folder)],
            {"PATH": os.defpath},
            file_actions=[
                (os.POSIX_SPAWN_DUP2, watched, 0),
                (os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0),
                (os.POSIX_SPAWN_DUP2, 1, 2),
            ],
            setpgroup=0,
        )
        os.close(watched)
        _open.add(self)

    @property
    def usable(self) -> bool:
        return self in _open and self.folder.exists()

    def fresh(self, name: str) -> Path:
        """A path with no file at it. Overwriting one makes ext4 wait for the disk."""
        path = self.folder / name
        path.unlink(missing_ok=True)
        return path

    def run(self, command: Sequence[str], deadline: float) -> tuple[int, str]:
        """The exit code and all output. `deadline` is on the clock of `time.monotonic`."""
        reader, writer = os.pipe()
        try:
            try:
                pid = self._spawn(command, writer)
            finally:
                os.close(writer)
            try:
                output = _drain(reader, deadline)
            except BaseException:
                self.close()
                _reap(pid)
                raise
        finally:
            os.close(reader)
        return _reap(pid), output.decode(errors="replace").replace(f"{self.folder}/", "")

    def close(self) -> None:
        try:
            _open.remove(self)
        except KeyError:
            return
        with suppress(OSError):
            os.killpg(self.group, signal.SIGKILL)
        _reap(self.group)
        os.close(self._lifeline)
        shutil.rmtree(self.folder, ignore_errors=True)

    def _spawn(self, command: Sequence[str], output: int) -> int:
        try:
            return os.posix_spawnp(
                command[0],
                list(command),
                {**os.environ, "LC_ALL": "C", "TMPDIR": str(self.folder)},
                file_actions=[
                    (os.POSIX_SPAWN_DUP2, output, 1),
                    (os.POSIX_SPAWN_DUP2, output, 2),
                    (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                ],
                setpgroup=self.group,
                setsigdef=[signal.SIGPIPE, signal.SIGTERM],
            )
        except OSError as error:
            if error.errno == errno.E2BIG:
                raise SetupError(
                    "the kernel's defines= and flags= are too long for a command line.\n"
                    "Fix: write the longest macros into its source"
                ) from None
            raise SetupError(
                f"cannot run {command[0]} on {os.uname().nodename}: {error.strerror}.\n"
                "Fix: install it there, or name another compiler with compiler= or $CC"
            ) from None


_open: set[Workshop] = set()
_idle: list[Workshop] = []


@contextmanager
def workshop() -> Iterator[Workshop]:
    """Lends a workshop to one thread. Reuse spares each build a shell and a folder."""
    shop = _take()
    try:
        yield shop
    finally:
        _idle.append(shop)


@atexit.register
def close_idle() -> None:
    with suppress(IndexError):
        while True:
            _idle.pop().close()


def _take() -> Workshop:
    with suppress(IndexError):
        while not (shop := _idle.pop()).usable:
            shop.close()
        return shop
    return Workshop()


def _drain(reader: int, deadline: float) -> bytes:
    poller = select.poll()
    poller.register(reader, select.POLLIN)
    output = bytearray()
    is_abandoned = abandoned.get()
    while not is_abandoned():
        left = deadline - time.monotonic()
        if left <= 0:
            raise BuildError("the compiler passed its time limit", timed_out=True)
        if poller.poll(min(left, POLL_SECONDS) * 1000):
            chunk = os.read(reader, 1 << 16)
            if not chunk:
                return bytes(output)
            output += chunk[: MAX_OUTPUT_BYTES - len(output)]
    raise Abandoned


def _reap(pid: int) -> int:
    try:
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    except ChildProcessError:  # The program ignores SIGCHLD; a missing output shows any failure.
        return 0


def _disown() -> None:
    # A forked child that held the pipes would hide its parent's death from the shells.
    for shop in _open:
        os.close(shop._lifeline)
    _open.clear()
    _idle.clear()


os.register_at_fork(after_in_child=_disown)

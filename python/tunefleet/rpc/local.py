"""A server on this machine, reached through a socket pair: no tracker and no port."""

import os
import socket
import subprocess
import weakref
from collections.abc import Mapping, Sequence

from tunefleet.rpc.channel import Channel
from tunefleet.rpc.program import SERVER, cannot_start, server_environment
from tunefleet.rpc.session import Session

_EXIT_SECONDS = 0.5


class LocalSession(Session):
    """Starts a server, with more `flags` and `environment` if given. It ends with the session."""

    def __init__(
        self, flags: Sequence[str] = (), environment: Mapping[str, str] | None = None
    ) -> None:
        ours, theirs = socket.socketpair()
        with ours, theirs:
            try:
                # In a session of its own, so that Ctrl-C reaches us alone, and we end it.
                self.process = subprocess.Popen(
                    [SERVER, "--session-fd", str(theirs.fileno()), *flags],
                    stdin=subprocess.DEVNULL,
                    stdout=2,  # A kernel's printf must not mix with results.
                    pass_fds=[theirs.fileno()],
                    env={**server_environment(), **(environment or {})},
                    start_new_session=True,
                )
            except OSError as error:
                raise cannot_start(error) from None
            super().__init__(Channel(ours, "the local server"), is_ours=True)
        self.on_close.append(weakref.finalize(self, _end, self.channel, self.process, os.getpid()))


def _end(channel: Channel, process: subprocess.Popen[bytes], owner: int) -> None:
    channel.close()
    if os.getpid() != owner:
        return
    try:
        process.wait(_EXIT_SECONDS)
    except subprocess.TimeoutExpired:
        process.kill()
        process.wait()

"""Runners say where trials run, and how they are timed."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from tunefleet.errors import UsageError
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Pool
from tunefleet.measure.single import SinglePool
from tunefleet.rpc.local import LocalSession
from tunefleet.rpc.session import Session


class Runner(ABC):
    """The options are the fields of `Policy`. A runner holds nothing until it is opened."""

    is_local = False  # Whether trials run on this machine, where a build would disturb them.

    def __init__(self, timeout: float = 10, **options: Any) -> None:
        known = [field.name for field in dataclasses.fields(Policy)]
        for name in options.keys() - known:
            raise UsageError(f"a runner has no option {name!r}; it has: {', '.join(known)}")
        self.policy = Policy(timeout, **options)

    @abstractmethod
    def open(self, kind: str) -> Pool:
        """Raises DeviceUnavailable if no board has a device of that kind."""


class LocalRunner(Runner):
    """Runs trials on this machine, in a server of its own that opens no port."""

    is_local = True

    def __init__(
        self,
        timeout: float = 10,
        *,
        server_flags: Sequence[str] = (),
        environment: Mapping[str, str] | None = None,
        **options: Any,
    ) -> None:
        super().__init__(timeout, **options)
        self.server_flags, self.environment = server_flags, environment

    def open(self, kind: str) -> Pool:
        return SinglePool(self._start, kind, self.policy.device_index)

    def _start(self) -> Session:
        return LocalSession(self.server_flags, self.environment)


def or_local(runner: object) -> Runner:
    """What a `runner=` argument means."""
    if not isinstance(runner, Runner | None):
        raise UsageError(f"runner= must be a LocalRunner(...) or an RPCRunner(...), not {runner!r}")
    return runner or LocalRunner()


class SessionRunner(Runner):
    """Runs trials on a session that stays the caller's."""

    def __init__(self, session: Session, timeout: float = 10, **options: Any) -> None:
        super().__init__(timeout, **options)
        if not isinstance(session, Session):
            raise UsageError(f"{session!r} is not a session; tunefleet.rpc.connect opens one")
        self.session = session
        self.is_local = isinstance(session, LocalSession)

    def open(self, kind: str) -> Pool:
        return SinglePool(lambda: self.session, kind, self.policy.device_index, borrowed=True)

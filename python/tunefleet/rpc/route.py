"""From a tracker's grant to an open session: straight to the board, or else through the tracker."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, Any

from tunefleet.errors import DeviceUnavailable
from tunefleet.rpc.address import describe_failure, dial, join_address
from tunefleet.rpc.handshake import Refused
from tunefleet.rpc.messages import Grant

if TYPE_CHECKING:
    from tunefleet.rpc.session import Session

DIRECT_LIMIT = 1.0  # When the relay is there to fall back on.
LAST_DIAL_LIMIT = 1.5
LAST_HANDSHAKE_LIMIT = 3.0
DETOUR_MEMORY = 60.0

_detours: dict[tuple[str, int], float] = {}  # Addresses not worth trying, and until when.


class BoardFailed(DeviceUnavailable):
    """A granted board gave no session. Another grant may."""

    is_fault = True  # False if the grant had merely lapsed.


def open_granted(grant: Grant, tracker: tuple[str, int], **terms: Any) -> tuple[Session, str]:
    """The session, and its route in words. `terms` are those of `open_session`."""
    from tunefleet.rpc.session import open_session  # It needs NumPy, and `status` does not.

    direct = grant.host, grant.port
    routes = [direct, tracker] if grant.is_ours else [direct]
    if grant.is_ours and (not grant.is_reachable or time.monotonic() < _detours.get(direct, 0)):
        routes = [tracker]
    terms |= {"peer": grant.board, "is_our_ticket": grant.is_ours}
    findings, has_lapsed = [], False
    for route in routes:
        is_last = route is routes[-1]
        way = f"{join_address(*direct)} ({grant.origin})" if route is direct else "the relay"
        try:
            link = dial(*route, LAST_DIAL_LIMIT if is_last else DIRECT_LIMIT)
            limit = LAST_HANDSHAKE_LIMIT if is_last else DIRECT_LIMIT
            session = open_session(link, grant.ticket, timeout=limit, **terms)
        except DeviceUnavailable as error:
            reason = error.reason if isinstance(error, Refused) else ""
            if reason == "token":
                raise
            findings.append(f"at {way}, {error.problem}")
            has_lapsed = reason in ("ticket", "held") or (reason == "key" and grant.is_ours)
            if has_lapsed and len(findings) > 1:  # The first try may have used the ticket up.
                _detours[direct] = time.monotonic() + DETOUR_MEMORY
            if reason in ("ticket", "held"):
                break
        except OSError as error:
            findings.append(f"at {way}, {describe_failure(error)}")
        else:
            if findings:
                _detours[direct] = time.monotonic() + DETOUR_MEMORY
            return session, f"at {way}" if route is direct else "relayed by the tracker"
    fix = (
        "see that the board is up; its server's output says more"
        if grant.is_ours
        else "start its server with --custom-addr and an address that this machine can dial; "
        "or run tunefleet's server and tracker, which relay"
    )
    failure = BoardFailed(f"reaching the board {grant.board}", "; ".join(findings), fix)
    failure.is_fault = not has_lapsed
    raise failure

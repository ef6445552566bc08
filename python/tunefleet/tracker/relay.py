"""Pairs a client that cannot reach its board with a connection that the board opens.

The client begins TVM's server handshake on the tracker's port, so stock clients can be relayed too.
"""

from tunefleet.rpc.messages import KEY_MISMATCH, SERVER_MAGIC, TRACKER_MAGIC
from tunefleet.rpc.token import nonce
from tunefleet.tracker.fleet import Fleet
from tunefleet.tracker.state import Peer, Send, Splice

MAX_LINE = 1024
MAX_EARLY = 16 << 10  # What a client may send before the board has dialled.
VOUCH_LENGTH = 33


class Relay:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._calls: dict[str, Peer] = {}  # Clients by the id that their board will bring.
        self._ids: dict[Peer, str] = {}

    def receive(self, peer: Peer) -> tuple[Peer, ...]:
        """Reads a peer that began with a server's or the relay's magic. Returns any new pair."""
        unread = peer.unread
        size = int.from_bytes(unread[4:8], "little")
        if size > MAX_LINE or len(unread) > MAX_EARLY:
            self.forget(peer)
            self._fleet.close(peer)
        elif len(unread) >= 8 + size and peer not in self._ids:
            line = unread[8 : 8 + size].decode("ascii", "replace")
            if unread.startswith(SERVER_MAGIC):
                self._call(peer, line.removeprefix("client:").partition(" ")[0])
            elif client := self._calls.get(line):
                self.forget(client)
                self._fleet.actions.append(Splice(client, peer, bytes(client.unread)))
                return client, peer
            else:
                self._fleet.close(peer)
        return ()

    def forget(self, peer: Peer) -> None:
        if peer in self._ids:
            del self._calls[self._ids.pop(peer)]

    def _call(self, client: Peer, ticket: str) -> None:
        granted = self._fleet.granted
        if entry := granted.get(ticket) or granted.get(ticket[:-VOUCH_LENGTH]):
            self._ids[client] = call = nonce()
            self._calls[call] = client
            self._fleet.order(entry, "relay", call)
        else:
            # A key that is no ticket means that the client took us for a server.
            self._fleet.actions.append(
                Send(client, KEY_MISMATCH if ":" in ticket else TRACKER_MAGIC)
            )
            self._fleet.close(client)

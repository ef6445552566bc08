"""The tracker as a state machine: bytes and the time go in, actions come out."""

import hmac
from collections.abc import Callable, Sequence
from ipaddress import IPv4Network, IPv6Network, ip_address
from typing import Any

import msgspec

from tunefleet.rpc import messages
from tunefleet.rpc.messages import Answer, Holder, Refusal, Request
from tunefleet.rpc.token import nonce, prove
from tunefleet.tracker import incoming, summary
from tunefleet.tracker.fleet import Fleet
from tunefleet.tracker.relay import Relay
from tunefleet.tracker.roster import Roster
from tunefleet.tracker.state import Action, Entry, Peer, Send, State

MAX_MESSAGE = 64 << 10
MAX_STRANGERS = 512  # Connections that have not been admitted yet. The oldest makes room.
MAX_PER_PEER = 20_000  # Offers, or requests, on one connection.
HANDSHAKE_LIMIT = 5.0
SWEEP_PERIOD = 0.5
# A longer gap between ticks means that we were frozen, and nobody's silence in it is their fault.
LONGEST_TICK = 0.5

Network = IPv4Network | IPv6Network


class BadMessage(Exception):
    """The peer's fault. It is told why, and dropped."""


class Tracker:
    def __init__(self, secret: str, trusted: Sequence[Network] = (), name: str = "") -> None:
        """By `name`, a client knows that two addresses lead to one tracker."""
        self._name = name
        self._fleet = Fleet(secret)
        self._roster = Roster(self._fleet)
        self._relay = Relay(self._fleet)
        self._trusted = trusted
        self._strangers: dict[Peer, float] = {}  # With their deadlines, oldest first.
        self._clock: float | None = None
        self._swept_at = 0.0
        self._handlers: dict[type, Callable[[Peer, Any], None]] = {
            incoming.Ping: self._on_ping,
            incoming.Stop: self._on_stop,
            incoming.Put: self._on_put,
            incoming.StockRequest: self._on_request,
            incoming.UpdateInfo: self._on_update_info,
            incoming.Summary: self._on_summary,
            incoming.Pending: self._on_pending,
            incoming.Prove: self._on_prove,
            incoming.Register: self._on_register,
            incoming.Report: self._on_report,
            incoming.Leave: lambda peer, message: self._roster.retire(peer),
            incoming.Acquire: self._on_acquire,
            incoming.Fault: self._on_fault,
            incoming.Revoke: self._on_revoke,
            incoming.Status: self._on_status,
            incoming.Beat: lambda peer, message: None,
        }

    def take_actions(self) -> list[Action]:
        actions, self._fleet.actions = self._fleet.actions, []
        return actions

    def connect(self, host: str, dialled: tuple[str, int]) -> Peer:
        peer = Peer(host, dialled, any(ip_address(host) in network for network in self._trusted))
        peer.heard_at = self._fleet.now
        if len(self._strangers) >= MAX_STRANGERS:
            self._drop(next(iter(self._strangers)))
        self._strangers[peer] = self._fleet.now + HANDSHAKE_LIMIT
        return peer

    def disconnect(self, peer: Peer, why: str = "its connection closed") -> None:
        peer.is_closed = True
        self._strangers.pop(peer, None)
        self._fleet.forget_client(peer)
        self._roster.forget_server(peer, why)
        self._relay.forget(peer)

    def probed(self, entry: Entry, key: str, problem: str) -> None:
        self._roster.probed(entry, key, problem)

    def record(self, fault: str) -> None:
        self._fleet.record(fault)

    def tick(self, clock: float) -> None:
        """Call about ten times a second."""
        fleet = self._fleet
        fleet.now += 0 if self._clock is None else min(clock - self._clock, LONGEST_TICK)
        self._clock = clock
        for peer in [peer for peer, due in self._strangers.items() if due <= fleet.now]:
            self._drop(peer)
        self._roster.settle_claims()
        if fleet.now - self._swept_at >= SWEEP_PERIOD:
            self._swept_at = fleet.now
            self._roster.sweep()
        fleet.tick()

    def receive(self, peer: Peer, data: bytes | memoryview) -> None:
        if peer.is_closed:
            return
        peer.unread += data
        if not peer.has_greeted and not self._greet(peer):
            return
        unread = peer.unread
        try:
            while len(unread) >= 4 and not peer.is_closed:
                size = int.from_bytes(unread[:4], "little")
                if size > MAX_MESSAGE:
                    raise BadMessage(f"a message of {size} bytes is over the limit of 64 KiB")
                if len(unread) < 4 + size:
                    break
                message = incoming.decode(unread[4 : 4 + size])
                del unread[: 4 + size]
                self._handle(peer, message)
                peer.heard_at = self._fleet.now
        except (BadMessage, msgspec.MsgspecError, UnicodeError, RecursionError) as error:
            problem = f"it cannot use a message: {str(error)[:200]}"
            fix = "use the same release of tunefleet on both sides"
            self._fleet.refuse(peer, Refusal("talking to the tracker", problem, fix))
            self._drop(peer, problem)

    def _drop(self, peer: Peer, why: str = "") -> None:
        self._fleet.close(peer)
        self.disconnect(peer, why)

    def _greet(self, peer: Peer) -> bool:
        magic = bytes(peer.unread[:4])
        if len(magic) < 4:
            return False
        if magic in (messages.SERVER_MAGIC, messages.RELAY_MAGIC):
            for spliced in self._relay.receive(peer):
                self._strangers.pop(spliced, None)
            return False
        self._fleet.actions.append(Send(peer, messages.TRACKER_MAGIC))
        if magic != messages.TRACKER_MAGIC:
            self._drop(peer)
            return False
        del peer.unread[:4]
        peer.has_greeted = True
        if peer.is_trusted:
            del self._strangers[peer]
        return True

    def _handle(self, peer: Peer, message: incoming.Message) -> None:
        if isinstance(message, incoming.Extension) and not peer.nonces:
            raise BadMessage("tunefleet's own messages must follow its greeting")
        if peer.is_admitted or isinstance(message, incoming.Ping | incoming.Prove):
            self._handlers[type(message)](peer, message)
            return
        problem = (
            f"the tracker refused {peer.host}: a stock TVM peer cannot prove that it has the fleet "
            "token"
        )
        refusal = Refusal(
            "joining the fleet", problem, f"start the tracker with --trust {peer.host}"
        )
        self._fleet.record(str(refusal))
        self._fleet.refuse(peer, refusal)

    def _on_ping(self, peer: Peer, message: incoming.Ping) -> None:
        if not isinstance(message.greeting, dict) or "nonce" not in message.greeting:
            self._fleet.send(peer, 0)
            return
        if peer.nonces or peer.stock or peer.waiters:
            raise BadMessage("a greeting must come first, and once")
        hello = msgspec.convert(message.greeting, messages.Hello)
        peer.nonces = (nonce(), hello.nonce)
        self._fleet.send(peer, {"nonce": peer.nonces[0]})

    def _on_prove(self, peer: Peer, message: incoming.Prove) -> None:
        """The peer proves first, so that a stranger gets nothing on which to try out tokens."""
        assert peer.nonces
        fleet, claim = self._fleet, message.body.proof
        expected = prove(fleet.secret, "member", *peer.nonces)
        peer.has_proved = hmac.compare_digest(claim.encode(), expected.encode())
        if peer.is_admitted:
            self._strangers.pop(peer, None)
            proof = prove(fleet.secret, "tracker", *peer.nonces) if peer.has_proved else ""
            fleet.send(peer, {"proof": proof, "name": self._name})
            return
        fleet.record(f"{peer.host} was refused: it has {'another' if claim else 'no'} token")
        fix = "Copy the tracker's token there, from the file that it names when it starts"
        fleet.send(peer, {"refused": fix})
        self._drop(peer)

    def _on_stop(self, peer: Peer, message: incoming.Stop) -> None:
        self._fleet.send(peer, -1)  # Only a signal stops this tracker.

    def _on_put(self, peer: Peer, message: incoming.Put) -> None:
        self._require_stock(peer)
        if len(peer.entries) >= MAX_PER_PEER:
            raise BadMessage(f"one connection may offer {MAX_PER_PEER} boards")
        self._fleet.send(peer, 0)
        self._roster.put(peer, message.key, *message.offer, message.host)

    def _on_update_info(self, peer: Peer, message: incoming.UpdateInfo) -> None:
        self._require_stock(peer)
        if not isinstance(message.info.get("key", ""), str):
            raise BadMessage("a server's key must be a string")
        self._roster.update_info(peer, message.info)
        self._fleet.send(peer, 0)

    def _on_pending(self, peer: Peer, message: incoming.Pending) -> None:
        self._require_stock(peer)
        self._fleet.send(peer, self._roster.pending(peer))

    def _require_stock(self, peer: Peer) -> None:
        if peer.nonces:
            raise BadMessage("after our greeting, a server registers with message 101")

    def _on_request(self, peer: Peer, message: incoming.StockRequest) -> None:
        holder = Holder(host=peer.host, priority=message.priority)
        self._request(peer, Request(message.key, holder))

    def _on_acquire(self, peer: Peer, message: incoming.Acquire) -> None:
        self._request(peer, message.body)

    def _request(self, peer: Peer, request: Request) -> None:
        if len(peer.waiters) >= MAX_PER_PEER:
            raise BadMessage(f"one connection may queue {MAX_PER_PEER} requests")
        self._fleet.request(peer, request)

    def _on_summary(self, peer: Peer, message: incoming.Summary) -> None:
        self._fleet.send(peer, [0, summary.stock_summary(self._fleet)])

    def _on_status(self, peer: Peer, message: incoming.Status) -> None:
        self._fleet.send(peer, Answer(status=summary.status(self._fleet)))

    def _on_register(self, peer: Peer, message: incoming.Register) -> None:
        registration = message.body
        if peer.entries or not registration.instance:
            raise BadMessage("a server registers once, and names its instance")
        self._roster.register(peer, registration)

    def _on_report(self, peer: Peer, message: incoming.Report) -> None:
        self._roster.report(peer, message.body)

    def _on_fault(self, peer: Peer, message: incoming.Fault) -> None:
        fault = message.body
        pool = self._fleet.pools.get(fault.key)
        if pool and fault.board in pool.entries:
            self._fleet.fail(pool.entries[fault.board], fault.problem[:300])

    def _on_revoke(self, peer: Peer, message: incoming.Revoke) -> None:
        fleet, order = self._fleet, message.body
        named = [e for e in fleet.entries() if order.target in (e.name, e.key, e.address)]
        held = [entry for entry in named if entry.state is State.HELD]
        revoked = []
        for entry in held:
            if entry.instance:
                revoked.append(f"{entry.name} from {entry.holder}")
                fleet.record(f"{order.by.user}@{order.by.host} revoked {revoked[-1]}")
                fleet.order(entry, "revoke", f"{order.by.user}@{order.by.host} {messages.REVOKED}")
        if not named:
            problem = f"no board has the name, key or address '{order.target}'"
            fleet.refuse(peer, Refusal("revoking", problem, "`tunefleet status` lists them"))
        elif held and not revoked:
            problem = f"{held[0].name} is a stock TVM server, which takes no orders"
            fleet.refuse(peer, Refusal("revoking", problem, f"stop {held[0].holder}"))
        else:
            fleet.send(peer, Answer(revoked=revoked))

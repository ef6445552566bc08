"""Membership: one entry for each board, however often and from wherever it dials in."""

from collections import Counter
from typing import Any, NamedTuple

import msgspec

from tunefleet.errors import UsageError
from tunefleet.rpc.address import join_address, split_address
from tunefleet.rpc.messages import Holder, Registration, Report
from tunefleet.tracker.fleet import Fleet
from tunefleet.tracker.state import Entry, Peer, Probe, Reset, Say, State, StockServer

SILENCE_LIMIT = 7.0  # Servers report every 2 s.
CHALLENGE_LIMIT = 1.5  # For a server to answer when another claims to be its board.
BEAT_PERIOD = 1.0
STOCK_POLL_PERIOD = 3.0
STOCK_RETURN = 300.0  # TVM's Android app hangs up on us for the length of a session.
PROBE_PERIOD = 30.0
RESET_DELAYS = (5.0, 65.0, 185.0)  # After a board left, when to try to revive it.
MEMORY = 600.0
MOST_REMEMBERED = 1000
RATE_WINDOW = 1.5


class Claim(NamedTuple):
    """A second server for a board whose first one may still be alive."""

    registration: Registration
    incumbent: Entry
    due: float
    report: Report | None = None


class Roster:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._known: dict[tuple[str, ...], Entry] = {}
        self._claims: dict[Peer, Claim] = {}

    def register(self, peer: Peer, registration: Registration) -> None:
        fleet, board = self._fleet, registration.tunefleet
        self._claims.pop(peer, None)
        identity = (registration.key, board.machine, board.name)
        entry = self._known.get(identity) or self._add(peer, identity, board.name)
        if entry.state is not State.GONE and entry.instance != registration.instance:
            self._claims[peer] = Claim(registration, entry, fleet.now + CHALLENGE_LIMIT)
            fleet.order(entry, "report")
            return
        if entry.peer is not peer and entry in entry.peer.entries:
            fleet.close(entry.peer)
        self._attach(entry, peer, *registration.addr)
        entry.instance, entry.board = registration.instance, board
        entry.is_reachable, entry.probe_at = None, fleet.now
        entry.rate, entry.rate_mark = 0, (float("-inf"), 0)
        fleet.actions.append(Say(f"{entry.name} ({entry.key}) joined from {entry.address}"))

    def report(self, peer: Peer, report: Report) -> None:
        fleet = self._fleet
        if claim := self._claims.get(peer):
            self._claims[peer] = claim._replace(report=report)
        for entry in peer.entries:
            self._dismiss_rivals(entry)
            self._count_trials(entry, report.trials)
            if not report.ticket:
                self._hold(entry, report)
            elif report.ticket != entry.ticket:
                fleet.offer(entry, report.ticket)
            self._probe_if_due(entry)
        if fleet.now - peer.told_at >= BEAT_PERIOD:
            fleet.send(peer, {"do": "beat"})

    def probed(self, entry: Entry, key: str, problem: str) -> None:
        if entry.state is State.GONE:
            return
        if problem and key not in (entry.ticket, entry.key):  # The ticket changed meanwhile.
            entry.probe_at = self._fleet.now
            return
        if problem and entry.is_reachable is not False:
            self._fleet.record(
                f"{entry.name} ({entry.key}) cannot be reached at {entry.address}, {entry.origin}: "
                f"{problem}. Its sessions are relayed"
            )
        entry.is_reachable, entry.note = not problem, problem
        entry.probe_at = self._fleet.now + PROBE_PERIOD if problem else None

    def put(self, peer: Peer, key: str, port: int, ticket: str, host: str | None) -> None:
        """A stock server's offer of one session. A proxy makes several under one key."""
        stock = _stock(peer)
        if ticket in stock.offered:
            return
        if lent := stock.lent.get(key):
            entry = lent.pop()
            self._locate(entry, host, port)
        else:
            address = join_address(host or peer.host, port)
            identity: tuple[str, ...] = (key, address)
            if (twin := self._known.get(identity)) and twin in peer.entries:
                identity, address = (*identity, ticket), f"{address}#{len(peer.entries) + 1}"
            entry = self._known.get(identity) or self._add(peer, identity, address)
            self._attach(entry, peer, host, port)
        stock.offered[ticket] = entry
        self._fleet.offer(entry, ticket)

    def update_info(self, peer: Peer, info: dict[str, Any]) -> None:
        stock = _stock(peer)
        stock.info = info
        label = info.get("key", "")
        if label.startswith("server:proxy["):  # It lists one key for each device that it has.
            devices = Counter(label.removeprefix("server:proxy[").removesuffix("]").split(","))
            for key, lent in stock.lent.items():
                while len(lent) > devices[key]:
                    self.leave(lent[-1], "it left its proxy")

    def pending(self, peer: Peer) -> list[str]:
        stock = _stock(peer)
        stock.polls = self._fleet.now - peer.heard_at < STOCK_POLL_PERIOD
        for ticket, entry in list(stock.offered.items()):
            if entry.state is State.SILENT:
                self._fleet.offer(entry, ticket)
        return list(stock.offered)

    def forget_server(self, peer: Peer, why: str) -> None:
        self._claims.pop(peer, None)
        for entry in list(peer.entries):
            if not entry.instance and entry.state is State.HELD:
                entry.expected_until = self._fleet.now + STOCK_RETURN
            else:
                self._fleet.record(f"{entry.name} ({entry.key}) left: {why}")
            self.leave(entry, why)

    def retire(self, peer: Peer) -> None:
        """Its server was stopped on purpose, so its board is not to be reset."""
        for entry in peer.entries:
            entry.health.resets = len(RESET_DELAYS)
        self.forget_server(peer, "its server was stopped")

    def leave(self, entry: Entry, why: str) -> None:
        self._fleet.move(entry, State.GONE)
        entry.peer.entries.pop(entry, None)
        if stock := entry.peer.stock:
            if stock.offered.get(entry.ticket) is entry:
                del stock.offered[entry.ticket]
            if entry in stock.lent.get(entry.key, ()):
                stock.lent[entry.key].remove(entry)
        entry.note, entry.ticket = why, ""

    def settle_claims(self) -> None:
        for peer, claim in list(self._claims.items()):
            entry = claim.incumbent
            if peer not in self._claims:  # An earlier heir has just sent it away.
                continue
            if entry.state is not State.GONE:
                if self._fleet.now < claim.due:
                    continue
                self._fleet.order(entry, "exit", "a newer server for this board took over")
                self._fleet.close(entry.peer)
                self.leave(entry, "a newer server took over")
            self.register(peer, claim.registration)
            if claim.report:
                self.report(peer, claim.report)

    def sweep(self) -> None:
        """Looks at every board, so it is called only a few times a second."""
        fleet, gone = self._fleet, []
        for entry in list(self._known.values()):
            is_silent = fleet.now - entry.peer.heard_at > SILENCE_LIMIT
            if entry.state is State.GONE:
                gone.append(entry)
            elif is_silent and entry.instance:
                self.forget_server(entry.peer, f"it was silent for {SILENCE_LIMIT:g} s")
                fleet.close(entry.peer)
            elif is_silent and entry.state is State.FREE and _stock(entry.peer).polls:
                fleet.record(f"{entry.name} ({entry.key}) stopped polling, and is not lent")
                fleet.move(entry, State.SILENT)
            elif entry.state is State.QUARANTINED and fleet.now >= entry.health.until:
                fleet.offer(entry, entry.ticket)
        gone.sort(key=lambda entry: -entry.since)
        for place, entry in enumerate(gone):
            away, resets = fleet.now - max(entry.since, entry.expected_until), entry.health.resets
            if away > MEMORY or place >= MOST_REMEMBERED:
                del self._known[entry.identity], fleet.pools[entry.key].entries[entry.name]
                fleet.drop_if_empty(entry.key)
            elif resets < len(RESET_DELAYS) and away >= RESET_DELAYS[resets]:
                entry.health.resets += 1
                fleet.actions.append(Reset(entry))

    def _add(self, peer: Peer, identity: tuple[str, ...], name: str) -> Entry:
        pool = self._fleet.pool(identity[0])
        namesake = pool.entries.get(name)
        if namesake and namesake.state is State.GONE:  # A phone has a new identity at each boot.
            del self._known[namesake.identity], pool.entries[name]
        unique, number = name, len(pool.entries)
        while unique in pool.entries:  # Boards flashed from one image share a host name.
            number += 1
            unique = f"{name}#{number}"
        entry = Entry(identity[0], unique, identity, peer)
        self._known[identity] = pool.entries[unique] = entry
        return entry

    def _attach(self, entry: Entry, peer: Peer, host: str | None, port: int) -> None:
        self.leave(entry, "")
        entry.peer, entry.expected_until, entry.health.resets = peer, 0, 0
        peer.entries[entry] = None
        self._locate(entry, host, port)
        self._fleet.move(entry, State.SILENT)  # Until it offers a ticket or names a holder.

    def _locate(self, entry: Entry, host: str | None, port: int) -> None:
        entry.host, entry.port = entry.peer.host, port
        entry.origin = "the address from which it reached the tracker"
        if host:
            entry.origin = "the address that its --host or --custom-addr gave"
            try:
                entry.host, entry.port = split_address(host, port)
            except UsageError:
                entry.host = host

    def _dismiss_rivals(self, entry: Entry) -> None:
        for peer in [peer for peer, claim in self._claims.items() if claim.incumbent is entry]:
            why = (
                f"{entry.name} already serves under the key '{entry.key}', at {entry.address}. "
                "To offer another device of this machine, give this server a --name"
            )
            del self._claims[peer]
            self._fleet.record(f"a second server was sent away: {why}")
            self._fleet.send(peer, {"do": "exit", "detail": why})
            self._fleet.close(peer)

    def _hold(self, entry: Entry, report: Report) -> None:
        if entry.state is State.HELD and not entry.ticket:
            return
        granted_to = entry.holder if entry.grantee else None
        try:
            holder = msgspec.json.decode(report.holder, type=Holder)
        except msgspec.MsgspecError:
            holder = granted_to or Holder(host=report.peer)
        self._fleet.move(entry, State.HELD, holder)
        entry.ticket, entry.since = "", self._fleet.now - report.held_for

    def _count_trials(self, entry: Entry, trials: int) -> None:
        now, (marked_at, marked) = self._fleet.now, entry.rate_mark
        entry.health.work(max(trials - entry.trials, 0))
        entry.trials = trials
        if now - marked_at >= RATE_WINDOW:
            entry.rate, entry.rate_mark = max(trials - marked, 0) / (now - marked_at), (now, trials)

    def _probe_if_due(self, entry: Entry) -> None:
        if entry.probe_at is not None and self._fleet.now >= entry.probe_at:
            entry.probe_at = None
            # Only this board takes its ticket, whereas a neighbour may take its key.
            self._fleet.actions.append(Probe(entry, entry.ticket or entry.key))


def _stock(peer: Peer) -> StockServer:
    peer.stock = peer.stock or StockServer()
    return peer.stock

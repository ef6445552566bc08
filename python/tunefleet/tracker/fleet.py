"""Leases: boards change state, waiters are served, and time passes. No bytes are read here."""

from collections import deque
from itertools import count

from tunefleet.rpc.address import is_loopback
from tunefleet.rpc.messages import (
    Answer,
    Grant,
    Holder,
    Needs,
    Refusal,
    Request,
    Waiting,
    frame,
)
from tunefleet.rpc.token import prove
from tunefleet.tracker import explain
from tunefleet.tracker.pool import Pool
from tunefleet.tracker.state import Action, Close, Entry, Peer, Reset, Say, Send, State, Waiter

GRANT_LIMIT = 5.0  # A ticket that is not used by then is voided.
STOCK_GRACE = 0.3  # For a stock client that hangs up on us before it dials the board.
ABSENCE_LIMIT = 1.5  # A server that is starting, or redialling, joins within this.
NOTICE_PERIOD = 2.0
# Less than a frozen holder keeps its board, or its own request would be granted that board again.
WAITER_SILENCE = 6.0
REMEMBERED_FAULTS = 50


class Fleet:
    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.now = 0.0
        self.actions: list[Action] = []
        self.pools: dict[str, Pool] = {}
        self.faults: deque[tuple[float, str]] = deque(maxlen=REMEMBERED_FAULTS)
        self.granted: dict[str, Entry] = {}  # By ticket; our servers only.
        self._void_at: dict[Entry, float] = {}
        self._contended: dict[str, Pool] = {}
        self._arrivals = count()

    def pool(self, key: str) -> Pool:
        if key not in self.pools:
            self.pools[key] = Pool()
        return self.pools[key]

    def entries(self) -> list[Entry]:
        return [entry for pool in self.pools.values() for entry in pool.entries.values()]

    def send(self, peer: Peer, message: object) -> None:
        peer.told_at = self.now
        self.actions.append(Send(peer, frame(message)))

    def order(self, entry: Entry, what: str, detail: str = "") -> None:
        self.send(entry.peer, {"do": what, "detail": detail})

    def close(self, peer: Peer) -> None:
        peer.is_closed = True
        self.actions.append(Close(peer))

    def record(self, text: str) -> None:
        """Keeps a fault for `status`. A peer that retries for ever is logged once."""
        repeated = next((fault for fault in self.faults if fault[1] == text), None)
        if repeated:
            self.faults.remove(repeated)
        if not repeated or self.now - repeated[0] > 60:
            self.actions.append(Say(text))
        self.faults.append((self.now, text))

    def move(self, entry: Entry, state: State, holder: Holder | None = None) -> None:
        """The one place where a board changes state. Any grant of it is over."""
        pool = self.pools[entry.key]
        if entry.grantee:
            del entry.grantee.grants[entry]
            entry.grantee = None
            self.granted.pop(entry.ticket, None)
            self._void_at.pop(entry, None)
        pool.free.pop(entry, None)
        pool.yielding.discard(entry)
        if entry in pool.in_runs and not holder:
            pool.send_to_back(pool.in_runs[entry].run, self._arrivals)
        pool.set_holder(entry, holder)
        if State.GONE in (entry.state, state) or state is State.QUARANTINED:
            pool.members_changed()
        entry.state, entry.since = state, self.now
        if state is State.FREE:
            pool.free[entry] = None

    def offer(self, entry: Entry, ticket: str) -> None:
        """The board is idle, and `ticket` admits its next holder."""
        is_benched = self.now < entry.health.until
        self.move(entry, State.QUARANTINED if is_benched else State.FREE)
        entry.ticket = ticket
        if not is_benched and (waiter := self.pools[entry.key].waiter_for(entry)):
            self._dismiss(waiter)
            self._grant(entry, waiter.peer, waiter.request)

    def fail(self, entry: Entry, problem: str) -> None:
        self.record(f"{entry.name} ({entry.key}): {problem}")
        if entry in self._void_at:
            self._void_at[entry] = self.now
        if length := entry.health.fail(problem, self.now):
            self.record(f"{entry.name} ({entry.key}) is quarantined for {length:g} s")
            self.actions.append(Reset(entry))
            if entry.state is State.FREE:
                self.move(entry, State.QUARANTINED)

    def request(self, peer: Peer, request: Request) -> None:
        pool = self.pool(request.key)
        if entry := pool.board_for(request):
            self._grant(entry, peer, request)
            return
        waiter = Waiter(peer, request, self.now, (-request.holder.priority, next(self._arrivals)))
        peer.waiters[waiter] = None
        pool.enqueue(waiter)
        if request.key not in self._contended:
            self._contended[request.key], pool.has_news = pool, False
        if peer.nonces or peer.refused_key == request.key:
            self._attend(pool, waiter)
        self._ask_to_yield(pool)

    def forget_client(self, peer: Peer) -> None:
        for waiter in list(peer.waiters):
            self._dismiss(waiter)
        for entry in peer.grants:
            if entry in self._void_at:
                self._void_at[entry] = self.now + (0 if peer.nonces else STOCK_GRACE)

    def tick(self) -> None:
        for entry in [entry for entry, due in self._void_at.items() if due <= self.now]:
            del self._void_at[entry]
            self.order(entry, "renew", entry.ticket)
        for key, pool in list(self._contended.items()):
            has_news, pool.has_news = pool.has_news, False
            for waiter in list(pool.waiters):
                if waiter.peer.nonces and self.now - waiter.peer.heard_at > WAITER_SILENCE:
                    self._dismiss(waiter)
                    self.close(waiter.peer)  # If it thaws, it dials again.
                    continue
                if has_news:
                    waiter.told_at = float("-inf")
                is_due = self.now - waiter.told_at >= NOTICE_PERIOD
                if is_due or waiter.hopeless_since is not None:
                    self._attend(pool, waiter)
            self._ask_to_yield(pool)
            if not pool.waiters:
                del self._contended[key]
                self.drop_if_empty(key)

    def drop_if_empty(self, key: str) -> None:
        pool = self.pools.get(key)
        if pool and not pool.entries and key not in self._contended:
            del self.pools[key]

    def _dismiss(self, waiter: Waiter) -> None:
        self.pools[waiter.request.key].dequeue(waiter)
        del waiter.peer.waiters[waiter]

    def _grant(self, entry: Entry, peer: Peer, request: Request) -> None:
        self.move(entry, State.HELD, request.holder)
        entry.grantee = peer
        peer.grants[entry] = None
        peer.refused_key = None
        ticket, is_ours = entry.ticket, bool(entry.instance)
        if is_ours:
            self.granted[ticket] = entry
            self._void_at[entry] = self.now + GRANT_LIMIT
            if not peer.has_proved:
                ticket += "." + prove(self.secret, "vouch", ticket, "")
        elif entry.peer.stock:
            del entry.peer.stock.offered[ticket]
            entry.peer.stock.lent.setdefault(entry.key, []).append(entry)
        # Our loopback is not the client's.
        is_foreign = is_loopback(entry.host) and not is_loopback(peer.dialled[0])
        if peer.nonces:
            is_reachable = entry.is_reachable is not False and not is_foreign
            grant = Grant(
                entry.name, entry.host, entry.port, ticket, entry.origin, is_ours, is_reachable
            )
            self.send(peer, Answer(grant=grant))
        elif is_ours and (is_foreign or not entry.is_reachable):
            self.send(peer, [0, [*peer.dialled, ticket]])
        else:
            self.send(peer, [0, [entry.host, entry.port, ticket]])

    def _attend(self, pool: Pool, waiter: Waiter) -> None:
        """Tells a waiter why it waits, or ends a wait that has no prospect."""
        peer, request = waiter.peer, waiter.request
        # A stock client cannot say that it is patient, and must outlast a board's reboot.
        if not peer.nonces and pool.entries:
            waiter.told_at, waiter.hopeless_since = self.now, None
            return
        if suitable := pool.suitable(request.needs, self.now):
            waiter.hopeless_since = None
            notice = explain.waiting(request, suitable, pool.place_of(waiter), self.now)
        else:
            if waiter.hopeless_since is None and not request.patient:
                waiter.hopeless_since = self.now
            present = pool.suitable(Needs(), self.now)
            refusal = self._refusal(pool, request, present)
            if waiter.hopeless_since is not None and (
                present
                or peer.refused_key == request.key  # Current TVM asks five times over.
                or self.now - waiter.hopeless_since >= ABSENCE_LIMIT
            ):
                self._dismiss(waiter)
                self.refuse(peer, refusal)
                peer.refused_key = None if peer.nonces else request.key
                return
            notice = Waiting(refusal.problem, fix=refusal.fix)
        if self.now - waiter.told_at >= NOTICE_PERIOD:
            waiter.told_at = self.now
            if peer.nonces:
                self.send(peer, Answer(waiting=notice))

    def _refusal(self, pool: Pool, request: Request, present: list[Entry]) -> Refusal:
        if present:
            return explain.unsuitable(request, present)
        keys = [key for key, other in self.pools.items() if other.entries]
        return explain.absent(request.key, list(pool.entries.values()), keys, self.now)

    def refuse(self, peer: Peer, refusal: Refusal) -> None:
        self.send(peer, Answer(refusal=refusal) if peer.nonces else [-1, str(refusal)])

    def _ask_to_yield(self, pool: Pool) -> None:
        chosen = pool.should_yield(self.now)
        for entry in chosen ^ pool.yielding:
            # An order to a board whose session has not begun would be lost.
            if entry.instance and not entry.grantee:
                self.order(entry, "yield", "1" if entry in chosen else "")
                pool.yielding ^= {entry}

"""The boards and the queue of one key: who is served next, and who should give way."""

from bisect import bisect_left, insort
from collections import Counter
from collections.abc import Iterator
from operator import attrgetter

from tunefleet.rpc.messages import Holder, Needs, Request
from tunefleet.tracker.state import Entry, State, Waiter

# What a run keeps its board for while an equal has none. Changing hands costs an upload of the
# inputs, so it should be well above that, and below what a person waits for without wondering.
TIME_SLICE = 3.0
MOST_YIELDS = 64  # Waiters looked at in one round; the rest move up in time.

_rank = attrgetter("rank")


def suits(entry: Entry, request: Request) -> bool:
    return not request.needs.lack(entry.board)


class Pool:
    def __init__(self) -> None:
        self.entries: dict[str, Entry] = {}  # By name, gone ones included.
        self.free: dict[Entry, None] = {}  # Longest idle first.
        self.waiters: list[Waiter] = []
        self.in_runs: dict[Entry, Holder] = {}
        self.yielding: set[Entry] = set()
        self.has_news = False  # Waiters should hear of it before their next notice is due.
        self._shares: Counter[str] = Counter()
        self._suitable: dict[Needs, list[Entry]] = {}
        self._surveyed_at = -1.0

    def members_changed(self) -> None:
        self.has_news = True
        self._suitable.clear()

    def suitable(self, needs: Needs, now: float) -> list[Entry]:
        """The boards that are here, or expected back. A crowd of waiters shares one survey."""
        if now != self._surveyed_at:
            self._suitable.clear()
            self._surveyed_at = now
        if needs not in self._suitable:
            self._suitable[needs] = [
                entry
                for entry in self.entries.values()
                if (entry.state is not State.GONE or now < entry.expected_until)
                and not needs.lack(entry.board)
            ]
        return self._suitable[needs]

    def set_holder(self, entry: Entry, holder: Holder | None) -> None:
        if last := self.in_runs.pop(entry, None):
            self._shares[last.run] -= 1
            if not self._shares[last.run]:
                del self._shares[last.run]
        entry.holder = holder
        if holder and holder.run:
            self.in_runs[entry] = holder
            self._shares[holder.run] += 1

    def enqueue(self, waiter: Waiter) -> None:
        insort(self.waiters, waiter, key=_rank)

    def place_of(self, waiter: Waiter) -> int:
        return bisect_left(self.waiters, waiter.rank, key=_rank)

    def dequeue(self, waiter: Waiter) -> None:
        del self.waiters[self.place_of(waiter)]

    def send_to_back(self, run: str, arrival: Iterator[int]) -> None:
        """A run that has just had its turn must not be next with a request that it made before."""
        for waiter in [waiter for waiter in self.waiters if waiter.request.holder.run == run]:
            self.dequeue(waiter)
            waiter.rank = (waiter.rank[0], next(arrival))
            self.enqueue(waiter)

    def unserved(self) -> list[Waiter]:
        """Leaves out the runs that have a board, and would merely like more."""
        return [waiter for waiter in self.waiters if not self._shares[waiter.request.holder.run]]

    def board_for(self, request: Request) -> Entry | None:
        return next((entry for entry in self.free if suits(entry, request)), None)

    def waiter_for(self, entry: Entry) -> Waiter | None:
        """By priority, then whoever has the fewest boards, then by arrival."""
        best, fewest = None, 0
        for waiter in self.waiters:
            if best and (not fewest or waiter.rank[0] > best.rank[0]):
                break
            share = self._shares[waiter.request.holder.run]
            if (not best or share < fewest) and suits(entry, waiter.request):
                best, fewest = waiter, share
        return best

    def should_yield(self, now: float) -> set[Entry]:
        """The boards that runs should give up after their current trial, one for each waiter."""
        chosen: set[Entry] = set()
        shares = self._shares.copy()

        def claim(item: tuple[Entry, Holder]) -> tuple[int, int, float, str]:
            entry, holder = item
            return holder.priority, -shares[holder.run], entry.since, entry.name

        held = sorted(self.in_runs.items(), key=claim) if self.waiters else []
        for waiter in self.waiters[:MOST_YIELDS]:
            asker = waiter.request.holder
            for place, (entry, holder) in enumerate(held):
                if holder.run == asker.run:
                    continue
                if not _owes(holder, asker, shares, now - entry.since):
                    break  # The rest have better claims still.
                if suits(entry, waiter.request):
                    chosen.add(entry)
                    del held[place]
                    shares[holder.run] -= 1
                    shares[asker.run] += bool(asker.run)
                    if self._shares[holder.run] > 1 or self._shares[asker.run]:
                        held.sort(key=claim)
                    break
        return chosen


def _owes(holder: Holder, asker: Holder, shares: Counter[str], held_for: float) -> bool:
    if holder.priority != asker.priority:
        return holder.priority < asker.priority
    has, wants = shares[holder.run], shares[asker.run]
    return has - wants >= 2 or (not wants and held_for >= TIME_SLICE)

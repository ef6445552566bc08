"""The words for why a request is refused, or is waiting."""

from tunefleet.rpc.messages import Refusal, Request, Waiting
from tunefleet.rpc.refusals import STEP, how_to_join, listing, unknown_key
from tunefleet.tracker.state import Entry, State


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 7200 else f"{seconds / 3600:.1f} h"


def condition(entry: Entry, now: float) -> str:
    age = duration(now - entry.since)
    if entry.state is State.HELD:
        return f"{entry.name} has been held for {age} by {entry.holder}"
    if entry.state is State.QUARANTINED:
        left = duration(max(entry.health.until - now, 0))
        return f"{entry.name} is quarantined for another {left}: {entry.health.problem}"
    if entry.state is State.GONE:
        return f"{entry.name} left {age} ago: {entry.note}"
    return f"{entry.name} has been {entry.state.value} for {age}"


def waiting(request: Request, suitable: list[Entry], ahead: int, now: float) -> Waiting:
    me = request.holder
    boards = listing((condition(entry, now) for entry in suitable), len(suitable))
    reason = f"no board of '{request.key}' is free: {boards}"
    if ahead:
        reason += f". Requests ahead of this one: {ahead}"
    all_yours = all(
        entry.holder and (entry.holder.host, entry.holder.pid) == (me.host, me.pid)
        for entry in suitable
    )
    if any(entry.state is State.HELD for entry in suitable):
        return Waiting(reason, len(suitable), all_yours)
    return Waiting(reason, len(suitable), fix="wait longer, or see its server's output")


def unsuitable(request: Request, present: list[Entry]) -> Refusal:
    lacks = (f"{entry.name} {request.needs.lack(entry.board)}" for entry in present)
    return Refusal(
        STEP,
        f"no board of '{request.key}' will do: {listing(lacks, len(present))}",
        "ask for what these boards have, or use the key of a board that has what you need. "
        "`tunefleet status` lists them all",
    )


def absent(key: str, gone: list[Entry], keys: list[str], now: float) -> Refusal:
    if not gone:
        return unknown_key(key, keys)
    left = listing((condition(entry, now) for entry in gone), len(gone))
    return Refusal(STEP, f"every board of '{key}' has left: {left}", how_to_join(key))

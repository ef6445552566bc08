"""The fleet as `tunefleet status` shows it, and as TVM's clients expect it."""

from collections import Counter
from typing import Any

from tunefleet.rpc.messages import BoardStatus, Event, FleetStatus, WaiterStatus
from tunefleet.tracker.fleet import Fleet
from tunefleet.tracker.state import Entry, State


def queue_info(fleet: Fleet) -> dict[str, dict[str, Any]]:
    return {
        key: {"free": len(pool.free), "pending": len(pool.unserved())}
        for key, pool in fleet.pools.items()
    }


def stock_summary(fleet: Fleet) -> dict[str, Any]:
    servers = [
        {
            **(entry.peer.stock.info if entry.peer.stock else {}),
            "key": f"server:{entry.key}",
            "addr": [entry.host, entry.port],
        }
        for entry in fleet.entries()
        if entry.state is not State.GONE
    ]
    return {"queue_info": queue_info(fleet), "server_info": servers}


def status(fleet: Fleet) -> FleetStatus:
    entries = fleet.entries()
    stock = Counter((e.key, e.host) for e in entries if e.peer.stock and e.state is not State.GONE)
    return FleetStatus(
        boards=[
            BoardStatus(
                entry.key,
                entry.name,
                entry.address,
                entry.state.value,
                round(fleet.now - entry.since, 1),
                entry.holder,
                entry.trials,
                round(entry.rate, 1) if entry.state is not State.GONE else 0,
                _note(entry, stock[entry.key, entry.host]),
                entry.board,
            )
            for entry in entries
        ],
        queue=[
            WaiterStatus(key, waiter.request.holder, round(fleet.now - waiter.since, 1))
            for key, pool in fleet.pools.items()
            for waiter in pool.unserved()
        ],
        faults=[Event(round(fleet.now - when, 1), text) for when, text in fleet.faults],
        queue_info=queue_info(fleet),
    )


def _note(entry: Entry, neighbours: int) -> str:
    if entry.state is State.GONE:
        return entry.note
    if entry.state is State.QUARANTINED:
        return entry.health.problem
    if entry.is_reachable is False:
        return f"relayed: {entry.note}"
    if not entry.instance and neighbours > 1:
        return (
            f"one of {neighbours} stock servers on this host; if it has one device, stop the rest"
        )
    return "" if entry.instance else "stock server"

"""Grants a second, and how the tracker grows with its boards.

The same scripted servers and client, which write each message whole, drive both trackers.
"""

import contextlib
import json
import resource
import socket
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.fleet import new_fleet
from benchmarks.harness import Row, Skipped, interleaved, peer_python, seconds
from support.fleet import Fleet
from tunefleet.rpc.messages import TRACKER_MAGIC, frame

GRANTS = 5000


class Link(socket.socket):
    def __init__(self, fleet: Fleet) -> None:
        super().__init__()
        self.connect((fleet.host, fleet.port))
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.sendall(TRACKER_MAGIC)
        self.recv(4, socket.MSG_WAITALL)

    def ask(self, *message: object) -> Any:
        self.sendall(frame(message))
        size = int.from_bytes(self.recv(4, socket.MSG_WAITALL), "little")
        self.setsockopt(socket.IPPROTO_TCP, socket.TCP_QUICKACK, 1)
        return json.loads(self.recv(size, socket.MSG_WAITALL))


class Crowd:
    """Boards that offer themselves again as soon as they are granted. Nobody dials their ports."""

    def __init__(self, fleet: Fleet, count: int, stack: contextlib.ExitStack) -> None:
        def memory() -> int:
            return sum(process.memory_info().rss for process in fleet.tracker.tree())

        self.client, self.boards, self.offers = stack.enter_context(Link(fleet)), {}, 0
        before, start = memory(), time.perf_counter()
        for port in range(1, count + 1):
            self.boards[port] = stack.enter_context(Link(fleet))
            self.boards[port].ask(5, {"key": "server:k", "addr": [None, port]})
            self.offer(port)
        self.seconds_each = (time.perf_counter() - start) / count
        self.bytes_each = (memory() - before) / count

    def offer(self, port: int) -> None:
        self.offers += 1
        self.boards[port].ask(3, "k", [port, f"k:0.{self.offers}"], None)

    def rate(self) -> float:
        def cycle() -> None:
            for _ in range(GRANTS):
                self.offer(self.client.ask(4, "k", "", 1)[1][1])

        return GRANTS / seconds(cycle)


def run() -> Iterator[Row]:
    peer_python("tvm27")
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 13_000:
        raise Skipped("10,000 boards need `ulimit -n 13000`")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with contextlib.ExitStack() as stack:
        fleets = [stack.enter_context(new_fleet()) for _ in range(3)]
        stock = Crowd(fleets[0].start_stock_tracker("tvm27"), 1000, stack)
        small, large = (
            Crowd(fleet.start_tracker("--trust", "127.0.0.1"), count, stack)
            for fleet, count in zip(fleets[1:], (1000, 10_000), strict=True)
        )
        theirs, ours, at_scale = interleaved(stock.rate, small.rate, large.rate, rounds=5)
    yield Row("Grants, 1,000 boards", ours, "/s", "TVM 0.27", theirs, "1x", True)
    yield Row("Grants, 10,000 boards", at_scale, "/s", "1,000 boards", ours, "level", True)
    for name, field, scale, unit in (
        ("Time to join", "seconds_each", 1e6, "µs"),
        ("Tracker's memory", "bytes_each", 1e-3, "kB"),
    ):
        many, few = (getattr(crowd, field) * scale for crowd in (large, small))
        yield Row(f"{name} a board, 10,000 boards", many, unit, "1,000 boards", few, "level")

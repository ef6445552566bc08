"""A stock TVM tracker explains nothing, so its summary is read for what ours would have said."""

from typing import Any

import msgspec

from tunefleet.board import Board
from tunefleet.rpc.address import join_address
from tunefleet.rpc.messages import BoardStatus, FleetStatus, Refusal, Request, Waiting
from tunefleet.rpc.refusals import listing, unknown_key


class Summary(msgspec.Struct):
    queue_info: dict[str, dict[str, Any]]
    server_info: list[dict[str, Any]]


def keys_of(info: dict[str, Any]) -> list[str]:
    label = str(info.get("key", "")).partition(":")[2]
    return label[6:-1].split(",") if label.startswith("proxy[") else [label]


def address_of(info: dict[str, Any]) -> str:
    address = info.get("addr")
    if isinstance(address, list) and len(address) == 2:
        return join_address(str(address[0]), address[1])
    return "?"


def status(summary: Summary) -> FleetStatus:
    """It does not say which of a key's boards are the free ones."""
    boards = []
    for info in summary.server_info:
        try:
            board = msgspec.convert(info.get("tunefleet", {}), Board)
        except msgspec.ValidationError:
            board = Board()
        address = address_of(info)
        boards += [
            BoardStatus(key, board.name or address, address, "listed", board=board)
            for key in keys_of(info)
            if key
        ]
    return FleetStatus(boards, queue_info=summary.queue_info)


def diagnose(request: Request, summary: Summary) -> Waiting | Refusal:
    boards = status(summary).boards
    ours = [board for board in boards if board.key == request.key]
    if not ours:
        return unknown_key(request.key, sorted({board.key for board in boards}))
    names = listing((board.name for board in ours), len(ours), ", ")
    reason = (
        f"no board of '{request.key}' is free ({names}); a stock tracker does not say who has it"
    )
    fix = "wait longer, or stop the program that has the board"
    return Waiting(reason, len(ours), all_yours=True, fix=fix)  # For all that it can tell.


def text_summary(summary: dict[str, Any]) -> str:
    """The two tables that TVM's clients print."""
    servers = sorted((str(info.get("key")), address_of(info)) for info in summary["server_info"])
    keys = [key for info in summary["server_info"] for key in keys_of(info)]
    width = max([3, *map(len, summary["queue_info"])])
    queues = [
        f"{key:<{width}}   {keys.count(key):<5}  {queue['free']:<4}  {queue['pending']}"
        for key, queue in sorted(summary["queue_info"].items())
        if key in keys or queue["pending"]
    ]

    def table(title: str, header: str, rows: list[str]) -> str:
        rule = "-" * max(len(header), 30)
        return "\n".join([title, rule, header, rule, *rows, rule, ""])

    addresses = [f"{address:<21}    {key}" for key, address in servers]
    return "\n".join(
        [
            table("Server List", f"{'server-address':<21}    key", addresses),
            table("Queue Status", f"{'key':<{width}}   total  free  pending", queues),
        ]
    )

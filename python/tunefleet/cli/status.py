"""`tunefleet status`: boards, holders, the queue and recent faults."""

import sys
import time
from pathlib import Path

import click
import msgspec

from tunefleet.board import Board
from tunefleet.cli import options, output
from tunefleet.errors import DeviceUnavailable
from tunefleet.rpc.address import join_address
from tunefleet.rpc.messages import BoardStatus, FleetStatus
from tunefleet.rpc.tracker_client import TrackerSession, connect_tracker
from tunefleet.tracker.explain import duration

WATCH_PERIOD = 1.0
SHOWN_FAULTS = 8
_CLEAR = "\x1b[H\x1b[J"


@click.command()
@options.host
@options.port
@options.tracker
@click.option("--watch", is_flag=True, help="Show it anew every second.")
@options.token_file
@options.json
def status(
    host: str | None,
    port: int | None,
    tracker: str | None,
    watch: bool,
    token_file: Path | None,
    json: bool,
) -> None:
    """Show a tracker's boards, who holds them, who waits, and what went wrong lately."""
    with connect_tracker(tracker or host, port, token_file) as session:
        if not watch:
            fleet = session.status()
            if json:
                output.print_json(msgspec.to_builtins(fleet))
            else:
                _show(session, fleet)
        while watch:
            _refresh(session, json)
            time.sleep(WATCH_PERIOD)


def _refresh(session: TrackerSession, json: bool) -> None:
    """As JSON, each view is one line."""
    try:
        view: FleetStatus | dict[str, str] = session.status()
    except DeviceUnavailable as error:
        view = {"error": f"{error.step}: {error.problem}"}
    if json:
        print(msgspec.json.encode(view).decode())
    else:
        print(_CLEAR if sys.stdout.isatty() else "\n", time.strftime("%H:%M:%S "), sep="", end="")
        if isinstance(view, FleetStatus):
            _show(session, view)
        else:
            print(f"{view['error']}; retrying")
    sys.stdout.flush()


def _show(session: TrackerSession, fleet: FleetStatus) -> None:
    address = join_address(session.host, session.port)
    print(f"{'Tracker' if session.is_ours else 'Stock TVM tracker'} at {address}\n")
    if fleet.boards:
        header = ["key", "board", "address", "has", "state", "trials", "a second", "holder", "note"]
        boards = sorted(fleet.boards, key=lambda board: (board.key, board.name))
        output.print_table(header, [_row(board, session.is_ours) for board in boards])
    else:
        print(
            f"No board has joined. On one, run `tunefleet server --tracker {address} --key KEY`.\n"
            "If it runs already, it prints what it dials and why that fails. For another machine\n"
            "to reach it, the tracker needs --host, and the board needs the token."
        )
    if not session.is_ours and fleet.queue_info:
        print()
        counts = [[key, q.get("free"), q.get("pending")] for key, q in fleet.queue_info.items()]
        output.print_table(["key", "free", "waiting"], counts)
    if fleet.queue:
        print()
        output.print_table(
            ["waiting for", "since", "priority", "who"],
            [[w.key, duration(w.seconds), w.holder.priority, w.holder] for w in fleet.queue],
        )
    if fleet.faults:
        print()
        faults = [[f"{duration(f.seconds_ago)} ago", f.text] for f in fleet.faults[-SHOWN_FAULTS:]]
        output.print_table(["when", "recent faults"], faults)


def _row(board: BoardStatus, is_timed: bool) -> list[object]:
    return [
        board.key,
        board.name,
        board.address,
        _capabilities(board.board),
        f"{board.state} for {duration(board.seconds)}" if is_timed else "",
        board.trials or "",
        f"{board.trials_per_second:g}" if board.trials_per_second else "",
        board.holder or "",
        board.note,
    ]


def _capabilities(board: Board) -> str:
    return ", ".join(
        f"{board.arch} cpu x{board.cores}" if each.kind == "cpu" else f"{each.kind} ({each.model})"
        for each in board.devices
    )

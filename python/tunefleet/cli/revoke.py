"""`tunefleet revoke`: takes a board from its holder."""

from pathlib import Path

import click

from tunefleet.cli import options, output
from tunefleet.rpc.tracker_client import connect_tracker


@click.command()
@click.argument("board")
@options.host
@options.port
@options.tracker
@options.token_file
@options.json
def revoke(
    board: str,
    host: str | None,
    port: int | None,
    tracker: str | None,
    token_file: Path | None,
    json: bool,
) -> None:
    """End the session that holds a board, even in the middle of a kernel.

    BOARD is a board's name or address, or a key for all of its boards.
    """
    with connect_tracker(tracker or host, port, token_file) as session:
        revoked = session.revoke(board)
    if json:
        output.print_json({"revoked": revoked})
    elif revoked:
        output.print_table(["revoked"], [[line] for line in revoked])
    else:
        print(f"Nobody holds {board}.")

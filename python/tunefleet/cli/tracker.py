"""`tunefleet tracker`"""

from pathlib import Path

import click

from tunefleet.cli import options


@click.command()
@click.option("--host", default="127.0.0.1", help="Listen here; 0.0.0.0 or :: for all.")
@click.option(
    "--port", type=click.IntRange(0, 65535), default=9190, help="Listen on this port; 0 for any."
)
@click.option(
    "--port-end",
    type=click.IntRange(0, 65536),
    help="If the port is taken, try the following ones below this.",
)
@click.option(
    "--trust",
    multiple=True,
    metavar="CIDR",
    help="Admit peers without the token, such as stock TVM.",
)
@click.option(
    "--reset",
    multiple=True,
    metavar="NAME=COMMAND",
    help="Run COMMAND when the board of this name or key is lost or quarantined.",
)
@click.option("--token-file", type=options.PATH, help="The fleet token; made if absent.")
@click.option("--silent", is_flag=True, help="Print only fatal errors.")
def tracker(
    host: str,
    port: int,
    port_end: int | None,
    trust: tuple[str, ...],
    reset: tuple[str, ...],
    token_file: Path | None,
    silent: bool,
) -> None:
    """Run the tracker, which boards join and clients borrow them from."""
    from tunefleet.tracker.main import run

    run(host, port, port_end, trust, reset, token_file, silent)

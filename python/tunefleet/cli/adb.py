"""`tunefleet adb`."""

import signal
import sys
from pathlib import Path

import click

from tunefleet.cli import options
from tunefleet.errors import DeviceUnavailable, UsageError
from tunefleet.rpc.adb import Phone, PhoneServer
from tunefleet.rpc.address import is_loopback, split_address, tracker_address


@click.command()
@click.option("--serial", help="Which phone, if there are several.")
@options.tracker
@click.option("--key", help="Join the tracker under this key.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="The port here; 0 for any.")
@click.option("--server", type=options.PATH, help="Push this, in place of an NDK build.")
@click.option("--trust", is_flag=True, help="Admit stock TVM, and any app.")
@options.token_file
def adb(
    serial: str | None,
    tracker: str | None,
    key: str | None,
    port: int,
    server: Path | None,
    trust: bool,
    token_file: Path | None,
) -> None:
    """Run the server on an Android phone, until this is stopped."""
    flags, tracker_port = ["--trust", "127.0.0.1/32"] if trust else [], None
    if tracker and not key:
        raise UsageError("--tracker needs --key, the name under which clients ask for this phone")
    if key:
        host, tracker_port = split_address(tracker) if tracker else tracker_address()
        if not is_loopback(host):
            raise UsageError(
                f"adb reaches only this machine's loopback, not {host}. Bring the tracker here, "
                f"as with `ssh -L {tracker_port}:127.0.0.1:{tracker_port} {host}`"
            )
        flags += ["--key", key]
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    phone = Phone(serial)
    with PhoneServer(
        phone,
        port=port,
        tracker_port=tracker_port,
        flags=flags,
        binary=server,
        token_file=token_file,
    ) as running:
        print(f"tunefleet: {phone.serial} is at 127.0.0.1:{running.port}", flush=True)
        for line in running.output:
            print(line, end="", flush=True)
    fix = "check the cable, and run this again"
    raise DeviceUnavailable(f"serving on {phone.serial}", "the server or the link ended", fix)

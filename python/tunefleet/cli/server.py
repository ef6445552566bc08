"""`tunefleet server`: becomes the native server, or builds one for a board."""

import argparse
import os

import click

from tunefleet.errors import UsageError
from tunefleet.rpc.program import SERVER, cannot_start, server_environment

_BUILD_HELP = """\
To build the server for a board that has no Python:
  tunefleet server --build-for armv7|aarch64 -o FILE
"""


@click.command()
def server() -> None:
    """Offer this machine's devices for tuning, or build a server for a board."""
    become([])


def become(arguments: list[str]) -> None:
    if any(argument.startswith("--build-for") for argument in arguments):
        return _build(arguments)
    if "--help" in arguments or "-h" in arguments:
        print(_BUILD_HELP, flush=True)
    try:
        os.execve(SERVER, [str(SERVER), *arguments], server_environment())
    except OSError as error:
        raise cannot_start(error) from None


def _build(arguments: list[str]) -> None:
    from tunefleet.build.server import build_server

    parser = argparse.ArgumentParser(prog="tunefleet server")
    parser.add_argument("--build-for", required=True, metavar="armv7|aarch64")
    parser.add_argument("-o", "--output", metavar="FILE")
    options = parser.parse_args(arguments)
    if not options.output:
        raise UsageError("say where to write the server, with -o FILE")
    print(build_server(options.build_for, options.output))

"""`tunefleet server`: becomes the native server, or builds one for a board."""

import argparse
import os
from pathlib import Path

import click

from tunefleet.errors import SetupError, UsageError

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
    from tunefleet.tvm.runtime import server_environment

    if "--help" in arguments or "-h" in arguments:
        print(_BUILD_HELP, flush=True)
    program = Path(__file__).parents[1] / "bin" / "tunefleet-server"
    try:
        os.execve(program, [str(program), *arguments], {**os.environ, **server_environment()})
    except OSError as error:
        problem = f"cannot start {program}: {error.strerror}.\nFix: reinstall tunefleet"
        raise SetupError(problem) from None


def _build(arguments: list[str]) -> None:
    from tunefleet.build.server import build_server

    parser = argparse.ArgumentParser(prog="tunefleet server")
    parser.add_argument("--build-for", required=True, metavar="armv7|aarch64")
    parser.add_argument("-o", "--output", metavar="FILE")
    options = parser.parse_args(arguments)
    if not options.output:
        raise UsageError("say where to write the server, with -o FILE")
    print(build_server(options.build_for, options.output))

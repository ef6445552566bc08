"""The `tunefleet` command. Each subcommand is the function named after its module."""

import importlib
import io
import os
import signal
import sys

from tunefleet.errors import Error, UsageError

COMMANDS = (
    "tune",
    "run",
    "best",
    "report",
    "export",
    "replay",
    "tracker",
    "server",
    "status",
    "revoke",
    "doctor",
    "adb",
)


def main() -> None:
    name = sys.argv[1] if len(sys.argv) > 1 else ""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Not every locale has a "µ" or a user's names.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        if name == "--version":
            print(f"tunefleet {importlib.import_module('tunefleet').__version__}")
        elif name == "server":  # It has the flags of the program that it becomes.
            importlib.import_module("tunefleet.cli.server").become(sys.argv[2:])
        else:
            _dispatch([name] if name in COMMANDS else list(COMMANDS))
    except Error as error:
        print(f"tunefleet: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError as error:
        print(f"tunefleet: out of memory. {error}".strip(), file=sys.stderr)
        sys.exit(1)
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(128 + signal.SIGPIPE)


def _dispatch(names: list[str]) -> None:
    """Importing only the command that was named keeps start-up short."""
    import click

    commands = [getattr(importlib.import_module(f"tunefleet.cli.{name}"), name) for name in names]
    for command in commands:
        command.short_help = (command.help or "").partition("\n")[0]  # Or click cuts it.
    group = click.Group(
        commands=commands,
        help="Finds the fastest correct configuration of a kernel by measuring it on real devices.",
        context_settings={
            "help_option_names": ["-h", "--help"],
            "max_content_width": 100,
            "show_default": True,
        },
    )
    try:
        sys.exit(group.main(prog_name="tunefleet", standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except click.Abort:
        raise KeyboardInterrupt from None

"""Options that several commands share."""

import re
from pathlib import Path
from typing import Any

import click

import tunefleet
from tunefleet.errors import UsageError

PATH = click.Path(readable=False, path_type=Path)  # Whoever opens it says what is wrong.
TARGET = click.Choice(["cpu", "opencl", "cuda", "vta"])

tracker = click.option(
    "--tracker", metavar="HOST:PORT", help="Default: TVM_TRACKER_HOST and _PORT, or this machine."
)
host = click.option("--host", help="The tracker's host.")
port = click.option("--port", type=int, help="The tracker's port.")
key = click.option("--key", help="Run on the tracker's boards of this key.")
token_file = click.option(
    "--token-file", type=PATH, help="The fleet token, if not the default one."
)
input_shape = click.option(
    "--input-shape", metavar="N,C,H,W", help="Of an ONNX model that leaves sizes open."
)
json = click.option("--json", is_flag=True, help="Print JSON.")


def numbers(text: str | None, kind: type[int] | type[float]) -> list[Any] | None:
    """An option's value such as 1,3,224,224."""
    try:
        return None if text is None else [*map(kind, re.split("[,x]", text.strip("()[]")))]
    except ValueError:
        raise UsageError(
            f"{text!r} is not a list of {kind.__name__}s with commas between"
        ) from None


def runner_for(
    tracker: str | None, key: str | None, token_file: Path | None = None, **options: Any
) -> "tunefleet.Runner":
    """This machine, unless there is a key."""
    if key is None:
        if tracker is not None:
            raise UsageError("--tracker needs --key; `tunefleet status` lists the keys")
        return tunefleet.LocalRunner(**options)
    return tunefleet.RPCRunner(key, tracker, token_file=token_file, **options)

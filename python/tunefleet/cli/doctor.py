"""`tunefleet doctor`: walks every step to one measured trial, and stops at the first that fails."""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import tunefleet
from tunefleet.cli import options, output
from tunefleet.errors import DeviceUnavailable, Error
from tunefleet.measure.pool import Job
from tunefleet.measure.runners import SessionRunner
from tunefleet.measure.workload import Workload
from tunefleet.rpc import leases, token
from tunefleet.rpc.address import join_address
from tunefleet.rpc.local import LocalSession
from tunefleet.rpc.messages import Needs
from tunefleet.rpc.refusals import listing
from tunefleet.rpc.session import Session
from tunefleet.rpc.tracker_client import connect_tracker
from tunefleet.status import Status
from tunefleet.task import Task
from tunefleet.units import duration

PRIORITY = 100  # Tuning runs give way to it after their current trial.
BUILD_LIMIT = 60.0
STEPS = ("token", "tracker", "key", "session", "device", "build", "trial")


@click.command()
@options.tracker
@options.key
@click.option("--target", type=options.TARGET, default="cpu", help="The kind of device to try.")
@click.option(
    "--wait", type=click.FloatRange(0), default=1.0, help="Seconds to wait for a held board."
)
@options.token_file
@options.json
def doctor(
    tracker: str | None,
    key: str | None,
    target: str,
    wait: float,
    token_file: Path | None,
    json: bool,
) -> None:
    """Try every step to a measured trial, here or on a tracker's board, and say what fails."""
    is_remote = tracker is not None or key is not None
    ahead = list(STEPS if is_remote else STEPS[STEPS.index("session") :])
    steps: list[dict[str, object]] = []

    def note(is_ok: bool, detail: str, fix: str = "") -> None:
        steps.append({"step": ahead.pop(0), "ok": is_ok, "detail": detail, "fix": fix})
        if not json:
            print(f"{'ok' if is_ok else 'FAILED':<7}{steps[-1]['step']:<9}{detail}", flush=True)
            print(f"Fix: {fix}\n" if fix else "", end="")

    try:
        with contextlib.ExitStack() as stack:
            for finding in _walk(stack, is_remote, tracker, key, target, wait, token_file):
                note(True, finding)
    except DeviceUnavailable as error:
        note(False, f"{error.step}: {error.problem}", error.fix)
    except Error as error:
        problem, _, fix = str(error).partition("\nFix: ")
        note(False, problem, fix)
    if json:
        output.print_json({"ok": steps[-1]["ok"], "steps": steps})
    if not steps[-1]["ok"]:
        sys.exit(1)


def _walk(
    stack: contextlib.ExitStack,
    is_remote: bool,
    address: str | None,
    key: str | None,
    kind: str,
    wait: float,
    token_file: Path | None,
) -> Iterator[str]:
    """Gives what each of STEPS found, in turn."""
    if not is_remote:
        session: Session = stack.enter_context(LocalSession())
        yield "a server on this machine, with no port"
        yield from _try_board(session, kind)
        return
    found = token.load(token_file)
    yield f"from {found.path}" if found.secret else f"none at {found.path}; trying without"
    tracker = stack.enter_context(connect_tracker(address, None, token_file))
    whose = "tunefleet's" if tracker.is_ours else "TVM's"
    yield f"{whose}, at {join_address(tracker.host, tracker.port)}"
    boards = tracker.status().boards
    keys = sorted({board.key for board in boards if board.state != "gone"})
    if key is None and len(keys) != 1:
        problem = f"there are several: {', '.join(keys)}" if keys else "no board is joined"
        fix = "name one with --key" if keys else "see what `tunefleet server` prints on the board"
        raise DeviceUnavailable("choosing a key", problem, fix)
    key = keys[0] if key is None else key
    if key not in keys:
        # Its refusal says it best.
        tracker.request(key, PRIORITY, timeout=wait + 2, on_wait=lambda _: None).close()
    boards = [board for board in tracker.status().boards if board.key == key]
    states = (f"{b.name}, {b.state}" + (f" ({b.note})" if b.note else "") for b in boards)
    yield f"'{key}' has {listing(states, len(boards))}"
    session = stack.enter_context(
        tracker.request(key, PRIORITY, needs=Needs(kind), timeout=wait, on_wait=lambda _: None)
    )
    lease = leases.of(session)
    yield f"on {lease.board}, {lease.route}"
    yield from _try_board(session, kind)


def _try_board(session: Session, kind: str) -> Iterator[str]:
    runner = SessionRunner(session)
    with runner.open(kind) as pool:
        board, device = pool.board, pool.device
        yield ", ".join(filter(None, [f"{kind} ({device.model})", board.arch, board.libc]))
        kernel = _small_task(kind).sample
        artifact = kernel.recipe(board, device).build(BUILD_LIMIT)
        yield f"a small kernel, {len(artifact.binary):,} bytes"
        workload = Workload(kernel)
        workload.run_reference()
        [trial] = pool.run([Job(artifact, workload, runner.policy)])
    if trial.status is not Status.OK or trial.cost is None:
        fix = "the kernel is sound, so look at the board: its drivers, and its server's output"
        raise DeviceUnavailable("running it", f"{trial.status.value}: {trial.message}", fix)
    yield f"the right result, in {duration(trial.cost)}" + " (modelled)" * device.modelled


def _small_task(kind: str) -> Task:
    if kind == "vta":
        return tunefleet.vta.conv2d(1, 4, 4, 32, 32, 1, 1, 0, 0, 1, 1)
    return tunefleet.ops.task_for(tunefleet.ops.Dense(4, 16, 16), kind)

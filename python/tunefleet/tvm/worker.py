"""A process that compiles TVM modules, one at a time, until its input closes."""

import json
import math
import os
import pickle
import signal
import subprocess
import sys
import tarfile
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tunefleet.build.diagnostics import check_compiler
from tunefleet.errors import BuildError, Error, InvalidConfig, SetupError
from tunefleet.tvm import compat

MAX_MESSAGE = 3000


@dataclass(frozen=True)
class Job:
    """Exports with `export` if given, else links with `linker`, else makes a .tar of objects."""

    module: str  # As tvm.ir.save_json writes it.
    target: str
    linker: tuple[str, ...] = ()
    export: bytes = b""  # A pickled `fcompile` function.
    pass_config: str = "{}"
    gpu_limits: str = "{}"
    for_meta_schedule: bool = False


def compile_job(job: Job, folder: Path) -> bytes:
    tvm = compat.load()
    module = tvm.ir.load_json(job.module)
    if job.for_meta_schedule:  # It lays weights out ahead of time, so that is not to be timed.
        module = compat.scheduling().transform.RemoveWeightLayoutRewriteBlock(True)(module)
    target = tvm.target.Target(json.loads(job.target))
    config = json.loads(job.pass_config)
    limits = json.loads(job.gpu_limits)
    instruments = [_verifier(limits)] if limits else []
    with target, tvm.transform.PassContext(config=config, instruments=instruments):
        built = compat.build(module, target)
    export = pickle.loads(job.export) if job.export else None
    out = folder / f"module.{getattr(export, 'output_format', 'so')}"
    built.export_library(str(out), fcompile=export or _packer(job.linker), workspace_dir=folder)
    return out.read_bytes()


def _verifier(limits: dict[str, int]) -> Any:
    """Refuses a kernel with more threads or shared memory than the GPU has, once it is lowered."""

    class Verifier:
        def run_after_pass(self, module: Any, info: Any) -> None:
            verify = compat.scheduling().analysis.verify_gpu_code
            functions = module.functions.values() if info.name.endswith(".UnrollLoop") else ()
            if not all(verify(function, limits) for function in functions):
                raise InvalidConfig(_OVER_LIMITS)

    return compat.load().ir.instrument.pass_instrument(Verifier)()


_OVER_LIMITS = "the kernel needs more threads or shared memory than the device has"


def _packer(linker: tuple[str, ...]) -> Any:
    def link(out: str, objects: list[str], **_: object) -> None:
        command = [*linker, "-o", out, *objects, "-lm"]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace")
        except OSError as error:
            raise SetupError(f"cannot run the linker {linker[0]}: {error.strerror}") from None
        check_compiler(done.returncode, done.stderr)

    def archive(out: str, objects: list[str], **_: object) -> None:
        with tarfile.open(out, "w:gz", compresslevel=1) as tar:
            for path in objects:
                tar.add(path, os.path.basename(path))

    return link if linker else archive


def _answer(job: Job, folder: Path) -> bytes | Error:
    try:
        return compile_job(job, folder)
    except Exception as error:  # TVM raises many types, and wraps ours in its own.
        if _OVER_LIMITS in str(error):
            return InvalidConfig(_OVER_LIMITS)
        if isinstance(error, Error):
            return error
        return BuildError(f"{type(error).__name__}: {str(error).strip()[-MAX_MESSAGE:]}")


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # TVM and users' passes print.
    compat.load()
    reply: object = None  # The first says that TVM has loaded.
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            job, timeout = pickle.load(sys.stdin.buffer)
        except EOFError:
            os._exit(0)
        signal.alarm(math.ceil(min(timeout, 1e6)) + 5)  # Ends a hung build even if the tuner died.
        with tempfile.TemporaryDirectory(prefix="tunefleet-") as folder:
            reply = _answer(job, Path(folder))
        signal.alarm(0)

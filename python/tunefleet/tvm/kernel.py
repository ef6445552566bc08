"""Kernels that the user's TVM compiles."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from tunefleet.board import Board, Device
from tunefleet.build import cache
from tunefleet.build.recipe import BY_STOCK_CALLS, Artifact, Recipe
from tunefleet.errors import UsageError
from tunefleet.extras import require
from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.base import Kernel
from tunefleet.tvm import compat, targets
from tunefleet.tvm.compiler import compile_in_worker
from tunefleet.tvm.program import read_program, symbol
from tunefleet.tvm.worker import Job

_CALLS_RUNTIME = (b"__TVMBackendGetFuncFromEnv", b"__TVMFFIEnvModLookupFromImports")


def launch_for(binary: bytes, kind: str) -> bytes:
    """An artifact's `launch` for a module that TVM compiled for that kind of device."""
    needs_runtime = kind != "cpu" or any(sign in binary for sign in _CALLS_RUNTIME)
    return BY_STOCK_CALLS if needs_runtime else b""


@dataclass(frozen=True)
class TVMRecipe(Recipe):
    job: Job
    entry: str
    digest: str
    kind: str

    def key(self) -> str:
        return self.digest

    def cached(self) -> Artifact | None:
        # What a user's export function does, and with which tools, is not in the key.
        binary = None if self.job.export else cache.get(self.digest)
        return None if binary is None else self._artifact(binary)

    def remember(self, artifact: Artifact) -> None:
        if not self.job.export:
            cache.put(self.digest, artifact.binary)

    def build(self, timeout: float) -> Artifact:
        return self._artifact(*compile_in_worker(self.job, timeout))

    def _artifact(self, binary: bytes, seconds: float = 0.0) -> Artifact:
        return Artifact(binary, self.entry, self.digest, launch_for(binary, self.kind), seconds)


def make_recipe(module: Any, entry: str, job: Job, kind: str = "cpu") -> TVMRecipe:
    """`job` has all but the module."""
    tvm = compat.load()
    # The printed form is the same in every process; the saved one follows addresses.
    settings = replace(job, export=b"custom" if job.export else b"")
    digest = cache.digest(tvm.__version__, module.script(show_meta=True), settings)
    return TVMRecipe(replace(job, module=tvm.ir.save_json(module)), entry, digest, kind)


class TVMKernel(Kernel):
    """A TIR schedule, a PrimFunc, an IRModule, or a TE `(schedule, tensors)`.

    A template may return any of those bare. Wrapping one adds a `target` (by default the one in
    effect, else the board's CPU), a `reference`, or the inputs' values. The tensors that the
    kernel writes are its outputs, and they are passed after the others, whatever TVM's order.
    `export` is an `fcompile` function for `export_library`.
    """

    def __init__(
        self,
        source: Any,
        target: Any = None,
        *,
        inputs: Sequence[Any] | None = None,
        outputs: Sequence[Tensor] | None = None,
        export: Callable[..., object] | None = None,
        pass_config: Mapping[str, Any] | None = None,
        **keywords: Any,
    ) -> None:
        self.program = program = read_program(source)
        found = [program.arguments[at] for at in program.order]
        split = len(found) - len(program.written)
        super().__init__(
            inputs=_settle("inputs", inputs, found[:split]),
            outputs=_settle("outputs", outputs, found[split:]),
            **keywords,
        )
        for given, expected in zip(self.arguments, found, strict=True):
            if expected and (given.shape, given.dtype) != (expected.shape, expected.dtype):
                raise UsageError(f"the kernel takes {expected!r} where it was given {given!r}")
        self.flop = self.flop or _count_flop(source, program.module)
        current = compat.load().target.Target.current(allow_none=True)
        self.target = current if target is None else compat.make_target(target)
        self.device = "cpu" if self.target is None else targets.device_kind(self.target)
        self.export = export
        self.pass_config = dict(pass_config or {})

    def recipe(self, board: Board, device: Device | None = None) -> TVMRecipe:
        target = targets.fit(self.target, board)
        job = Job(
            module="",
            target=compat.target_json(target),
            linker=() if self.export else targets.linker(target, board),
            export=require("cloudpickle", "tvm").dumps(self.export) if self.export else b"",
            pass_config=json.dumps(self.pass_config, sort_keys=True),
            gpu_limits=json.dumps(targets.gpu_limits(target, device)),
        )
        return make_recipe(self.program.outputs_last(), symbol(self.program), job, self.device)


def _settle(name: str, given: Sequence[Any] | None, found: list[Tensor | None]) -> Sequence[Any]:
    if given is None and None in found:
        raise UsageError(
            "the kernel takes a scalar or a tensor of variable shape; "
            f"return tunefleet.tvm.TVMKernel(..., {name}=[...]) to say what to pass"
        )
    if given is not None and len(given) != len(found):
        raise UsageError(f"the kernel has {len(found)} {name}, but {name}= lists {len(given)}")
    return found if given is None else given


def _count_flop(source: Any, module: Any) -> float:
    """TVM's estimate, or 0. It only scales what is reported, so no kernel fails for it."""
    try:
        if isinstance(source, tuple | list) and hasattr(source[0], "stages"):
            return float(compat.stock_autotvm().task.task.compute_flop(source[0]))
        return float(compat.scheduling().analysis.estimate_tir_flops(module))
    except Exception:
        return 0.0

"""The tuner's timing loop, for one kernel."""

import dataclasses
from typing import Any

from tunefleet.calling.loaded import LoadedKernel, bind, build, run_one, with_values
from tunefleet.errors import UsageError
from tunefleet.kernels.base import Kernel
from tunefleet.measure.pool import Job
from tunefleet.measure.runners import LocalRunner, Runner, or_local
from tunefleet.measure.workload import Workload
from tunefleet.rpc.modules import Timing


class Evaluator:
    """Call it to time the kernel: with no arguments on seeded inputs, or with its inputs."""

    def __init__(self, kernel: Kernel, runner: Runner | None, options: dict[str, Any]) -> None:
        self.kernel = kernel
        self.runner = or_local(runner)
        LocalRunner(**options)  # Names any option that is unknown.
        self.policy = dataclasses.replace(self.runner.policy, **options)

    def __call__(self, *values: Any) -> Timing:
        """Raises KernelError if it crashes, times out or disagrees with its reference."""
        workload = Workload(self.kernel)
        if values:
            workload.operands = with_values(workload.operands, bind(self.kernel, values))
        workload.run_reference()
        with self.runner.open(self.kernel.device) as pool:
            artifact = build(self.kernel, pool.board, pool.device)
            return Timing(run_one(pool, Job(artifact, workload, self.policy)).samples)


def time_evaluator(
    kernel: Kernel | LoadedKernel, runner: Runner | None = None, **options: Any
) -> Evaluator:
    """A function that checks and times `kernel`. The options are a runner's, and override its."""
    if isinstance(kernel, LoadedKernel):
        kernel = kernel.kernel
    if not isinstance(kernel, Kernel):
        raise UsageError(
            "time_evaluator takes a kernel: a CKernel, task.kernel(config), or what load() gave"
        )
    return Evaluator(kernel, runner, options)

"""What carries out an executable's runs."""

import copy
import threading
import weakref
from dataclasses import replace
from typing import Protocol

import numpy as np

from tunefleet import vta
from tunefleet.build.recipe import Artifact
from tunefleet.calling.loaded import build, run_one
from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Tensor
from tunefleet.measure.fleet import RPCRunner
from tunefleet.measure.operand import Operand
from tunefleet.measure.pool import Job, Measurement
from tunefleet.measure.runners import Runner
from tunefleet.measure.workload import Workload
from tunefleet.models.executable import Executable, Run
from tunefleet.models.graph import Array
from tunefleet.vta.simulator import MOST_STEPS


class Machine(Protocol):
    name: str

    def execute(self, run: Run, inputs: Array) -> tuple[Array, float | None]:
        """The block of outputs, and the seconds that real hardware took."""


class Simulated:
    """The simulator, in this process."""

    name = "the simulator"

    def __init__(self, executable: Executable) -> None:
        self._simulator = vta.Simulator(executable.config, max_steps=MOST_STEPS)
        self._simulator.allocate(0, executable.memory)
        self._simulator.write(0, executable.constants)
        self._lock = threading.Lock()

    def execute(self, run: Run, inputs: Array) -> tuple[Array, float | None]:
        with self._lock:
            self._simulator.write(run.inputs.address, inputs)
            self._simulator.execute(run.program)
            outputs = self._simulator.read(run.outputs.address, run.outputs.nbytes)
        return np.frombuffer(outputs, np.int8), None


class Lease:
    """One board of a runner's, until it is closed or collected."""

    def __init__(self, runner: Runner) -> None:
        if isinstance(runner, RPCRunner):  # Each further board would be sent the weights too.
            runner = copy.copy(runner)
            runner.boards = 1
        self.pool = runner.open("vta")
        self._policy = runner.policy
        self._lock = threading.Lock()
        self.close = weakref.finalize(self, self.pool.close)

    @property
    def name(self) -> str:
        return f"{self.pool.board.name} ({self.pool.device.model})"

    def retarget(self, config: vta.Config) -> vta.Config:
        """The same design on this kind of board, whose timing the cycle model then takes."""
        device = self.pool.device
        return config if device.modelled else replace(config, target=device.model.partition("_")[0])

    def run(self, artifact: Artifact, workload: Workload) -> Measurement:
        if not self.close.alive:
            raise UsageError("the network was closed, and has given its board back")
        with self._lock:
            return run_one(self.pool, Job(artifact, workload, self._policy, once=True))


class OnBoard:
    """A server's VTA. The constants are sent once; then each run is one round trip."""

    def __init__(self, executable: Executable, board: Lease) -> None:
        self.name = board.name
        self._board = board
        self._calls = {}
        constants = Tensor(executable.constants.shape, "int8")
        self._constants = Operand(constants, executable.constants)
        for run in executable.runs:
            kernel = vta.VtaKernel(
                run.program,
                inputs=[constants, Tensor(run.inputs.nbytes, "int8")],
                outputs=[Tensor(run.outputs.nbytes, "int8")],
                addresses=[0, run.inputs.address, run.outputs.address],
                memory=executable.memory,
            )
            artifact = build(kernel, board.pool.board, board.pool.device)
            self._calls[run] = kernel, artifact, Operand(kernel.inputs[1])

    def execute(self, run: Run, inputs: Array) -> tuple[Array, float | None]:
        kernel, artifact, slot = self._calls[run]
        operands = [self._constants, Operand(slot.tensor, inputs, slot=slot), None]
        done = self._board.run(artifact, Workload(kernel, operands))
        return done.outputs[0], None if self._board.pool.device.modelled else done.cost


class Reference:
    """NumPy's integer arithmetic, a layer at a time, with no instruction stream."""

    name = "the NumPy reference"

    def execute(self, run: Run, inputs: Array) -> tuple[Array, float | None]:
        tensors = run.inputs.split(inputs)
        for step in run.steps:
            tensors[step.layer.output] = step.reference([tensors[n] for n in step.layer.inputs])
        return run.outputs.join(tensors), None

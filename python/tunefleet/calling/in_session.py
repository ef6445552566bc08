"""A kernel as a function on a session's arrays."""

from collections.abc import Callable
from typing import Any

from tunefleet.calling.loaded import OnDevice, build
from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Scalar
from tunefleet.kernels.base import Kernel
from tunefleet.measure.runners import SessionRunner
from tunefleet.rpc.arrays import RemoteArray
from tunefleet.rpc.session import Session


def load_kernel(kernel: Kernel, session: Session) -> Callable[..., Any]:
    """Builds `kernel` for the session's board. It takes the inputs, then the outputs to fill."""
    if not isinstance(kernel, Kernel):
        raise UsageError("load_kernel takes a kernel, such as a CKernel, and then a session")
    if kernel.device != "cpu":
        return _OnGpu(kernel, session)
    board = session.describe("cpu")
    artifact = build(kernel, board, board.require("cpu"))
    name = f"{artifact.key[:32]}.so"
    session.upload(artifact.binary, name)
    return session.load_module(name)[artifact.entry]


class _OnGpu:
    """The arrays' values pass through this process."""

    def __init__(self, kernel: Kernel, session: Session) -> None:
        runner = SessionRunner(session)
        self._loaded = OnDevice(kernel, runner.open(kernel.device), runner.policy)

    def __call__(self, *values: Any) -> None:
        kernel = self._loaded.kernel
        if len(values) != len(kernel.arguments):
            raise UsageError(f"the kernel takes {kernel.arguments}, not {len(values)} values")
        for at, (tensor, value) in enumerate(zip(kernel.arguments, values, strict=True)):
            fits = isinstance(value, RemoteArray) and (value.shape, value.dtype) == (
                tensor.shape,
                tensor.dtype,
            )
            if not fits and not isinstance(tensor, Scalar):
                raise UsageError(f"argument {at} must be a session's array like {tensor!r}")
        inputs, outputs = values[: len(kernel.inputs)], values[len(kernel.inputs) :]
        read = [array for array, each in zip(outputs, kernel.outputs, strict=True) if each.inout]
        results = self._loaded(*(_local(value) for value in (*inputs, *read)))
        for array, result in zip(outputs, [results] if len(outputs) == 1 else results, strict=True):
            array.copyfrom(result)


def _local(value: Any) -> Any:
    return value.numpy() if isinstance(value, RemoteArray) else value

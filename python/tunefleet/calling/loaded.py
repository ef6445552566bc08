"""A built kernel as a function on NumPy arrays."""

import dataclasses
import itertools
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunefleet import _core
from tunefleet.board import Board, Device
from tunefleet.build.recipe import Artifact
from tunefleet.errors import KernelError, UsageError
from tunefleet.kernels.arguments import Scalar, Tensor
from tunefleet.kernels.base import Kernel
from tunefleet.measure.operand import Operand
from tunefleet.measure.policy import Policy
from tunefleet.measure.pool import Job, Measurement, Pool
from tunefleet.measure.workload import Workload
from tunefleet.space import Config
from tunefleet.status import Status

ALIGNMENT = 128
BUILD_SECONDS = 600

_serials = itertools.count()


def build(kernel: Kernel, board: Board, device: Device) -> Artifact:
    return kernel.recipe(board, device).obtain(BUILD_SECONDS)


def run_one(pool: Pool, job: Job) -> Measurement:
    [measurement] = pool.run([job])
    if measurement.status is not Status.OK:
        raise KernelError(f"{measurement.status}: {measurement.explanation}")
    return measurement


def bind(kernel: Kernel, values: Sequence[Any]) -> list[NDArray[Any] | None]:
    """A value for each argument, or None where the caller gives none.

    The caller gives the inputs and then the in-out outputs, and may leave out all the scalars,
    or all that have a value of their own.
    """
    read = [at for at, each in enumerate(kernel.arguments) if at < len(kernel.inputs) or each.inout]
    arrays = [at for at in read if not isinstance(kernel.arguments[at], Scalar)]
    unset = [at for at in read if kernel.arguments[at].value is None]
    positions = next((each for each in (read, arrays, unset) if len(each) == len(values)), None)
    if positions is None:
        wanted = ", ".join(repr(kernel.arguments[at]) for at in read)
        raise UsageError(f"the kernel takes {len(read)} values, not {len(values)}: {wanted}")
    bound: list[NDArray[Any] | None] = [None] * len(kernel.arguments)
    for at, value in zip(positions, values, strict=True):
        tensor = kernel.arguments[at]
        if np.shape(value) != tensor.shape:
            raise UsageError(f"argument {at} must be {tensor!r}, not of shape {np.shape(value)}")
        bound[at] = tensor.convert(value)
    return bound


class LoadedKernel(ABC):
    """Returns the output, or a tuple of several. It changes none of its arguments."""

    config: Config | None = None

    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    def __call__(self, *values: Any) -> Any:
        outputs = self._call(bind(self.kernel, values))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    @abstractmethod
    def _call(self, bound: list[NDArray[Any] | None]) -> list[NDArray[Any]]: ...

    def close(self) -> None:  # noqa: B027
        """Gives back the board, if it runs on one."""

    def __enter__(self) -> "LoadedKernel":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class InProcess(LoadedKernel):
    """A C kernel in this process. An input is copied only if it is not aligned and contiguous."""

    def __init__(self, kernel: Kernel, artifact: Artifact) -> None:
        super().__init__(kernel)
        self._library = _open_library(artifact.binary)
        self._own = [
            None if each.value is None else _aligned(each, each.value) for each in kernel.arguments
        ]

    def _call(self, bound: list[NDArray[Any] | None]) -> list[NDArray[Any]]:
        arrays, first_output = [], len(self.kernel.inputs)
        for at, (tensor, given) in enumerate(zip(self.kernel.arguments, bound, strict=True)):
            value = self._own[at] if given is None else given
            if value is None or at >= first_output or not _is_usable(value):
                value = _aligned(tensor, value)
            arrays.append(value)
        self._library.tunefleet_call(_ffi().new("uintptr_t[]", [*map(_address, arrays)]))
        return arrays[first_output:]


class OnDevice(LoadedKernel):
    """A kernel that a server runs. Arguments with values of their own stay on the device."""

    def __init__(self, kernel: Kernel, pool: Pool, policy: Policy) -> None:
        super().__init__(kernel)
        self._pool, self._is_closed = pool, False
        self._turn = threading.Lock()
        self._policy = dataclasses.replace(policy, cooldown_interval=0)
        self._artifact = build(kernel, pool.board, pool.device)
        self._own = Workload(kernel).operands

    def _call(self, bound: list[NDArray[Any] | None]) -> list[NDArray[Any]]:
        workload = Workload(self.kernel, with_values(self._own, bound))
        job = Job(self._artifact, workload, self._policy, once=True)
        with self._turn:
            if self._is_closed:
                raise UsageError("this kernel has been closed; load it again")
            measurement = run_one(self._pool, job)
        return [output.copy() for output in measurement.outputs]

    def close(self) -> None:
        self._is_closed = True
        self._pool.close()

    __del__ = close


def with_values(
    operands: Sequence[Operand | None], bound: Sequence[NDArray[Any] | None]
) -> list[Operand | None]:
    return [
        Operand(operand.tensor, value) if operand and value is not None else operand
        for operand, value in zip(operands, bound, strict=True)
    ]


def _address(array: NDArray[Any]) -> int:
    return int(array.__array_interface__["data"][0])


def _is_usable(array: NDArray[Any]) -> bool:
    return array.flags.c_contiguous and not _address(array) % ALIGNMENT


def _aligned(tensor: Tensor, value: NDArray[Any] | None) -> NDArray[Any]:
    memory = np.empty(tensor.nbytes + 2 * ALIGNMENT, np.uint8)
    array = np.ndarray(tensor.shape, tensor.dtype, memory, -_address(memory) % ALIGNMENT)
    if value is not None:
        array[...] = value
    return array


def _open_library(binary: bytes) -> Any:
    """From memory, since the temporary folder may be full or forbid execution."""
    # The loader goes by the path, and descriptors are reused. So each load spells it differently.
    detour = f"{next(_serials):b}".replace("0", "//").replace("1", "/.")
    try:
        with open(_core.memory_file(b"kernel"), "wb") as file:
            file.write(binary)
            file.flush()
            path = f"/proc/self/fd{detour}/{file.fileno()}"
            return _ffi().dlopen(path, os.RTLD_NOW | os.RTLD_NODELETE)
    except OSError as error:
        raise KernelError(f"cannot load the kernel: {error}") from None


@cache
def _ffi() -> Any:
    import cffi

    ffi = cffi.FFI()
    ffi.cdef("void tunefleet_call(uintptr_t *);")
    return ffi

"""The contents of one of a kernel's arguments."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunefleet import _core
from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Tensor
from tunefleet.rpc.arrays import raw, wire_dtype


class Operand:
    """Contents for a tensor. A device keeps them for as long as this object lives.

    With a `seed`, the device makes the same numbers itself, and nothing is sent. With a `slot`,
    they overwrite that operand's memory on the device, which costs no round trip of its own.
    """

    def __init__(
        self,
        tensor: Tensor,
        value: NDArray[Any] | None = None,
        seed: int = 0,
        slot: "Operand | None" = None,
    ) -> None:
        self.tensor, self.slot = tensor, slot
        self.seed = seed if value is None else None
        self._value = value

    @property
    def value(self) -> NDArray[Any]:
        if self._value is not None:
            return self._value
        try:
            value = np.empty(self.tensor.shape, self.tensor.dtype)
        except (MemoryError, ValueError) as error:
            raise UsageError(f"this machine cannot hold {self.tensor!r}: {error}") from None
        _core.fill(raw(value), wire_dtype(value.dtype), self.seed or 0)
        return value

    def redrawn(self, draw: int) -> "Operand":
        """Other random numbers, unless it has a value of its own."""
        return self if self.seed is None else Operand(self.tensor, seed=self.seed + 1000 * draw)

"""What an operator does to its 32-bit sums before it stores their low 8 bits."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tunefleet.errors import UsageError

MIN_TENSOR_SHIFT, MAX_TENSOR_SHIFT = -16, 15
_BIASES = (None, "before_shift", "after_shift")


@dataclass(frozen=True)
class Epilogue:
    """The stages, in order. Shifts go right and round down; negative counts go left.

    1. `bias="before_shift"` adds the tensor `bias`.
    2. `shift`, and then with `shift_tensor` the counts in the tensor `shift`, from -16 to 15.
    3. `bias="after_shift"` adds the tensor `bias`, as upstream's benchmarks do.
    4. `residual` adds the int8 tensor `residual`, each block times its `residual_weight` matrix.
    5. `post_shift`, `relu`, and `clip` to (low, high).
    """

    bias: Literal["before_shift", "after_shift"] | None = None
    shift: int = 0
    shift_tensor: bool = False
    residual: bool = False
    post_shift: int = 0
    relu: bool = False
    clip: tuple[int, int] | None = None

    def __post_init__(self) -> None:
        if self.bias not in _BIASES:
            raise UsageError(f"bias is {self.bias!r}; it must be one of {_BIASES}")
        if self.shift not in range(-31, 32) or self.post_shift not in range(-31, 32):
            raise UsageError("shift and post_shift must be whole numbers from -31 to 31")
        if self.clip is None:
            return
        immediates = range(-(1 << 15), 1 << 15)
        pair = isinstance(self.clip, tuple | list) and len(self.clip) == 2
        if (
            not pair
            or any(end not in immediates for end in self.clip)
            or self.clip[0] > self.clip[1]
        ):
            raise UsageError(f"clip is {self.clip!r}; it must be (low, high), each of 16 bits")
        object.__setattr__(self, "clip", tuple(map(int, self.clip)))

    @property
    def fields(self) -> tuple[int, ...]:
        """C's `vta_epilogue`."""
        stages = (self.shift, self.shift_tensor, self.residual, self.post_shift, self.relu)
        clip = (0, 0, 0) if self.clip is None else (1, *self.clip)
        return (_BIASES.index(self.bias), *map(int, stages), *clip)

    def apply(
        self, sums: NDArray[np.int32], tensors: Mapping[str, NDArray[Any]]
    ) -> NDArray[np.int8]:
        """The same in NumPy, on sums of shape [batch][blocks][height][width][B][K]."""
        per_channel = (*sums.shape[:2], 1, 1, *sums.shape[4:])
        if self.bias == "before_shift":
            sums = sums + tensors["bias"].reshape(per_channel)
        sums = _shift(sums, self.shift)
        if self.shift_tensor:
            sums = _shift(sums, tensors["shift"].reshape(per_channel))
        if self.bias == "after_shift":
            sums = sums + tensors["bias"].reshape(per_channel)
        if self.residual:
            blocks, _, block = tensors["residual_weight"].shape
            rows = tensors["residual"].reshape(len(sums), blocks, -1, block).astype(np.float32)
            added = rows @ tensors["residual_weight"].transpose(0, 2, 1).astype(np.float32)
            sums = sums + added.astype(np.int32).reshape(sums.shape)
        sums = _shift(sums, self.post_shift)
        if self.relu:
            sums = np.maximum(sums, 0)
        if self.clip is not None:
            sums = np.clip(sums, *self.clip)
        return sums.astype(np.int8)


TUNING_EPILOGUE = Epilogue(shift=8, clip=(0, 127))  # That of upstream's tuning tasks.


def _shift(values: NDArray[np.int32], counts: Any) -> NDArray[np.int32]:
    if np.any(counts > 0):
        values = values >> np.maximum(counts, 0).astype(np.int32)
    if np.any(counts < 0):
        values = values << np.maximum(-counts, 0).astype(np.int32)
    return values

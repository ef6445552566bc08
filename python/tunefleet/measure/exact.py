"""Inputs whose sums are exact in half precision, where rounding would hide a missing term.

They are 1 or 2 of either sign, and so many zeros that no partial sum, in any order, leaves the
whole numbers that the dtype holds. A missing term then moves a result by 1 or more.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunefleet.kernels.base import Kernel
from tunefleet.measure.operand import Operand
from tunefleet.measure.tolerance import Tolerance

TOLERANCE = Tolerance(0.0, 0.75)
NOTE = (
    "The inputs are small whole numbers, whose sums are exact. "
    "If the kernel rounds by design, as Winograd's does, give it an rtol="
)
_LARGEST = {"float16": 2048, "bfloat16": 256}  # Up to here, every whole number exists.
_ATTEMPTS = 6

Operands = Sequence[Operand | None]
Results = list[NDArray[Any]]


def find(
    kernel: Kernel, operands: Operands, reference: Callable[[Operands], Results]
) -> tuple[Operands, Results] | None:
    """Such operands and their results, or None if the kernel is more than sums of products."""
    limits = [_LARGEST[t.dtype_name] for t in kernel.arguments if t.dtype_name in _LARGEST]
    if not limits or not any(map(_is_free, operands)):
        return None
    limit, density = min(limits), 1.0
    for _ in range(_ATTEMPTS):
        drawn = [_whole(each, density) if each and _is_free(each) else each for each in operands]
        sizes = [each and Operand(each.tensor, np.abs(each.value)) for each in drawn]
        bound = _largest(reference(sizes))
        if bound <= limit:
            results = reference(drawn)
            return (drawn, results) if 0 < _largest(results) <= limit else None
        if math.isnan(bound):
            return None
        density *= math.sqrt(0.8 * limit / min(bound, 256 * limit))  # A term has two factors.
    return None


def _is_free(operand: Operand | None) -> bool:
    """Whether its contents are ours to choose."""
    return bool(operand and operand.seed and operand.tensor.dtype.kind not in "iub")


def _whole(operand: Operand, density: float) -> Operand:
    tensor, random = operand.tensor, np.random.default_rng(operand.seed)
    value = np.array([-2, -1, 1, 2], tensor.dtype)[random.integers(4, size=tensor.size, dtype="u1")]
    value[random.random(tensor.size, np.float32) >= density] = 0
    return Operand(tensor, value.reshape(tensor.shape))


def _largest(results: Results) -> float:
    """NaN if any result is not a whole number."""
    sizes = [np.abs(each.astype(np.float32)) for each in results]
    if any((each != np.trunc(each)).any() for each in sizes):
        return math.nan
    return max(float(each.max()) for each in sizes)

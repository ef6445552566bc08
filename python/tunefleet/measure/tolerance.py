"""How far an output may be from its reference, given its dtype and the length of its sums."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunefleet.kernels.arguments import Tensor
from tunefleet.kernels.base import Kernel

_EPSILON = {"float64": 2.0**-52, "float32": 2.0**-23, "float16": 2.0**-10, "bfloat16": 2.0**-7}
_HALVES = ("float16", "bfloat16")
_FLOOR = 100  # Epsilons that even an element-wise kernel may be off by, as vector exp and sin are.
_HALF_FLOOR = 4
_LOOSEST = 0.1
_TERM = 0.1  # A third of the products of two random inputs are smaller.
_LONG = 16  # Terms.
_WORTH_A_PROBE = 4  # How many times too tight, or too loose, a guess would have to risk being.


class Tolerance(NamedTuple):
    rtol: float
    atol: float


def fit(
    kernel: Kernel, output: Tensor, expected: Sequence[NDArray[Any]], reach: int = 0
) -> Tolerance:
    """`expected` holds one or more of the reference's results, which give the output's scale.

    Summing K terms in another order moves the result by about sqrt(K) roundings of its typical
    size, however near zero the result itself happens to be. Hence the absolute part.
    `reach`, if known, is how many of its elements depend on one element of the inputs like it.
    """
    relative = absolute = 0.0
    if output.dtype_name in _EPSILON:
        growth = math.sqrt(_reduction_length(kernel, output, reach))
        summed = [output.dtype_name, expected[0].dtype.name]
        errors = [_error(name, growth) for name in summed if name in _EPSILON]
        for name in {each.dtype_name for each in kernel.inputs if each.shape} & _EPSILON.keys():
            errors.append(_error(name, 1 if name in _HALVES else growth))
        relative = min(max(errors), _LOOSEST)
        absolute = (relative if kernel.rtol is None else kernel.rtol) * _typical_size(expected)
    return Tolerance(
        relative if kernel.rtol is None else kernel.rtol,
        absolute if kernel.atol is None else kernel.atol,
    )


def hides_terms(kernel: Kernel, output: Tensor, fitted: Tolerance, reach: int) -> bool:
    """Whether a default tolerance could let a sum pass that lacks one of its terms."""
    is_default = kernel.rtol is None and kernel.atol is None
    return is_default and fitted.atol > _TERM and _reduction_length(kernel, output, reach) >= _LONG


def is_ambiguous(kernel: Kernel, output: Tensor) -> bool:
    """Whether it matters that an element-wise kernel and a softmax have the same shapes."""
    name = output.dtype_name
    if name not in _EPSILON or not output.shape:
        return False
    least = _error(name, math.sqrt(kernel.flop / (2 * output.size)))
    return _error(name, math.sqrt(max(output.shape))) > _WORTH_A_PROBE * least


def _error(dtype: str, growth: float) -> float:
    return _EPSILON[dtype] * (
        max(_HALF_FLOOR, 2 * growth) if dtype in _HALVES else max(_FLOOR, 4 * growth)
    )


def _reduction_length(kernel: Kernel, output: Tensor, reach: int) -> float:
    """The terms in each element of `output`. Without `flop`, the most that the shapes suggest."""
    guesses = [1.0, reach, kernel.flop / (2 * output.size)]
    for each in kernel.inputs:
        if reach and each.shape == output.shape:
            continue
        guesses.append(each.size / output.size)
        if len(each.shape) > 1 and not kernel.flop and each.shape != output.shape:
            guesses.append(each.size / each.shape[0])
        if len(each.shape) > 1 and not kernel.flop:
            guesses.append(max(each.shape))
    return max(guesses)


def _typical_size(results: Sequence[NDArray[Any]]) -> float:
    """The root mean square, unless a few huge elements would excuse errors in all the others."""
    sizes = np.abs(np.concatenate([_sample(each) for each in results]))
    sizes = sizes[np.isfinite(sizes) & (sizes > 0)]
    if not sizes.size:
        return 0.0
    largest = float(sizes.max())
    root_mean_square = largest * math.sqrt(np.mean(np.square(sizes / largest)))
    quartile = 3 * sizes.size // 4
    return min(root_mean_square, 4 * float(np.partition(sizes, quartile)[quartile]))


def _sample(result: NDArray[Any]) -> NDArray[np.float64]:
    flat = result.reshape(-1)
    return flat[:: (flat.size >> 16) | 1].astype(np.float64)

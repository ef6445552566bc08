"""The operators' sums in NumPy, and inputs that make a comparison with them telling."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from tunefleet.vta.operator import Axis, Operator


def convolve(op: "Operator", data: NDArray[Any], weight: NDArray[Any]) -> NDArray[np.int32]:
    """Sums of shape [batch][blocks][height][width][B][K]."""
    rows, block = op.config.batch, op.config.block
    group_in, group_out = op.in_blocks // op.groups, op.out_blocks // op.groups
    image = data.reshape(op.batch, op.groups, group_in, op.y.size, op.x.size, rows, block)
    image = image.transpose(1, 0, 5, 3, 4, 2, 6)
    taps = weight.reshape(op.groups, group_out, group_in, op.y.kernel, op.x.kernel, block, block)
    taps = taps.transpose(3, 4, 0, 2, 6, 1, 5)

    # A tap's products are summed in floats that hold them exactly: 1,024 of 2^14 fill 24 bits.
    exact, whole = (np.float32, np.int32) if group_in * block <= 1024 else (np.float64, np.int64)
    sums = np.zeros((op.groups, op.batch, rows, op.y.out, op.x.out, group_out * block), whole)
    for ky, (in_y, out_y) in enumerate(_slices(op, op.y)):
        for kx, (in_x, out_x) in enumerate(_slices(op, op.x)):
            inputs = image[:, :, :, in_y, in_x].astype(exact, order="C")
            matrix = taps[ky, kx].astype(exact, order="C")
            matrix = matrix.reshape(op.groups, group_in * block, group_out * block)
            products = (inputs.reshape(op.groups, -1, group_in * block) @ matrix).astype(whole)
            sums[:, :, :, out_y, out_x] += products.reshape(*inputs.shape[:5], group_out * block)
    packed = sums.reshape(*sums.shape[:5], group_out, block).transpose(1, 0, 5, 3, 4, 2, 6)
    shape = (op.batch, op.out_blocks, op.y.out, op.x.out, rows, block)
    return packed.astype(np.int32, order="C").reshape(shape)


def meetings(op: "Operator", axis: "Axis") -> list[tuple[NDArray[Any], NDArray[Any]]]:
    """For each tap, the inputs that it multiplies and the outputs that get the products."""
    pairs = []
    for tap in range(axis.kernel):
        if op.kind == "conv2d_transpose":
            inputs = np.arange(axis.size)
            outputs = inputs * axis.stride + axis.kernel - 1 - tap - axis.pad
        else:
            outputs = np.arange(axis.out)
            inputs = outputs * axis.stride + tap * axis.dilation - axis.pad
        real = (inputs >= 0) & (inputs < axis.size) & (outputs >= 0) & (outputs < axis.out)
        pairs.append((inputs[real], outputs[real]))
    return pairs


def _slices(op: "Operator", axis: "Axis") -> list[tuple[slice, slice]]:
    return [(_as_slice(inputs), _as_slice(outputs)) for inputs, outputs in meetings(op, axis)]


def _as_slice(evenly_spaced: NDArray[Any]) -> slice:
    if not len(evenly_spaced):
        return slice(0)
    step = evenly_spaced[1] - evenly_spaced[0] if len(evenly_spaced) > 1 else 1
    return slice(evenly_spaced[0], evenly_spaced[-1] + 1, step)


def sample_inputs(op: "Operator", random: np.random.Generator) -> dict[str, NDArray[Any]]:
    epilogue = op.epilogue
    terms = op.in_blocks // op.groups * op.config.block * op.y.kernel * op.x.kernel
    most_shift = 3 if epilogue.shift_tensor else 0
    spread = 48 * 2.0 ** (epilogue.shift + most_shift / 2 + epilogue.post_shift)  # Of the sums.
    # Values uniform in -a..a give sums with a deviation of a * a / 3 * sqrt(terms).
    amplitude = int(np.clip(math.sqrt(3 * spread / math.sqrt(terms)), 1, 127))
    bias = int(np.clip(spread if epilogue.bias == "before_shift" else 32, 1, 1 << 24))
    ranges = {
        "data": (-amplitude, amplitude),
        "weight": (-amplitude, amplitude),
        "bias": (-bias, bias),
        "shift": (0, most_shift),
        "residual": (-amplitude, amplitude),
        "residual_weight": (-1, 1),
    }
    return {
        name: random.integers(*ranges[name], tensor.shape, np.dtype(tensor.dtype), endpoint=True)
        for name, tensor in op.tensors.items()
        if name != "out"
    }

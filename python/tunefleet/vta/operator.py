"""Operators on packed tensors: their shapes, their streams, and their results in NumPy."""

import math
import numbers
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tunefleet.errors import UsageError
from tunefleet.vta import reference
from tunefleet.vta.commands import CommandBuffer
from tunefleet.vta.config import Config, Memory
from tunefleet.vta.epilogue import MAX_TENSOR_SHIFT, MIN_TENSOR_SHIFT, TUNING_EPILOGUE, Epilogue
from tunefleet.vta.program import ADDRESS_SPACE, Buffer, Program
from tunefleet.vta.schedule import Schedule
from tunefleet.vta.simulator import MOST_STEPS, Simulator

Pair = int | Sequence[int]

MAX_EXTENT = 1 << 16
MAX_KERNEL = 64
MAX_STRIDE = 256


class Axis(NamedTuple):
    """One spatial axis. `size` and `out` are the input's and the output's."""

    size: int = 1
    out: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0
    pad_after: int = 0
    out_pad: int = 0


class Packed(NamedTuple):
    """A tensor as it lies in DRAM."""

    shape: tuple[int, ...]
    dtype: str
    memory: Memory

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class Operator:
    """Made by the class methods. `batch` and the channels count blocks of the hardware."""

    kind: str  # conv2d, conv2d_transpose, dense or add
    config: Config
    batch: int
    in_blocks: int
    out_blocks: int
    groups: int
    y: Axis
    x: Axis
    epilogue: Epilogue

    def __post_init__(self) -> None:
        if self.nbytes > ADDRESS_SPACE:
            raise UsageError(f"the tensors take {self.nbytes:,} bytes, and VTA addresses 4 GiB")

    def __str__(self) -> str:
        batch, block, y, x = self.batch * self.config.batch, self.config.block, self.y, self.x
        inputs, outputs = self.in_blocks * block, self.out_blocks * block
        if self.kind == "dense":
            return f"dense {batch}x{inputs} to {outputs}"
        text = f"{self.kind} {batch}x{inputs}x{y.size}x{x.size}"
        if self.kind == "add":
            return text
        groups = f" in {self.groups} groups" if self.groups > 1 else ""
        return f"{text} to {outputs}x{y.out}x{x.out} by {y.kernel}x{x.kernel}{groups}"

    @classmethod
    def conv2d(
        cls,
        shape: Sequence[int],
        out_channels: int,
        kernel: Pair,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        dilation: Pair = 1,
        groups: int = 1,
        epilogue: Epilogue = TUNING_EPILOGUE,
        config: Config | None = None,
    ) -> "Operator":
        """`shape` is (batch, channels, height, width). Four pads are top, left, bottom, right."""
        batch, channels, y, x = _axes(shape, kernel, stride, padding, dilation, 0)
        y, x = (
            _with_out(
                a, (a.size + a.pad + a.pad_after - (a.kernel - 1) * a.dilation - 1) // a.stride + 1
            )
            for a in (y, x)
        )
        return cls._pack("conv2d", config, (batch, channels, out_channels, groups), y, x, epilogue)

    @classmethod
    def conv2d_transpose(
        cls,
        shape: Sequence[int],
        out_channels: int,
        kernel: Pair,
        *,
        stride: Pair = 1,
        padding: Pair = 0,
        output_padding: Pair = 0,
        epilogue: Epilogue = TUNING_EPILOGUE,
        config: Config | None = None,
    ) -> "Operator":
        """The weights are given flipped, as upstream's are. No zeros are inserted or multiplied."""
        batch, channels, y, x = _axes(shape, kernel, stride, padding, 1, output_padding)
        y, x = (
            _with_out(a, (a.size - 1) * a.stride + a.kernel - a.pad - a.pad_after + a.out_pad)
            for a in (y, x)
        )
        sizes = (batch, channels, out_channels, 1)
        return cls._pack("conv2d_transpose", config, sizes, y, x, epilogue)

    @classmethod
    def dense(
        cls,
        batch: int,
        in_features: int,
        out_features: int,
        *,
        epilogue: Epilogue = TUNING_EPILOGUE,
        config: Config | None = None,
    ) -> "Operator":
        sizes = (batch, in_features, out_features, 1)
        return cls._pack("dense", config, sizes, Axis(), Axis(), epilogue)

    @classmethod
    def add(
        cls, shape: Sequence[int], *, epilogue: Epilogue | None = None, config: Config | None = None
    ) -> "Operator":
        """`data` plus `residual`, saturated by default. The two weights scale them."""
        config = config or Config()
        epilogue = replace(epilogue or Epilogue(clip=(-128, 127)), residual=True)
        plain = cls.conv2d(shape, config.block, 1, config=config)
        blocks = plain.in_blocks
        return replace(plain, kind="add", out_blocks=blocks, groups=blocks, epilogue=epilogue)

    @classmethod
    def _pack(
        cls,
        kind: str,
        config: Config | None,
        sizes: tuple[int, int, int, int],
        y: Axis,
        x: Axis,
        epilogue: Epilogue,
    ) -> "Operator":
        config = config or Config()
        batch, inputs, outputs, groups = sizes
        groups = _whole("groups", groups, 1, MAX_EXTENT)
        unit = "the hardware's block" + (f" times {groups} groups" if groups > 1 else "")
        return cls(
            kind,
            config,
            _blocks("the batch", batch, config.batch, "the hardware's batch"),
            _blocks("the input channels", inputs, config.block * groups, unit) * groups,
            _blocks("the output channels", outputs, config.block * groups, unit) * groups,
            groups,
            y,
            x,
            epilogue,
        )

    @cached_property
    def tensors(self) -> dict[str, Packed]:
        """The tensors that the operator reads, and last `out`, which it writes."""
        block, lanes = self.config.block, (self.config.batch, self.config.block)

        def shape(outer: int, blocks: int, plane: tuple[int, int], entry: Any) -> tuple[int, ...]:
            return (outer, blocks, *(() if self.kind == "dense" else plane), *entry)

        data = shape(self.batch, self.in_blocks, (self.y.size, self.x.size), lanes)
        taps = (self.y.kernel, self.x.kernel)
        weight = shape(self.out_blocks, self.in_blocks // self.groups, taps, (block, block))
        out = shape(self.batch, self.out_blocks, (self.y.out, self.x.out), lanes)
        per_channel = Packed(shape(self.batch, self.out_blocks, (1, 1), lanes), "int32", Memory.ACC)
        tensors = {
            "data": Packed(data, "int8", Memory.INP),
            "weight": Packed(weight, "int8", Memory.WGT),
        }
        if self.epilogue.bias:
            tensors["bias"] = per_channel
        if self.epilogue.shift_tensor:
            tensors["shift"] = per_channel
        if self.epilogue.residual:
            tensors["residual"] = Packed(out, "int8", Memory.INP)
            tensors["residual_weight"] = Packed((self.out_blocks, block, block), "int8", Memory.WGT)
        return {**tensors, "out": Packed(out, "int8", Memory.OUT)}

    @cached_property
    def buffers(self) -> dict[str, Buffer]:
        """Where `lower` puts the tensors: one after another, from address 0."""
        buffers, address = {}, 0
        for name, tensor in self.tensors.items():
            address += -address % self.config.entry_bytes(tensor.memory)
            buffers[name] = Buffer(address, tensor.nbytes, writable=name == "out")
            address += tensor.nbytes
        return buffers

    @property
    def nbytes(self) -> int:
        return self.buffers["out"].address + self.buffers["out"].nbytes

    @property
    def flop(self) -> int:
        """Counted as upstream does: groups do not divide it, and inserted zeros count."""
        outputs = math.prod(self.tensors["out"].shape)
        if self.kind == "add":
            return outputs
        return 2 * outputs * self.y.kernel * self.x.kernel * self.in_blocks * self.config.block

    @cached_property
    def packed(self) -> bytes:
        """C's `vta_operator`."""
        sizes = (self.batch, self.in_blocks, self.out_blocks, self.groups)
        transposed = self.kind == "conv2d_transpose"
        return struct.pack(
            "26i", *sizes, transposed, *self.y[:6], *self.x[:6], *self.epilogue.fields
        )

    def lower(self, schedule: Schedule, *, check: bool = True) -> Program:
        """The stream for tensors at `buffers`. Raises InvalidConfig, with the reason."""
        commands = CommandBuffer(self.config)
        commands.lower(self, schedule, {name: at.address for name, at in self.buffers.items()})
        program = commands.finish()
        if check:
            program.verify(self.buffers.values())
        return program

    def simulate(
        self, schedule: Schedule, simulator: Simulator | None = None, **inputs: NDArray[Any]
    ) -> NDArray[np.int8]:
        """Runs the operator on packed arrays, named as in `tensors`."""
        arrays = self._complete(inputs)
        simulator = simulator or Simulator(self.config, max_steps=MOST_STEPS)
        simulator.allocate(0, self.nbytes)
        for name, array in arrays.items():
            simulator.write(self.buffers[name].address, array)
        simulator.execute(self.lower(schedule))
        out = simulator.read(self.buffers["out"].address, self.buffers["out"].nbytes)
        return np.frombuffer(out, np.int8).reshape(self.tensors["out"].shape)

    def reference(self, **inputs: NDArray[Any]) -> NDArray[np.int8]:
        """What the operator must give, computed with NumPy."""
        arrays = self._complete(inputs)
        sums = reference.convolve(self, arrays["data"], arrays["weight"])
        return self.epilogue.apply(sums, arrays).reshape(self.tensors["out"].shape)

    def sample_inputs(self, seed: int = 0) -> dict[str, NDArray[Any]]:
        """Random inputs, scaled so that the epilogue neither saturates nor erases most outputs."""
        return reference.sample_inputs(self, np.random.default_rng(seed))

    def _complete(self, inputs: Mapping[str, NDArray[Any]]) -> dict[str, NDArray[Any]]:
        """Checks the inputs, and adds identity matrices for the scales that were left out."""
        wanted = {name: tensor for name, tensor in self.tensors.items() if name != "out"}
        scales = {"residual_weight", "weight" if self.kind == "add" else ""} & wanted.keys()
        identity = np.eye(self.config.block, dtype=np.int8)
        arrays = {name: np.broadcast_to(identity, wanted[name].shape) for name in scales}
        arrays.update({name: np.asarray(array) for name, array in inputs.items()})
        if arrays.keys() != wanted.keys():
            raise UsageError(f"the inputs are {', '.join(wanted)}, not {', '.join(inputs)}")
        for name, (shape, dtype, _) in wanted.items():
            if (arrays[name].shape, arrays[name].dtype.name) != (shape, dtype):
                raise UsageError(
                    f"{name} must be {dtype} of the packed shape {shape}, not "
                    f"{arrays[name].dtype} {arrays[name].shape}; see vta.pack and vta.pack_weight"
                )
        counts = arrays.get("shift", np.zeros(1))
        if counts.min() < MIN_TENSOR_SHIFT or counts.max() > MAX_TENSOR_SHIFT:
            raise UsageError(
                "the hardware takes shift counts from -16 to 15; move the rest to shift="
            )
        return arrays


def _whole(name: str, value: Any, low: int, high: int) -> int:
    if not isinstance(value, numbers.Integral) or not low <= int(value) <= high:
        raise UsageError(f"{name} must be a whole number from {low} to {high:,}, not {value!r}")
    return int(value)


def _blocks(name: str, count: int, size: int, unit: str) -> int:
    count = _whole(name, count, 1, MAX_EXTENT * min(size, 2))
    if count % size:
        raise UsageError(
            f"cannot pack {name}: {count} is not a multiple of {size}, {unit}; "
            f"pad with zeros to {count + -count % size}"
        )
    return count // size


def _several(name: str, value: Pair, count: int, low: int, high: int) -> list[int]:
    """One number stands for all, and two for (y, x, y, x)."""
    values = list(value) if isinstance(value, Sequence) else [value]
    if len(values) not in (1, 2, count):
        raise UsageError(f"{name} must be one number or {count}, not {value!r}")
    return [_whole(name, item, low, high) for item in values] * (count // len(values))


def _axes(
    shape: Sequence[int], kernel: Pair, stride: Pair, padding: Pair, dilation: Pair, out_pad: Pair
) -> tuple[int, int, Axis, Axis]:
    if not isinstance(shape, Sequence) or len(shape) != 4:
        raise UsageError(f"the shape must be (batch, channels, height, width), not {shape!r}")
    pads = _several("the padding", padding, 4, 0, MAX_EXTENT)
    y, x = map(
        Axis,
        _several("the height and width", shape[2:], 2, 1, MAX_EXTENT),
        (0, 0),
        _several("the kernel", kernel, 2, 1, MAX_KERNEL),
        _several("the stride", stride, 2, 1, MAX_STRIDE),
        _several("the dilation", dilation, 2, 1, MAX_STRIDE),
        pads[:2],
        pads[2:],
        _several("the output padding", out_pad, 2, 0, MAX_STRIDE),
    )
    return shape[0], shape[1], y, x


def _with_out(axis: Axis, out: int) -> Axis:
    if not 1 <= out <= MAX_EXTENT:
        raise UsageError(
            f"a kernel of {axis.kernel} on {axis.size} inputs with pads of {axis.pad} and "
            f"{axis.pad_after} gives {out} outputs; there must be from 1 to {MAX_EXTENT:,}"
        )
    return axis._replace(out=out)

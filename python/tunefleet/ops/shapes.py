"""What each operator computes, whatever the target: its sizes, tensors and reference."""

import operator
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tunefleet.errors import UsageError
from tunefleet.kernels.arguments import Tensor

MAX_ELEMENTS = 1 << 30  # In one tensor, padding included, so that an index fits 32 bits.

Array = NDArray[np.float32]


@dataclass(frozen=True)
class Shape:
    """Its fields, in order, are a task's arguments. Every tensor is float32."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value, least = getattr(self, field.name), 0 if field.name.startswith("pad") else 1
            if not isinstance(value, int | np.integer) or value < least:
                raise UsageError(
                    f"{field.name} must be an integer of {least} or more, not {value!r}"
                )
            object.__setattr__(self, field.name, operator.index(value))

    def macros(self) -> dict[str, int]:
        """Each size under its name in capitals."""
        return {name.upper(): value for name, value in vars(self).items()}

    def _limit(self, *sizes: int) -> None:
        if max(sizes) > MAX_ELEMENTS:
            raise UsageError(f"{self} has a tensor of more than {MAX_ELEMENTS:,} elements")


@dataclass(frozen=True)
class Dense(Shape):
    """data[batch, in_features] times the transpose of weights[out_features, in_features]."""

    batch: int
    in_features: int
    out_features: int

    def __post_init__(self) -> None:
        super().__post_init__()
        m, k, n = self.batch, self.in_features, self.out_features
        self._limit(m * k, n * k, m * n)

    def reference(self, data: Array, weights: Array) -> Array:
        return data @ weights.T

    def keywords(self) -> dict[str, Any]:
        """What every kind of `Kernel` takes."""
        m, k, n = self.batch, self.in_features, self.out_features
        return {
            "inputs": [Tensor((m, k)), Tensor((n, k))],
            "outputs": [Tensor((m, n))],
            "reference": self.reference,
            "flop": 2 * m * n * k,
        }


@dataclass(frozen=True)
class Convolution(Shape):
    """ONNX's Conv with no bias: NCHW data, and weights[out_c, in_c / groups, kh, kw]."""

    batch: int
    h: int
    w: int
    in_c: int
    out_c: int
    kh: int
    kw: int
    pad_top: int = 0
    pad_left: int = 0
    pad_bottom: int = 0
    pad_right: int = 0
    stride_h: int = 1
    stride_w: int = 1
    dilation_h: int = 1
    dilation_w: int = 1
    groups: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.in_c % self.groups or self.out_c % self.groups:
            raise UsageError(
                f"groups={self.groups} must divide in_c={self.in_c} and out_c={self.out_c}"
            )
        if self.out_h < 1 or self.out_w < 1:
            raise UsageError(
                f"a {self.kh}x{self.kw} window, dilated {self.dilation_h}x{self.dilation_w}, does "
                f"not fit the padded image of {self.padded_h}x{self.padded_w}"
            )
        self._limit(
            self.batch * self.in_c * self.padded_h * self.padded_w,
            self.out_c * self.group_in * self.kh * self.kw,
            self.batch * self.out_c * self.out_h * self.out_w,
        )

    @property
    def padded_h(self) -> int:
        return self.pad_top + self.h + self.pad_bottom

    @property
    def padded_w(self) -> int:
        return self.pad_left + self.w + self.pad_right

    @property
    def out_h(self) -> int:
        return (self.padded_h - (self.kh - 1) * self.dilation_h - 1) // self.stride_h + 1

    @property
    def out_w(self) -> int:
        return (self.padded_w - (self.kw - 1) * self.dilation_w - 1) // self.stride_w + 1

    @property
    def group_in(self) -> int:
        return self.in_c // self.groups

    @property
    def group_out(self) -> int:
        return self.out_c // self.groups

    @property
    def as_dense(self) -> Dense | None:
        """The same sums over the same bytes, if the window is exactly the unpadded image."""
        sizes = {(self.h, self.w), (self.kh, self.kw), (self.padded_h, self.padded_w)}
        if len(sizes) > 1 or self.groups > 1:
            return None
        return Dense(self.batch, self.in_c * self.h * self.w, self.out_c)

    def macros(self) -> dict[str, int]:
        derived = ("out_h", "out_w", "group_in", "group_out")
        return super().macros() | {name.upper(): getattr(self, name) for name in derived}

    def reference(self, data: Array, weights: Array) -> Array:
        """One matrix product for each tap, which needs no more memory than the tensors do."""
        borders = (self.pad_top, self.pad_bottom), (self.pad_left, self.pad_right)
        padded = np.pad(data, [(0, 0), (0, 0), *borders])
        grouped = weights.reshape(self.groups, self.group_out, self.group_in, self.kh, self.kw)
        total = np.zeros((self.batch, self.groups, self.group_out, self.out_h * self.out_w))
        for y, x in np.ndindex(self.kh, self.kw):
            rows = slice(y * self.dilation_h, None, self.stride_h)
            columns = slice(x * self.dilation_w, None, self.stride_w)
            pixels = padded[:, :, rows, columns][:, :, : self.out_h, : self.out_w]
            tap = np.ascontiguousarray(grouped[..., y, x])
            total += tap @ pixels.reshape(self.batch, self.groups, self.group_in, -1)
        return total.reshape(self.batch, self.out_c, self.out_h, self.out_w).astype(np.float32)

    def keywords(self) -> dict[str, Any]:
        """What every kind of `Kernel` takes."""
        out = Tensor((self.batch, self.out_c, self.out_h, self.out_w))
        return {
            "inputs": [
                Tensor((self.batch, self.in_c, self.h, self.w)),
                Tensor((self.out_c, self.group_in, self.kh, self.kw)),
            ],
            "outputs": [out],
            "reference": self.reference,
            "flop": 2 * out.size * self.group_in * self.kh * self.kw,
        }

"""Describes what a kernel takes and gives."""

import math
import operator
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from tunefleet.errors import UsageError
from tunefleet.extras import require

MAX_DIMENSIONS = 16

# DLPack's type code and the C type of each dtype.
DTYPES = {
    "bool": (6, "_Bool"),
    **{f"int{bits}": (0, f"int{bits}_t") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (1, f"uint{bits}_t") for bits in (8, 16, 32, 64)},
    "float16": (2, "_Float16"),
    "float32": (2, "float"),
    "float64": (2, "double"),
    "bfloat16": (4, "uint16_t"),
}


def resolve_dtype(dtype: Any) -> tuple[np.dtype[Any], str]:
    """The NumPy dtype and its name, if tunefleet supports it."""
    if dtype is None or isinstance(dtype, int | list | dict):
        raise UsageError(f'{dtype!r} is not a dtype; write as in Tensor((3, 4), "float32")')
    return _resolve_dtype(dtype)


@lru_cache(maxsize=256)
def _resolve_dtype(dtype: Any) -> tuple[np.dtype[Any], str]:
    if isinstance(dtype, str) and dtype in ("float", "int", "uint"):
        raise UsageError(
            f'{dtype!r} has 32 bits in C and 64 in NumPy; write "{dtype}32" or "{dtype}64"'
        )
    if isinstance(dtype, str) and dtype == "bfloat16":
        require("ml_dtypes", "bfloat16")
    try:
        resolved = np.dtype(dtype)
    except (TypeError, ValueError, SyntaxError):
        resolved = None
    if resolved is None or resolved.name not in DTYPES or not resolved.isnative:
        raise UsageError(f"unsupported dtype {dtype!r}; the dtypes are {', '.join(DTYPES)}")
    return resolved, resolved.name


class Tensor:
    """A contiguous array, passed by pointer and aligned to 128 bytes.

    An input without `value` is filled with seeded random numbers. An output with `inout=True`
    or with a `value` is also read by the kernel: it is restored before each call, and the
    reference receives it after the inputs.
    """

    def __init__(
        self,
        shape: int | Iterable[int],
        dtype: Any = "float32",
        value: ArrayLike | None = None,
        *,
        inout: bool = False,
    ) -> None:
        self.shape = _shape(shape)
        self.dtype, self.dtype_name = resolve_dtype(dtype)
        self.value: NDArray[Any] | None = None if value is None else self.convert(value)
        self.inout = inout or value is not None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    def convert(self, value: ArrayLike) -> NDArray[Any]:
        """`value` with this shape and dtype. A lone number fills the tensor."""
        given = np.asarray(value)
        if given.ndim and given.shape != self.shape:
            raise UsageError(f"{self!r} cannot hold a value of shape {given.shape}")
        try:
            with np.errstate(invalid="ignore"):
                array = given.astype(self.dtype, copy=False)
        except (TypeError, ValueError, OverflowError) as error:
            raise UsageError(f"{self!r} cannot hold this value: {error}") from None
        if self.dtype.kind in "iub" and array is not given and not np.array_equal(array, given):
            raise UsageError(f"{self!r} cannot hold this value without changing it")
        return np.broadcast_to(array, self.shape)

    def __repr__(self) -> str:
        return f"Tensor({self.shape}, {self.dtype_name!r})"


class Scalar(Tensor):
    """A number passed by value. Without a dtype, an int is int32 and a float is float32."""

    def __init__(self, value: float, dtype: DTypeLike | None = None) -> None:
        if dtype is None:
            plain = {bool: "bool", int: "int32", float: "float32"}.get(type(value))
            dtype = plain or getattr(value, "dtype", None)
            if dtype is None:
                raise UsageError(f"a scalar must be a number, not {value!r}")
        self.value = np.asarray(value)  # For the message, if it does not fit.
        super().__init__((), dtype, value)
        if self.dtype_name in ("float16", "bfloat16"):
            raise UsageError(f"C has no portable {self.dtype_name} scalar; pass a float32")

    def __repr__(self) -> str:
        return f"Scalar({self.value}, {self.dtype_name!r})"


def _shape(shape: Any) -> tuple[int, ...]:
    try:
        sizes = tuple(map(operator.index, shape if isinstance(shape, Iterable) else [shape]))
    except TypeError:
        raise UsageError(f"a shape must be made of integers, not {shape!r}") from None
    if len(sizes) > MAX_DIMENSIONS or any(size < 1 for size in sizes):
        raise UsageError(f"a shape has up to {MAX_DIMENSIONS} positive sizes, not {sizes}")
    return sizes

"""Opens an ONNX file and its weight files, and says what is wrong with ones that are not usable."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tunefleet.errors import UsageError
from tunefleet.extras import require
from tunefleet.models.graph import Array, Shape
from tunefleet.ops.shapes import MAX_ELEMENTS

Source = str | os.PathLike[str]

STANDARD_DOMAINS = ("", "ai.onnx")
_MAX_FILE_BYTES = 1 << 31  # Of any Protocol Buffers message.
_LFS_POINTER = b"version https://git-lfs"


class ModelFile:
    """`proto` is the model, with its local functions inlined."""

    def __init__(self, path: Source) -> None:
        self.onnx = require("onnx", "onnx")
        self.path = Path(path)
        self.proto = self._parse()
        versions = [e.version for e in self.proto.opset_import if e.domain in STANDARD_DOMAINS]
        if not versions and self.proto.ir_version >= 3:
            raise self._corrupt("it names no operator set")
        self.opset: int = max(versions, default=1)

    def array(self, tensor: Any) -> Array:
        """A tensor's values, wherever they are stored. Floats become float32."""
        if self.onnx.external_data_helper.uses_external_data(tensor):
            self._load_external(tensor)
        try:
            array = self.onnx.numpy_helper.to_array(tensor)
        except Exception as error:  # The library does not say what it raises.
            raise self._corrupt(f"the tensor {tensor.name!r} is damaged: {error}") from None
        return as_float32(array)

    def input(self, given: Sequence[int] | None) -> tuple[str, Shape]:
        """The name and shape of the one input. A symbolic batch is 1 unless it is `given`."""
        graph = self.proto.graph
        stored = {tensor.name for tensor in graph.initializer}  # Old files list them as inputs.
        inputs = [value for value in graph.input if value.name not in stored]
        if len(inputs) != 1:
            names = ", ".join(repr(value.name) for value in inputs) or "none"
            raise UsageError(
                f"a model must have one input, and {self.path} has {names}; "
                "export it with its weights, as a function of one tensor"
            )
        name, kind = inputs[0].name, inputs[0].type.tensor_type
        types = self.onnx.TensorProto
        if kind.elem_type not in (types.FLOAT, types.FLOAT16, types.DOUBLE, types.BFLOAT16):
            raise UsageError(f"the input {name!r} of {self.path} must be of a floating-point type")
        declared = [d.dim_value if d.dim_value > 0 else d.dim_param or "?" for d in kind.shape.dim]
        shape = _settle(name, declared, given)
        if np.prod(shape, dtype=float) > MAX_ELEMENTS:
            raise UsageError(f"the input {name!r} has more than {MAX_ELEMENTS:,} elements")
        return name, shape

    def _parse(self) -> Any:
        try:
            if not self.path.is_file():
                raise UsageError(f"there is no model file at {self.path}")
            if self.path.stat().st_size > _MAX_FILE_BYTES:
                raise self._corrupt(
                    "it exceeds 2 GiB, above which ONNX keeps weights in other files"
                )
            data = self.path.read_bytes()
        except OSError as error:
            raise UsageError(f"cannot read the model {self.path}: {error.strerror}") from None
        if data.startswith(_LFS_POINTER):
            raise UsageError(f"{self.path} is a Git LFS pointer, not a model; run `git lfs pull`")
        try:
            proto = self.onnx.load_model_from_string(data)
            if proto.functions:
                proto = require("onnx.inliner", "onnx").inline_local_functions(proto)
        except Exception as error:
            raise self._corrupt(str(error)) from None
        if not proto.graph.node or not proto.graph.output:
            raise self._corrupt("it holds no graph")
        return proto

    def _load_external(self, tensor: Any) -> None:
        """The library refuses links, which is how a model hub's cache holds every file."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = Path(str(entries.get("location", "")))
        if location.is_absolute() or ".." in location.parts:
            raise UsageError(
                f"{self.path} keeps {tensor.name!r} in {location}, outside its own folder; "
                "save the model again with its weight files beside it"
            )
        path = self.path.parent / location
        if not path.is_file():
            raise UsageError(
                f"the weight file {path} is missing; {self.path.name} keeps {tensor.name!r} "
                "there, so copy the two together"
            )
        try:
            size, offset = path.stat().st_size, int(entries.get("offset", 0))
            length = int(entries.get("length", size - offset))
            if not 0 <= offset <= offset + length <= size:
                raise ValueError(f"it has {size:,} bytes, and ends before {tensor.name!r} does")
            with path.open("rb") as file:
                file.seek(offset)
                tensor.raw_data = file.read(length)
        except (OSError, ValueError) as error:
            raise UsageError(f"cannot read the weight file {path}: {error}") from None
        tensor.data_location = self.onnx.TensorProto.DEFAULT

    def _corrupt(self, why: str) -> UsageError:
        return UsageError(
            f"{self.path} is corrupt or not an ONNX model ({why}); export or download it again"
        )


def as_float32(array: Any) -> Array:
    """Leaves integers, booleans and strings as they are."""
    array = np.asarray(array)
    floating = array.dtype.kind == "f" or array.dtype.name == "bfloat16"
    return np.asarray(array.astype(np.float32, copy=False) if floating else array)


def _settle(name: str, declared: list[int | str], given: Sequence[int] | None) -> Shape:
    spelt = f"({', '.join(map(str, declared))})"
    if given is None:
        sizes = [1 if n == 0 and isinstance(size, str) else size for n, size in enumerate(declared)]
        if not sizes or any(isinstance(size, str) for size in sizes):
            raise UsageError(
                f"the input {name!r} has the open shape {spelt}; give its sizes with "
                "--input-shape (input_shape= in Python), as in 1,3,224,224"
            )
        return tuple(map(int, sizes))
    shape = tuple(given)
    pairs = zip(declared, shape, strict=False)
    if (
        not shape
        or not all(isinstance(size, int | np.integer) and size > 0 for size in shape)
        or len(declared) not in (0, len(shape))
        or any(isinstance(fixed, int) and fixed != size for fixed, size in pairs)
    ):
        raise UsageError(f"the input {name!r} has the shape {spelt}, which {shape} does not fit")
    return tuple(map(int, shape))

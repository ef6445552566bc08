"""One VTA design, as `vta_config.json` describes it."""

import json
import os
import re
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from functools import lru_cache
from pathlib import Path
from typing import Any

from tunefleet import _vta
from tunefleet.errors import UsageError

TARGETS = ("sim", "tsim", "pynq", "ultra96", "zcu104", "de10nano", "intelfocl")
MAX_FILE_BYTES = 1 << 16

_SIZES = {
    "LOG_BATCH": "log_batch",
    "LOG_BLOCK": "log_block",
    "LOG_UOP_BUFF_SIZE": "log_uop_bytes",
    "LOG_INP_BUFF_SIZE": "log_inp_bytes",
    "LOG_WGT_BUFF_SIZE": "log_wgt_bytes",
    "LOG_ACC_BUFF_SIZE": "log_acc_bytes",
}
_FIXED = {"HW_VER": "0.0.2", "LOG_INP_WIDTH": 3, "LOG_WGT_WIDTH": 3, "LOG_ACC_WIDTH": 5}


class Memory(IntEnum):
    UOP = 0
    WGT = 1
    INP = 2
    ACC = 3
    OUT = 4
    ACC_8BIT = 5


@dataclass(frozen=True)
class Config:
    """The defaults are those of upstream's PYNQ bitstream. Sizes are base-2 logarithms."""

    log_batch: int = 0
    log_block: int = 4
    log_uop_bytes: int = 15
    log_inp_bytes: int = 15
    log_wgt_bytes: int = 18
    log_acc_bytes: int = 17
    target: str = "sim"

    def __post_init__(self) -> None:
        for key, field in _SIZES.items():
            value = getattr(self, field)
            if type(value) is not int or not 0 <= value < 64:
                raise UsageError(f"{key} is {value!r}; it must be a small whole number, a log2")
        if self.target not in TARGETS:
            raise UsageError(f"TARGET is {self.target!r}; it must be one of {', '.join(TARGETS)}")
        _geometry(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Config":
        """Keys that are left out keep their defaults."""
        if not isinstance(values, Mapping):
            raise UsageError("a VTA configuration is a JSON object, with keys such as LOG_BLOCK")
        sizes = {field: values[key] for key, field in _SIZES.items() if key in values}
        for key, supported in _FIXED.items():
            if values.get(key, supported) != supported:
                raise UsageError(
                    f"{key} is {values[key]!r}, and only {supported!r} is supported: hardware "
                    "0.0.2 with 8-bit inputs and weights and 32-bit accumulators"
                )
        config = cls(target=values.get("TARGET", "sim"), **sizes)
        known = config.to_dict(derived=True)
        for key, value in values.items():
            if key not in known:
                raise UsageError(f"unknown key {key!r}; the keys are {', '.join(config.to_dict())}")
            if value != known[key]:
                raise UsageError(f"{key} is {value!r}, but the other keys make it {known[key]}")
        return config

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> "Config":
        try:
            with Path(path).open(encoding="utf-8-sig") as file:
                text = file.read(MAX_FILE_BYTES + 1)
            if len(text) > MAX_FILE_BYTES:
                raise UsageError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
            return cls.from_dict(json.loads(text))
        except UnicodeDecodeError:
            raise UsageError(f"{path} is not UTF-8 text; save it as UTF-8") from None
        except (OSError, ValueError, RecursionError) as error:
            raise UsageError(f"{path} is not a usable vta_config.json: {error}") from None

    @classmethod
    def from_environment(cls) -> "Config":
        """That of $TUNEFLEET_VTA_CONFIG, or else the default.

        It holds a file's path, a file's text, or a name such as `1x32_i8w8a32_15_15_18_17`.
        """
        given = os.environ.get("TUNEFLEET_VTA_CONFIG", "")
        if re.fullmatch(r"\d+x\d+_i8w8a32(_\d+){4}", given):
            return cls.from_model(f"sim_{given}")
        if not given.startswith("{"):
            return cls.from_file(given) if given else cls()
        try:
            return cls.from_dict(json.loads(given))
        except ValueError as error:
            raise UsageError(
                f"TUNEFLEET_VTA_CONFIG is not a usable configuration: {error}"
            ) from None

    @classmethod
    def from_model(cls, model: str) -> "Config":
        """From a name such as `pynq_1x16_i8w8a32_15_15_18_17`."""
        try:
            target, shape, _, *buffers = model.split("_")
            batch, block = (int(size).bit_length() - 1 for size in shape.split("x"))
            uop, inp, wgt, acc = map(int, buffers)
            config = cls(batch, block, uop, inp, wgt, acc, target)
        except ValueError:
            config = None
        if config is None or config.model != model:
            raise UsageError(f"{model!r} is not the name of a VTA design, such as {cls().model}")
        return config

    def to_dict(self, *, derived: bool = False) -> dict[str, Any]:
        """With `derived`, also the keys that upstream's tools add to the file's."""
        sizes = {key: getattr(self, field) for key, field in _SIZES.items()}
        added = {
            "LOG_BLOCK_IN": self.log_block,
            "LOG_BLOCK_OUT": self.log_block,
            "LOG_OUT_WIDTH": 3,
            "LOG_OUT_BUFF_SIZE": self.log_acc_bytes - 2,
        }
        return {"TARGET": self.target, **_FIXED, **sizes, **(added if derived else {})}

    @property
    def batch(self) -> int:
        return 1 << self.log_batch

    @property
    def block(self) -> int:
        return 1 << self.log_block

    @property
    def bitstream(self) -> str:
        """Upstream's name for the geometry."""
        buffers = (self.log_uop_bytes, self.log_inp_bytes, self.log_wgt_bytes, self.log_acc_bytes)
        return f"{self.batch}x{self.block}_i8w8a32_{'_'.join(map(str, buffers))}"

    @property
    def model(self) -> str:
        return f"{self.target}_{self.bitstream}"

    @property
    def packed(self) -> bytes:
        """C's `vta_geometry`."""
        return struct.pack("6i", *(getattr(self, field) for field in _SIZES.values()))

    @property
    def geometry(self) -> _vta.Geometry:
        return _geometry(self)

    def depth(self, memory: Memory) -> int:
        """The number of entries in an SRAM."""
        return self.geometry.depth[memory]

    def entry_bytes(self, memory: Memory) -> int:
        """The size in DRAM of one entry."""
        return self.geometry.entry_bytes[memory]


@lru_cache(maxsize=256)
def _geometry(config: Config) -> _vta.Geometry:
    try:
        return _vta.Geometry(config.packed)
    except UsageError as error:
        raise UsageError(f"no VTA hardware has this configuration: {error}") from None

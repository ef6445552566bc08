"""The operators' templates for GPUs. OpenCL and CUDA share their sources and their knobs."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tunefleet.kernels.gpu import CudaKernel, GpuKernel, OpenCLKernel
from tunefleet.ops.knobs import macros_of, up_to
from tunefleet.ops.shapes import Convolution, Dense
from tunefleet.space.vocabulary import Vocabulary

KERNELS: dict[str, type[CudaKernel | OpenCLKernel]] = {"opencl": OpenCLKernel, "cuda": CudaKernel}
# What phones allow, and what every NVIDIA GPU allows a kernel with many registers.
MAX_THREADS = {"opencl": 256, "cuda": 512}
MAX_SHARED_FLOATS = {"opencl": 8 << 10, "cuda": 12 << 10}
LEAST_THREADS = 32
MAX_TILE_DEPTH = 256
MAX_DIRECT_SUMS = 32

_TILING = ("threads_x", "threads_y", "work_x", "work_y", "slices", "step")

# Tried first, as most of a space is far slower: for phones, then ever smaller layers.
_GUESSES = [(64, 1, 4, 8, 1, 0), (16, 8, 8, 8, 1, 8), (16, 8, 4, 4, 2, 8), (8, 4, 4, 4, 8, 4)]
GUESSES: dict[str, Sequence[Sequence[int]]] = {
    "conv2d": _GUESSES,
    "dense": [*_GUESSES[1:3], (8, 1, 1, 1, 16, 8)],
    "depthwise": [(128, 1, 4, 1), (64, 1, 2, 4)],
}


def dense(cfg: Vocabulary, shape: Dense, target: str) -> GpuKernel:
    m, n, k = shape.batch, shape.out_features, shape.in_features
    _define_tiling(cfg, m, n, k, target, allow_direct=False)
    return _product(cfg, "dense", "dense.cl", shape, target, 1, m, n, k)


def conv2d(cfg: Vocabulary, shape: Convolution, target: str) -> GpuKernel:
    """A `step` of 0 chooses the direct kernel."""
    m, n = shape.group_out, shape.batch * shape.out_h * shape.out_w
    k = shape.group_in * shape.kh * shape.kw
    _define_tiling(cfg, m, n, k, target, allow_direct=True)
    if cfg["step"].val:
        return _product(cfg, "conv2d", "tiled.cl", shape, target, shape.groups, m, n, k)
    tile = cfg["work_y"].val, 1, min(cfg["work_x"].val, shape.out_w)
    return _direct("conv2d", shape, target, cfg["threads_x"].val * cfg["threads_y"].val, *tile)


def depthwise(cfg: Vocabulary, shape: Convolution, target: str) -> GpuKernel:
    cfg.define_knob("threads", up_to(MAX_THREADS[target], [32, 64, 128, 256, 512]))
    cfg.define_knob("channels", up_to(shape.group_out, [1, 2]))
    cfg.define_knob("rows", up_to(shape.out_h, [1, 2, 4, 7]))
    cfg.define_knob("columns", up_to(shape.out_w, [1, 2, 3, 4]))
    knobs = macros_of(cfg, "threads", "channels", "rows", "columns")
    return _direct("depthwise", shape, target, *knobs.values())


def _define_tiling(
    cfg: Vocabulary, m: int, n: int, k: int, target: str, allow_direct: bool
) -> None:
    cfg.define_knob("threads_x", _covering(n, [4, 8, 16, 32, 64]))
    cfg.define_knob("threads_y", _covering(m, [1, 2, 4, 8, 16, 32]))
    cfg.define_knob("work_x", up_to(n, [1, 2, 4, 7, 8]))
    cfg.define_knob("work_y", up_to(m, [1, 2, 4, 8]))
    cfg.define_knob("slices", _covering(k, [1, 2, 4, 8, 16, 32]))
    cfg.define_knob("step", [0] * allow_direct + up_to(k, [4, 8, 9, 16, 32]))
    least = min(LEAST_THREADS, min(n, 64) * min(m, 32) // 2)

    def is_sensible(config: Any) -> bool:
        x, y, work_x, work_y, slices, step = (config[name].val for name in _TILING)
        if not least <= x * y * slices <= MAX_THREADS[target]:
            return False
        if not step:  # Only the block's size counts here, so one shape of each size is kept.
            return bool(slices == 1 and (y == 1 or x >= 64) and work_x * work_y <= MAX_DIRECT_SUMS)
        tile_m, tile_n = y * work_y, x * work_x
        return bool(
            tile_m < 2 * m
            and tile_n < max(2 * n, 5)
            and slices * step < min(2 * k, MAX_TILE_DEPTH + 1)
            and _shared_floats(tile_m, tile_n, slices, step) <= MAX_SHARED_FLOATS[target]
        )

    cfg.multi_filter(is_sensible)


def _covering(length: int, sizes: list[int]) -> list[int]:
    """The sizes up to the first that is as large as `length`."""
    return sizes[: 1 + sum(size < length for size in sizes)]


def _shared_floats(tile_m: int, tile_n: int, slices: int, step: int) -> int:
    """The operands' padded tiles, whose room the slices' sums take afterwards."""
    sums = slices * tile_m * tile_n if slices > 1 else 0
    return max(slices * step * (tile_m + tile_n + 8) + 3, sums)


def _product(
    cfg: Vocabulary, entry: str, file: str, shape: Dense | Convolution, target: str, *sizes: int
) -> GpuKernel:
    groups, m, n, k = sizes
    knobs = macros_of(cfg, *_TILING)
    x, y, work_x, work_y, slices, step = knobs.values()
    shared = _shared_floats(y * work_y, x * work_x, slices, step)
    blocks = groups * math.ceil(m / (y * work_y)) * math.ceil(n / (x * work_x))
    macros = knobs | {"M": m, "N": n, "K": k, "SHARED_FLOATS": shared}
    return _kernel(entry, file, shape, target, blocks, x * y * slices, macros)


def _direct(entry: str, shape: Convolution, target: str, threads: int, *tile: int) -> GpuKernel:
    lengths = shape.group_out, shape.out_h, shape.out_w
    tiles = math.prod(math.ceil(whole / part) for whole, part in zip(lengths, tile, strict=True))
    blocks = math.ceil(shape.batch * shape.groups * tiles / threads)
    macros = dict(zip(("CHANNELS", "ROWS", "COLUMNS"), tile, strict=True))
    return _kernel(entry, "direct.cl", shape, target, blocks, threads, macros)


def _kernel(
    entry: str,
    file: str,
    shape: Dense | Convolution,
    target: str,
    blocks: int,
    threads: int,
    macros: dict[str, int],
) -> GpuKernel:
    return KERNELS[target](
        Path(__file__).with_name(file),
        entry,
        grid=blocks,
        block=threads,
        defines=shape.macros() | macros | {"ENTRY": entry, "THREADS": threads},
        **shape.keywords(),
    )

"""The operators' templates for CPUs: vector extensions for the lanes, OpenMP for the threads."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from tunefleet.kernels.c import CKernel
from tunefleet.ops.knobs import macros_of, up_to
from tunefleet.ops.shapes import Convolution, Dense
from tunefleet.space.vocabulary import Vocabulary

MAX_ACCUMULATORS = 28  # No CPU has more than 32 vector registers.
MAX_UNROLL = 7

# Tried first: tiles for 32 vector registers, and for 16.
_DENSE_GUESSES = [(4, 6, 1, 1), (4, 3, 1, 1)]
GUESSES: dict[str, Sequence[Sequence[int]]] = {
    "conv2d": [(8, 3, 1, 0, 7), (4, 3, 4, 0, 1)],
    "dense": _DENSE_GUESSES,
    "conv2d_as_dense": _DENSE_GUESSES,
    "depthwise": [(4, 1, 7)],
}


def dense(cfg: Vocabulary, shape: Dense) -> CKernel:
    return _kernel("dense", shape, _dense_tiling(cfg, shape))


def conv2d_as_dense(cfg: Vocabulary, shape: Convolution) -> CKernel:
    """With one pixel of output, `conv2d` would use one lane of each vector."""
    product = shape.as_dense
    assert product
    macros = product.macros() | _dense_tiling(cfg, product) | {"dense": "conv2d"}
    return _kernel("conv2d", shape, macros, file="dense")


def _dense_tiling(cfg: Vocabulary, shape: Dense) -> dict[str, int]:
    cfg.define_knob("rows", up_to(shape.batch, [1, 2, 3, 4, 6, 8]))
    cfg.define_knob("columns", up_to(shape.out_features, [1, 2, 3, 4, 6, 8]))
    cfg.define_knob("transpose", [0, 1] if shape.batch >= 8 else [0])
    cfg.define_knob("parallel", [1, 0])
    cfg.multi_filter(lambda c: c["rows"].val * c["columns"].val <= MAX_ACCUMULATORS)
    return macros_of(cfg, "rows", "columns", "transpose", "parallel")


def conv2d(cfg: Vocabulary, shape: Convolution) -> CKernel:
    cfg.define_knob("rows", up_to(shape.group_out, [3, 4, 5, 6, 8, 12]))
    cfg.define_knob("vectors", [1, 2, 3, 4, 5, 6])
    cfg.define_knob("max_block", [1, 4, 1 << 20])
    cfg.define_knob("copies", [0, 1])
    unrolling = _unrolling(cfg, shape)
    cfg.multi_filter(lambda c: c["rows"].val * c["vectors"].val <= MAX_ACCUMULATORS)
    macros = macros_of(cfg, "rows", "vectors", "max_block", "copies")
    return _kernel("conv2d", shape, macros | unrolling)


def depthwise(cfg: Vocabulary, shape: Convolution) -> CKernel:
    cfg.define_knob("vectors", [1, 2, 3, 4, 6, 8])
    cfg.define_knob("parallel", [1, 0])
    unrolling = _unrolling(cfg, shape)
    return _kernel("depthwise", shape, macros_of(cfg, "vectors", "parallel") | unrolling)


def _unrolling(cfg: Vocabulary, shape: Convolution) -> dict[str, int]:
    """Unrolls the window's rows, or its columns too."""
    cfg.define_knob("unroll_h", up_to(shape.kh, [1, MAX_UNROLL]))
    return {"UNROLL_H": cfg["unroll_h"].val, "UNROLL_W": min(shape.kw, MAX_UNROLL)}


def _kernel(
    name: str, shape: Dense | Convolution, macros: Mapping[str, object], file: str = ""
) -> CKernel:
    source = Path(__file__).with_name(f"{file or name}.c")
    defines = {**shape.macros(), **macros}
    return CKernel(source, name, defines=defines, flags=["-fopenmp"], **shape.keywords())

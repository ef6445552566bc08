"""Decides which layers VTA runs, and orders them into as few accelerator runs as it can."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache

from tunefleet import vta
from tunefleet.errors import UsageError
from tunefleet.models import layout
from tunefleet.models.fusion import absorb, as_convolution
from tunefleet.models.graph import WEIGHTED, Graph, Layer
from tunefleet.models.pooling import MaxPool
from tunefleet.vta.ranking import Ranking

# Sums keep this many bits below the output's last until the residual is in. The residual's int8
# factor then spans ratios of scales from 1/32 to 4.
RESIDUAL_BITS = 5

Operation = vta.Operator | MaxPool


@dataclass
class Placement:
    """Both mappings go by a layer's output. `reasons` says why each of the rest is on the CPU."""

    graph: Graph
    operations: dict[str, Operation]
    reasons: dict[str, str]


def place(graph: Graph, config: vta.Config) -> Placement:
    placer = _Placer(graph, config)
    for layer in graph.layers:
        placer.add(layer)
    ordered = _in_runs(list(placer.layers.values()), graph.input, set(placer.operations))
    return Placement(replace(graph, layers=ordered), placer.operations, placer.reasons)


def operation_of(layer: Layer, graph: Graph, config: vta.Config) -> Operation:
    """Raises UsageError for sizes beyond the hardware's."""
    attrs = layer.attrs
    data, out = graph.shapes[layer.inputs[0]], graph.shapes[layer.output]
    if layer.op == "max_pool":
        window = (tuple(attrs[name]) for name in ("kernel", "strides", "pads", "dilations"))
        return MaxPool(config, *(layout.packed_shape(s, config) for s in (data, out)), *window)
    shape, out_c = layout.padded_shape(data, config), layout.padded_shape(out, config)[1]
    epilogue = vta.Epilogue(
        bias="before_shift",
        shift_tensor=True,
        residual=layer.has_residual,
        post_shift=RESIDUAL_BITS if layer.has_residual else 0,
        clip=(-128 if layer.ceiling is None else 0, 127),
    )
    if layer.op == "dense":
        features = math.prod(shape[1:])
        return vta.Operator.dense(shape[0], features, out_c, epilogue=epilogue, config=config)
    shared = {"stride": attrs["strides"], "padding": attrs["pads"]}
    shared |= {"epilogue": epilogue, "config": config}
    kernel = layer.arrays["weight"].shape[2:]
    if layer.op == "conv_transpose":
        extra = attrs["out_pads"]
        return vta.Operator.conv2d_transpose(shape, out_c, kernel, output_padding=extra, **shared)
    groups = layout.hardware_groups(data[1], out[1], attrs["groups"], config.block)
    dilation = attrs["dilations"]
    return vta.Operator.conv2d(shape, out_c, kernel, dilation=dilation, groups=groups, **shared)


class _Placer:
    def __init__(self, graph: Graph, config: vta.Config) -> None:
        self.graph, self.config = graph, config
        self.readers = graph.readers()
        self.weighted = [layer for layer in graph.layers if layer.op in WEIGHTED]
        self.layers: dict[str, Layer] = {}
        self.operations: dict[str, Operation] = {}
        self.reasons: dict[str, str] = {}

    def add(self, layer: Layer) -> None:
        source = self.layers.get(layer.inputs[0])
        if layer.op == "elementwise" and self.operations.keys() & layer.inputs:
            if source and self._extends(source, layer):
                return
            layer = as_convolution(layer, self.graph) or layer
        reason = self._reason(layer)
        if not reason and source and layer.op == "dense" and self._only_flattens(source):
            # A packed image is a packed vector already, with its features in another order.
            weight = layer.arrays["weight"].reshape(-1, *self.graph.shapes[source.inputs[0]][1:])
            inputs, arrays = source.inputs + layer.inputs[1:], {**layer.arrays, "weight": weight}
            direct = replace(layer, inputs=inputs, arrays=arrays)
            if not self._accelerate(direct):
                del self.layers[source.output], self.reasons[source.output]
                return
        if reason := reason or self._accelerate(layer):
            self.layers[layer.output], self.reasons[layer.output] = layer, reason

    def _extends(self, source: Layer, layer: Layer) -> bool:
        """Lets a lone add or batch norm take in what follows it, as real convolutions have."""
        fusable = source.output in self.operations and self._is_private(source)
        fused = absorb(source, layer, self.graph) if fusable else None
        if fused is None or self._accelerate(fused):
            return False
        del self.layers[source.output], self.operations[source.output]
        return True

    def _reason(self, layer: Layer) -> str:
        data = self.graph.shapes[layer.inputs[0]]
        if layer.op == "max_pool":
            if layer.inputs[0] not in self.operations:
                return "its input is on the CPU"
            signed = self.layers[layer.inputs[0]].ceiling is None
            return "VTA pads only with zeros" if signed and any(layer.attrs["pads"]) else ""
        if layer.op not in WEIGHTED:
            return "VTA has no such operation"
        if layer.op == "dense" and len(data) != 2:
            return "its input has more than two axes"
        is_stem = layer is self.weighted[0] and len(self.weighted) > 1 and layer.op == "conv"
        if is_stem and 4 * data[1] <= self.config.block:
            return f"its input would fill {data[1]} of {self.config.block} lanes"
        if layer is self.weighted[-1] and layer.op == "dense" and self.operations:
            return "the classes' scores need more than 8 bits"
        return ""

    def _accelerate(self, layer: Layer) -> str:
        """Puts the layer on VTA, or says why not."""
        try:
            operation = operation_of(layer, self.graph, self.config)
        except UsageError as error:
            return f"too large for VTA: {error}"
        if not (operation.fits if isinstance(operation, MaxPool) else _can_run(operation)):
            return "no tiling fits VTA's buffers"
        self.layers[layer.output], self.operations[layer.output] = layer, operation
        return ""

    def _only_flattens(self, layer: Layer) -> bool:
        before, after = self.graph.shapes[layer.inputs[0]], self.graph.shapes[layer.output]
        flattens = layer.op == "reshape" and len(before) == 4 and before[0] == after[0]
        return flattens and self._is_private(layer)

    def _is_private(self, layer: Layer) -> bool:
        return len(self.readers[layer.output]) == 1 and layer.output not in self.graph.outputs


@lru_cache(maxsize=256)
def _can_run(op: vta.Operator) -> bool:
    return bool(Ranking(op, vta.space_of(op)).bounds(vta.Timing()).min() < math.inf)


def _in_runs(layers: list[Layer], first: str, accelerated: set[str]) -> list[Layer]:
    """Each side does all that it can before the other takes over."""
    turns = {first: 0}  # The CPU has the even ones.
    for layer in layers:
        earliest = max(turns[name] for name in layer.inputs)
        turns[layer.output] = earliest + (earliest + (layer.output in accelerated)) % 2
    return sorted(layers, key=lambda layer: turns[layer.output])

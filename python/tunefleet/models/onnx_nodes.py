"""What each ONNX operator becomes, in every operator set. A misfit raises ValueError."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tunefleet.models.graph import Array, Layer, Shape


@dataclass
class Node:
    """An ONNX node, with what is known of its inputs. An omitted input is named ""."""

    name: str
    opset: int
    inputs: Sequence[str]
    outputs: Sequence[str]
    attrs: dict[str, Any]
    constants: Mapping[str, Array]
    shapes: Mapping[str, Shape]

    @property
    def shape(self) -> Shape:
        """That of the first input."""
        return self.shapes[self.inputs[0]]

    def constant(self, position: int, attribute: str = "", default: Any = None) -> Any:
        """An input that must be known now. Old operator sets have it as `attribute`."""
        if position >= len(self.inputs) or not self.inputs[position]:
            return np.array(self.attrs[attribute]) if attribute in self.attrs else default
        if self.inputs[position] not in self.constants:
            raise ValueError(f"its input {self.inputs[position]!r} must be a constant")
        return self.constants[self.inputs[position]]

    def ints(self, position: int, attribute: str, default: Sequence[int] = ()) -> list[int]:
        return [int(item) for item in np.ravel(self.constant(position, attribute, default))]

    def layer(self, op: str, inputs: Sequence[str] = (), /, **values: Any) -> Layer:
        inputs = tuple(inputs or self.inputs[:1])
        if stored := [name for name in inputs if name in self.constants]:
            raise ValueError(f"its input {stored[0]!r} may not be a constant")
        arrays = {
            name: np.ascontiguousarray(value, np.float32)
            for name, value in values.items()
            if isinstance(value, np.ndarray)
        }
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise ValueError("its weights are not all finite")
        attrs = {name: value for name, value in values.items() if name not in arrays}
        return Layer(self.name, op, inputs, self.outputs[0], attrs, arrays)

    def function(self, name: str, /, **values: Any) -> Layer:
        return self.layer("elementwise", function=name, **values)


def _window(node: Node, kernel: Sequence[int]) -> dict[str, list[int]]:
    """Strides, dilations, and pads as (top, left, bottom, right)."""
    if len(node.shape) != 4 or len(kernel) != 2:
        raise ValueError(f"only 2-D windows are supported, and its input is {node.shape}")
    strides, dilations = (list(node.attrs.get(name, (1, 1))) for name in ("strides", "dilations"))
    pads = list(node.attrs.get("pads", (0, 0, 0, 0)))
    if (len(strides), len(dilations), len(pads)) != (2, 2, 4):
        raise ValueError("it needs two strides, two dilations and four pads")
    if min(*kernel, *strides, *dilations) < 1 or min(pads) < 0:
        raise ValueError("its kernel, strides and dilations must be positive, its pads 0 or more")
    mode = node.attrs.get("auto_pad", "NOTSET")
    for axis in (0, 1) if mode.startswith("SAME") else ():
        span = (kernel[axis] - 1) * dilations[axis] + 1
        total = max(0, span - 1 - (node.shape[2 + axis] - 1) % strides[axis])
        pads[axis] = (total + (mode == "SAME_LOWER")) // 2
        pads[2 + axis] = total - pads[axis]
    return {"strides": strides, "pads": pads, "dilations": dilations}


def _bias(node: Node, channels: int) -> Array:
    return np.broadcast_to(node.constant(2, default=0.0), (1, channels)).reshape(channels)


def _conv(node: Node) -> Layer:
    weight, groups = node.constant(1), node.attrs.get("group", 1)
    window = _window(node, weight.shape[2:])
    if weight.shape[1] * groups != node.shape[1]:
        raise ValueError(f"it takes {weight.shape[1] * groups} channels, and gets {node.shape[1]}")
    return node.layer("conv", weight=weight, bias=_bias(node, len(weight)), groups=groups, **window)


def _conv_transpose(node: Node) -> Layer:
    weight = node.constant(1)
    window = _window(node, weight.shape[2:])
    automatic = "output_shape" in node.attrs or "SAME" in node.attrs.get("auto_pad", "")
    if node.attrs.get("group", 1) != 1 or window.pop("dilations") != [1, 1] or automatic:
        raise ValueError("groups, dilations, auto_pad and output_shape are not supported")
    weight = weight.transpose(1, 0, 2, 3)[:, :, ::-1, ::-1]
    window["out_pads"] = list(node.attrs.get("output_padding", (0, 0)))
    return node.layer("conv_transpose", weight=weight, bias=_bias(node, len(weight)), **window)


def _dense(node: Node) -> Layer:
    weight = node.constant(1)
    if node.attrs.get("transA") or weight.ndim != 2:
        raise ValueError("it must multiply its input, not transposed, by a matrix")
    weight = (weight if node.attrs.get("transB") else weight.T) * node.attrs.get("alpha", 1)
    if weight.shape[1] != node.shape[-1]:
        raise ValueError(f"it takes {weight.shape[1]} features, and gets {node.shape[-1]}")
    bias = _bias(node, len(weight)) * node.attrs.get("beta", 1)
    return node.layer("dense", weight=weight, bias=bias)


def _batch_norm(node: Node) -> Layer:
    _refuse_training(node.attrs.get("training_mode"))
    gain, bias, mean, variance = (node.constant(n).astype(np.float64) for n in range(1, 5))
    factor = gain / np.sqrt(variance + node.attrs.get("epsilon", 1e-5))
    shape = (*factor.shape, *(1,) * (len(node.shape) - 1 - factor.ndim))
    offset = bias - mean * factor
    return node.function("scale", factor=factor.reshape(shape), offset=offset.reshape(shape))


def _arithmetic(function: str) -> Callable[[Node], Layer]:
    def convert(node: Node) -> Layer:
        variables = [name for name in node.inputs if name not in node.constants]
        if "axis" in node.attrs and node.inputs[1] in variables:  # Only before operator set 7.
            first, second = (node.shapes.get(n) or node.constants[n].shape for n in node.inputs)
            if node.attrs["axis"] != len(first) - len(second):
                raise ValueError("only a constant may be broadcast from an axis; use opset 7 or up")
        if len(variables) == len(node.inputs):
            return node.layer("elementwise", variables, function=function)
        if len(node.inputs) != 2:
            raise ValueError("with a constant operand it may have only one other")
        left, right = node.inputs
        if left in node.constants:
            return node.layer("elementwise", variables, function=function, left=node.constant(0))
        operand = node.constants[right]
        if node.opset < 7 and operand.ndim:  # Broadcasting began at `axis`; PRelu's at channels.
            last = len(node.shape) - operand.ndim
            axis = node.attrs.get("axis", 1 if function == "prelu" else last)
            operand = operand.reshape(*operand.shape, *(1,) * (last - axis))
        return node.function(function, right=operand)

    return convert


def _clip(node: Node) -> Layer:
    low, high = node.constant(1, "min", -math.inf), node.constant(2, "max", math.inf)
    return node.function("clip", low=np.asarray(low).item(), high=np.asarray(high).item())


def _pool(op: str) -> Callable[[Node], Layer]:
    def convert(node: Node) -> Layer:
        kernel = list(node.attrs["kernel_shape"])
        window = _window(node, kernel)
        pads = window["pads"]
        if kernel == window["strides"] == [1, 1] and not any(pads):
            return _same(node)  # An adaptive pool that has its size already.
        if op == "average_pool":
            window["counted"] = list(pads) if node.attrs.get("count_include_pad") else [0] * 4
        for axis in (0, 1):
            sizes = (kernel[axis], window["strides"][axis], window["dilations"][axis])
            pads[2 + axis] = _pad_after(node, node.shape[2 + axis], *sizes, *pads[axis::2])
        return node.layer(op, kernel=kernel, **window)

    return convert


def _pad_after(
    node: Node, size: int, taps: int, stride: int, dilation: int, before: int, after: int
) -> int:
    """A pool's, with what ceil_mode adds. Refuses windows on which runtimes disagree."""
    span, mode = (taps - 1) * dilation + 1, node.attrs.get("auto_pad", "NOTSET")
    if max(before, after) >= span:
        raise ValueError("its pads must be smaller than its window")
    if mode.startswith("SAME") and (size - 1) % stride > span:
        raise ValueError(f"with this stride, {mode} asks for negative pads; export it with pads")
    room = before + size + after - span
    # The extra window of ceil_mode is dropped if it would start in the padding.
    extra = -room % stride if node.attrs.get("ceil_mode") else 0
    extra = extra if room + extra < before + size else 0
    if extra and mode == "VALID":
        raise ValueError("runtimes disagree on ceil_mode with auto_pad VALID; export it with pads")
    if dilation > size:
        starts = np.arange(-before, min(0, room + extra - before + 1), stride)
        if (starts % dilation >= size).any():
            raise ValueError("its dilations leave a window with nothing but padding")
    return after + extra


def _reduce(op: str, first_axis: int) -> Callable[[Node], Layer]:
    def convert(node: Node) -> Layer:
        axes = [axis % len(node.shape) for axis in node.ints(1, "axes")]
        if not axes and not node.attrs.get("noop_with_empty_axes"):
            axes = list(range(first_axis, len(node.shape)))
        return node.layer(op, axes=axes, keep=bool(node.attrs.get("keepdims", 1)))

    return convert


def _softmax(log: bool) -> Callable[[Node], Layer]:
    def convert(node: Node) -> Layer:
        rank, flattens = len(node.shape), node.opset < 13
        axis = node.attrs.get("axis", 1 if flattens else -1) % rank
        return node.layer(
            "softmax", axes=list(range(axis, rank if flattens else axis + 1)), log=log
        )

    return convert


def _lrn(node: Node) -> Layer:
    defaults = {"size": node.attrs["size"], "alpha": 1e-4, "beta": 0.75, "bias": 1.0}
    return node.layer("lrn", **{key: node.attrs.get(key, usual) for key, usual in defaults.items()})


def _pad(node: Node) -> Layer:
    pads, axes = node.ints(1, "pads"), node.ints(3, "", range(len(node.shape)))
    widths = [[0, 0] for _ in node.shape]
    for n, axis in enumerate(axes):
        widths[axis] = pads[n :: len(axes)]
    if min(pads) < 0:
        raise ValueError("negative pads are not supported")
    value = np.asarray(node.constant(2, "value", 0.0)).item()
    return node.layer("pad", widths=widths, mode=node.attrs.get("mode", "constant"), value=value)


def _reshape(node: Node) -> Layer:
    sizes = node.ints(1, "shape")
    return node.layer("reshape", shape=[size or node.shape[n] for n, size in enumerate(sizes)])


def _flatten(node: Node) -> Layer:
    return node.layer("reshape", shape=[math.prod(node.shape[: node.attrs.get("axis", 1)]), -1])


def _reshape_like(function: Callable[..., Any]) -> Callable[[Node], Layer]:
    def convert(node: Node) -> Layer:
        result = function(np.broadcast_to(0, node.shape), tuple(node.ints(1, "axes")) or None)
        return node.layer("reshape", shape=list(result.shape))

    return convert


def _slice(node: Node) -> Layer:
    starts, ends = node.ints(1, "starts"), node.ints(2, "ends")
    axes, steps = node.ints(3, "axes", range(len(starts))), node.ints(4, "", [1] * len(starts))
    ranges: list[Any] = [[None] for _ in node.shape]
    for axis, *bounds in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = bounds
    return node.layer("slice", ranges=ranges)


def _split(node: Node) -> list[Layer]:
    axis, count = node.attrs.get("axis", 0) % len(node.shape), len(node.outputs)
    sizes = node.ints(1, "split", [math.ceil(node.shape[axis] / count)] * count)
    layers, start = [], 0
    for output, size in zip(node.outputs, sizes, strict=True):
        layers.append(node.layer("slice", ranges=[*[[None]] * axis, [start, start + size]]))
        layers[-1].output, start = output, start + size
    return layers


def _same(node: Node) -> Layer:
    return node.layer("reshape", shape=list(node.shape))


def _dropout(node: Node) -> Layer:
    _refuse_training(node.constant(2))
    return _same(node)


def _refuse_training(is_training: Any) -> None:
    if is_training:
        raise ValueError("it is in training mode; call model.eval() before the export")


def _cast(node: Node) -> Layer:
    if node.attrs["to"] not in (1, 10, 11, 16):  # FLOAT, FLOAT16, DOUBLE, BFLOAT16
        raise ValueError("activations must stay floating-point")
    return _same(node)


CONVERTERS: dict[str, Callable[[Node], Layer | list[Layer]]] = {
    "Conv": _conv,
    "ConvTranspose": _conv_transpose,
    "Gemm": _dense,
    "MatMul": _dense,
    "BatchNormalization": _batch_norm,
    **{name: _arithmetic(name.lower()) for name in ("Add", "Sub", "Mul", "Div", "PRelu")},
    "Sum": _arithmetic("add"),
    "Relu": lambda node: node.function("clip", low=0.0, high=math.inf),
    "Clip": _clip,
    "LeakyRelu": lambda node: node.function("prelu", right=node.attrs.get("alpha", 0.01)),
    "Elu": lambda node: node.function("elu", alpha=node.attrs.get("alpha", 1.0)),
    "Sigmoid": lambda node: node.function("sigmoid"),
    "HardSigmoid": lambda node: node.function(
        "hard_sigmoid", alpha=node.attrs.get("alpha", 0.2), beta=node.attrs.get("beta", 0.5)
    ),
    "HardSwish": lambda node: node.function("hard_swish"),
    "Tanh": lambda node: node.function("tanh"),
    "Erf": lambda node: node.function("erf"),
    "Gelu": lambda node: node.function("gelu", approximate=node.attrs.get("approximate", "none")),
    "MaxPool": _pool("max_pool"),
    "AveragePool": _pool("average_pool"),
    "GlobalMaxPool": _reduce("max", 2),
    "GlobalAveragePool": _reduce("mean", 2),
    "ReduceMax": _reduce("max", 0),
    "ReduceMean": _reduce("mean", 0),
    "Softmax": _softmax(log=False),
    "LogSoftmax": _softmax(log=True),
    "LRN": _lrn,
    "Pad": _pad,
    "Reshape": _reshape,
    "Flatten": _flatten,
    "Squeeze": _reshape_like(np.squeeze),
    "Unsqueeze": _reshape_like(np.expand_dims),
    "Transpose": lambda node: node.layer("transpose", order=node.attrs.get("perm")),
    "Concat": lambda node: node.layer("concat", node.inputs, axis=node.attrs.get("axis", 1)),
    "Slice": _slice,
    "Split": _split,
    "Identity": _same,
    "Dropout": _dropout,
    "Cast": _cast,
}

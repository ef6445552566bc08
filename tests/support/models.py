"""Small ONNX models with seeded weights, and what ONNX Runtime makes of them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper


class Model:
    """Methods add nodes and return their outputs' names. The input is "x"."""

    def __init__(self, shape, opset=17):
        self.shape, self.opset = shape, opset
        self.nodes, self.stored = [], {}
        self.random = np.random.default_rng(0)
        self.channels = {"x": shape[1]}

    def constant(self, value):
        array = np.asarray(value)
        name = f"c{len(self.stored)}"
        self.stored[name] = array.astype(np.float32) if array.dtype.kind == "f" else array
        return name

    def normal(self, *shape, scale=1.0):
        return self.random.normal(0, scale, shape)

    def op(self, op, *inputs, outputs=1, **attributes):
        """An input that is not a name becomes a constant."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        name = f"{op}_{len(self.nodes)}"
        made = [f"{name}:{n}" for n in range(outputs)]
        self.nodes.append(helper.make_node(op, names, made, name, **attributes))
        self.channels[made[0]] = self.channels.get(names[0]) if names else None
        return made[0] if outputs == 1 else made

    def conv(self, x, channels, kernel=3, stride=1, group=1, bias=True, **attributes):
        fan_in = self.channels[x] // group
        weight = self.normal(channels, fan_in, kernel, kernel, scale=(2 / fan_in) ** 0.5 / kernel)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [kernel // 2] * 4)
        stored = [weight, self.normal(channels, scale=0.1)][: 1 + bias]
        y = self.op("Conv", x, *stored, strides=[stride] * 2, group=group, **attributes)
        self.channels[y] = channels
        return y

    def norm(self, x):
        gain, variance = self.random.uniform(0.7, 1.3, (2, self.channels[x]))
        bias, mean = self.normal(2, self.channels[x], scale=0.1)
        return self.op("BatchNormalization", x, gain, bias, mean, variance)

    def relu(self, x):
        return self.op("Relu", x)

    def relu6(self, x):
        if self.opset < 11:
            return self.op("Clip", x, min=0.0, max=6.0)
        return self.op("Clip", x, 0.0, 6.0)

    def pool(self, x, kernel=2, stride=2, pad=0, op="MaxPool", **attributes):
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [pad] * 4}
        return self.op(op, x, **window, **attributes)

    def dense(self, x, features, outputs):
        weight = self.normal(outputs, features, scale=(2 / features) ** 0.5)
        y = self.op("Gemm", x, weight, self.normal(outputs, scale=0.1), transB=1)
        self.channels[y] = outputs
        return y

    def classify(self, x, classes=20):
        flat = self.op("Flatten", self.op("GlobalAveragePool", x))
        return self.dense(flat, self.channels[x], classes)

    def proto(self, *outputs):
        def value(name, shape):
            return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)

        inputs, old = [value("x", self.shape)], self.opset < 9
        if old:  # Before IR version 4, every initialiser is an input too.
            for name, array in self.stored.items():
                kind = helper.np_dtype_to_tensor_dtype(array.dtype)
                inputs.append(helper.make_tensor_value_info(name, kind, array.shape))
        stored = [numpy_helper.from_array(array, name) for name, array in self.stored.items()]
        graph = helper.make_graph(
            self.nodes, "g", inputs, [value(y, None) for y in outputs], stored
        )
        opsets = [helper.make_opsetid("", self.opset)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=3 if old else 10)

    def save(self, path, *outputs, **options):
        onnx.save(self.proto(*outputs), path, **options)
        return path


def resnet(path, shape=("N", 3, 32, 32), opset=17, **options):
    """A stem, two basic blocks, and a bottleneck block that halves the image."""
    m = Model(shape, opset)
    x = m.pool(m.relu(m.norm(m.conv("x", 32, 5, bias=False))), 3, 2, 1)
    for _ in range(2):
        y = m.norm(m.conv(m.relu(m.norm(m.conv(x, 32, bias=False))), 32, bias=False))
        x = m.relu(m.op("Add", y, x))
    y = m.conv(m.relu(m.conv(m.relu(m.conv(x, 16, 1)), 16, 3, 2)), 64, 1)
    x = m.relu(m.op("Add", y, m.norm(m.conv(x, 64, 1, 2))))
    return m.save(path, m.classify(x), **options)


def preactivated(path):
    """ResNet's second version, whose batch norms follow the adds."""
    m = Model(("N", 3, 16, 16), 7)
    x = m.conv("x", 24)
    x = m.conv(x, 24, 1)
    for _ in range(2):
        y = m.conv(m.relu(m.norm(m.conv(m.relu(m.norm(x)), 24))), 24)
        x = m.op("Sum", x, y)
    return m.save(path, m.classify(m.relu(m.norm(x))))


def vgg(path):
    m = Model((1, 3, 24, 24), 9)
    x = "x"
    for channels in (16, 40):
        x = m.pool(m.relu(m.conv(m.relu(m.conv(x, channels)), channels)))
    x = m.op("Flatten", m.pool(x, 1, 1, op="AveragePool"))
    x = m.op("Dropout", m.relu(m.dense(x, 40 * 6 * 6, 100)), outputs=2)[0]
    return m.save(path, m.dense(m.relu(m.dense(x, 100, 64)), 64, 20))


def mobilenet(path):
    """Inverted residuals, with channel counts that are not multiples of the block."""
    m = Model(("N", 3, 32, 32), 12)
    x = m.relu6(m.norm(m.conv("x", 12, 3, 2)))
    for channels, stride in [(24, 2), (24, 1), (24, 1)]:
        wide = 3 * m.channels[x]
        y = m.relu6(m.op("Mul", m.conv(x, wide, 1), 2.0))  # Large enough to meet the ceiling.
        y = m.norm(m.conv(m.relu6(m.norm(m.conv(y, wide, 3, stride, wide))), channels, 1))
        x = m.op("Add", x, y) if stride == 1 else y
    return m.save(path, m.classify(m.relu6(m.conv(x, 100, 1))))


def samples(count, shape, seed=0):
    """Noise with some of a photograph's structure: each sample has its own tint and contrast."""
    random = np.random.default_rng(seed)
    tint = random.normal(0, 0.7, (count, shape[0], *[1] * (len(shape) - 1)))
    contrast = random.uniform(0.5, 1, (count, *[1] * len(shape)))
    return (tint + contrast * random.normal(size=(count, *shape))).astype(np.float32)


def in_onnxruntime(path, data, batch=1):
    """Each output, for the samples in turn."""
    onnxruntime = pytest.importorskip("onnxruntime")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    name = session.get_inputs()[0].name
    runs = [session.run(None, {name: data[n : n + batch]}) for n in range(0, len(data), batch)]
    return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


def error(got, wanted):
    """The root mean square of the difference, as a fraction of that of `wanted`."""
    assert got.shape == wanted.shape
    return np.linalg.norm(got - wanted) / np.linalg.norm(wanted)

"""The importer and the CPU's layers against ONNX Runtime, and files that cannot be used."""

import numpy as np
import onnx
import pytest
from onnx import helper

from support import models as zoo
from support.models import Model
from tunefleet import UsageError, models
from tunefleet.models import cpu

SHAPE = (2, 6, 9, 8)


def in_numpy(graph, data):
    values = dict(cpu.tensors(graph, data))
    return [values[name] for name in graph.outputs]


def assert_same(path, input_shape=None):
    graph = models.read_onnx(path, input_shape)
    data = zoo.samples(graph.input_shape[0], graph.input_shape[1:])
    wanted = zoo.in_onnxruntime(path, data, len(data))
    for got, want in zip(in_numpy(graph, data), wanted, strict=True):
        assert (got.shape, got.dtype) == (want.shape, np.float32)
        np.testing.assert_allclose(got, want, rtol=1e-4, atol=1e-4)
    return graph


def view_as_pytorch_writes_it(m):
    size = m.op("Gather", m.op("Shape", "x"), m.op("Constant", value_int=0), axis=0)
    return m.op("Reshape", "x", m.op("Concat", m.op("Unsqueeze", size, [0]), [-1], axis=0))


def swapped_halves(m, *sizes, **attributes):
    return m.op(
        "Concat", *m.op("Split", "x", *sizes, outputs=2, axis=1, **attributes)[::-1], axis=1
    )


CASES = {
    "conv": (17, lambda m: m.conv("x", 4, 3, 2, pads=[0, 1, 2, 0], dilations=[2, 1])),
    "grouped": (17, lambda m: m.conv("x", 4, group=2)),
    "depthwise": (17, lambda m: m.conv("x", 12, group=6)),
    "same upper": (11, lambda m: m.conv("x", 4, 3, 2, auto_pad="SAME_UPPER")),
    "same lower": (11, lambda m: m.conv("x", 4, 4, 2, auto_pad="SAME_LOWER")),
    "valid": (11, lambda m: m.conv("x", 4, auto_pad="VALID")),
    "transposed": (
        17,
        lambda m: m.op(
            "ConvTranspose",
            *("x", m.normal(6, 5, 3, 2), m.normal(5)),
            strides=[2, 3],
            pads=[1, 0, 2, 1],
            output_padding=[1, 0],
        ),
    ),
    "pad into conv": (17, lambda m: m.conv(m.op("Pad", "x", [0, 0, 0, 1, 0, 0, 2, 3]), 4)),
    "pad of ones": (17, lambda m: m.conv(m.op("Pad", "x", [0, 0, 1, 1, 0, 0, 1, 1], 1.0), 4)),
    "old pad": (9, lambda m: m.op("Pad", "x", pads=[0, 0, 1, 2, 0, 0, 0, 1], mode="reflect")),
    "pad with axes": (18, lambda m: m.op("Pad", "x", [1, 2], "", [-1], mode="edge")),
    "affine chain": (
        17,
        lambda m: m.op("Sub", m.normal(4, 1, 1), m.op("Div", m.norm(m.conv("x", 4)), 3.0)),
    ),
    "not per channel": (17, lambda m: m.op("Mul", m.conv("x", 8), m.normal(8))),
    "norm after relu": (15, lambda m: m.norm(m.relu(m.conv("x", 4)))),
    "norm after add": (17, lambda m: m.norm(m.op("Add", m.conv("x", 6), "x"))),
    "add to itself": (17, lambda m: m.op("Add", y := m.conv("x", 6), y)),
    "broadcast add": (17, lambda m: m.op("Add", m.conv("x", 6), m.op("GlobalMaxPool", "x"))),
    "sum of three": (8, lambda m: m.op("Sum", m.conv("x", 6), "x", m.relu("x"))),
    "old clip": (7, lambda m: m.relu6(m.op("Mul", m.conv("x", 4), 9.0))),
    "clip above": (13, lambda m: m.op("Clip", m.conv("x", 4), "", 0.5)),
    "prelu": (16, lambda m: m.op("PRelu", "x", m.normal(6, 1, 1))),
    **{
        name: (20, lambda m, name=name: m.op(name, "x"))
        for name in "LeakyRelu Elu Sigmoid HardSigmoid HardSwish Tanh Erf Gelu LogSoftmax".split()  # noqa: SIM905
    },
    "tanh gelu": (20, lambda m: m.op("Gelu", "x", approximate="tanh")),
    "lrn": (9, lambda m: m.op("LRN", "x", size=3, alpha=0.5)),
    "max pool": (12, lambda m: m.pool("x", 3, 2, 1, dilations=[2, 1])),
    "ceil mode": (12, lambda m: m.pool("x", 3, 2, ceil_mode=1)),
    "ceil mode in the pad": (22, lambda m: m.pool("x", 2, 2, 1, ceil_mode=1)),
    "average": (7, lambda m: m.pool("x", 3, 2, 1, "AveragePool")),
    "average with pads": (
        19,
        lambda m: m.pool("x", 3, 2, 1, "AveragePool", count_include_pad=1, ceil_mode=1),
    ),
    "old mean": (13, lambda m: m.op("ReduceMean", "x", axes=[2, 3], keepdims=0)),
    "new mean": (18, lambda m: m.op("ReduceMean", "x", [-1, -2])),
    "max": (18, lambda m: m.op("Squeeze", m.op("ReduceMax", "x", [2, 3]))),
    "old softmax": (11, lambda m: m.op("Softmax", "x")),
    "new softmax": (13, lambda m: m.op("Softmax", "x", axis=1)),
    "view": (13, view_as_pytorch_writes_it),
    "reshape": (9, lambda m: m.op("Unsqueeze", m.op("Reshape", "x", [0, -1, 4]), axes=[1])),
    "gemm": (
        9,
        lambda m: m.op(
            "Gemm", m.op("Flatten", "x"), m.normal(432, 5), m.normal(1, 5), alpha=0.1, beta=2.0
        ),
    ),
    "matmul": (13, lambda m: m.op("Add", m.op("MatMul", "x", m.normal(8, 3)), m.normal(3))),
    "computed weights": (
        13,
        lambda m: m.op("MatMul", "x", m.op("Transpose", m.op("Identity", m.normal(3, 8)))),
    ),
    "transpose": (13, lambda m: m.op("Cast", m.op("Transpose", "x", perm=[0, 2, 3, 1]), to=1)),
    "old slice": (9, lambda m: m.op("Slice", "x", starts=[1], ends=[-1], axes=[2])),
    "new slice": (13, lambda m: m.op("Slice", "x", [-1, 1], [-99, 2**62], [3, 1], [-2, 2])),
    "split": (13, lambda m: swapped_halves(m, [2, 4])),
    "even split": (18, lambda m: swapped_halves(m, num_outputs=2)),
}


@pytest.mark.parametrize("case", CASES)
def test_an_operator_gives_what_onnxruntime_does(case, tmp_path):
    opset, make = CASES[case]
    m = Model(SHAPE, opset)
    assert_same(m.save(tmp_path / "m.onnx", make(m)))


def pooled(path, op, size, kernel, stride, **attributes):
    m = Model((1, 2, size, size), 22)
    return m.save(
        path, m.op(op, "x", kernel_shape=[kernel] * 2, strides=[stride] * 2, **attributes)
    )


@pytest.mark.parametrize(
    ("op", "mode"),
    [("MaxPool", "SAME_UPPER"), ("AveragePool", "SAME_UPPER"), ("AveragePool", "SAME_LOWER")],
)
def test_same_padding_counts_a_pools_dilation_as_the_specification_does(op, mode, tmp_path):
    """ONNX Runtime leaves the dilation out, and gives too few outputs."""
    path = pooled(tmp_path / "m.onnx", op, 9, 2, 2, dilations=[3, 3], auto_pad=mode)
    data = zoo.samples(1, (2, 9, 9))
    [got] = in_numpy(models.read_onnx(path), data)
    pads = (1, 2) if mode == "SAME_UPPER" else (2, 1)  # (5 - 1) * 2 + 4 - 9 in all.
    padded = np.pad(data, [(0, 0), (0, 0), pads, pads], constant_values=np.nan)
    taps = [padded[..., y : y + 9 : 2, x : x + 9 : 2] for y in (0, 3) for x in (0, 3)]
    wanted = (np.nanmax if op == "MaxPool" else np.nanmean)(taps, axis=0)
    assert got.shape == (1, 2, 5, 5)
    np.testing.assert_allclose(got, wanted, atol=1e-5)


@pytest.mark.parametrize(
    ("sizes", "attributes", "message"),
    [
        ((6, 1, 3), {"auto_pad": "SAME_UPPER"}, "negative pads"),
        ((6, 3, 4), {"auto_pad": "VALID", "ceil_mode": 1}, "ceil_mode with auto_pad VALID"),
        ((2, 2, 1), {"auto_pad": "SAME_UPPER", "dilations": [3, 3]}, "nothing but padding"),
    ],
)
def test_a_pool_with_no_one_meaning_is_refused(sizes, attributes, message, tmp_path):
    with pytest.raises(UsageError, match=f"MaxPool at node .*{message}"):
        models.read_onnx(pooled(tmp_path / "m.onnx", "MaxPool", *sizes, **attributes))


def test_broadcasting_before_opset_7_begins_at_the_axis(tmp_path):
    m, bias = Model(SHAPE, 6), np.arange(6.0)
    graph = models.read_onnx(
        m.save(tmp_path / "m.onnx", m.op("Add", "x", bias, broadcast=1, axis=1))
    )
    [got] = in_numpy(graph, np.zeros(SHAPE, np.float32))
    assert (got == bias[:, None, None]).all()


def test_an_old_broadcast_of_a_computed_operand_is_refused_unless_it_is_trailing(tmp_path):
    def read(axis):
        m = Model((4, 4), 6)
        means = m.op("ReduceMean", "x", axes=[1], keepdims=0)
        y = m.op("Sub", "x", means, broadcast=1, axis=axis)
        return models.read_onnx(m.save(tmp_path / "m.onnx", y))

    assert len(read(1).layers) == 2
    with pytest.raises(UsageError, match="broadcast from an axis"):
        read(0)


@pytest.mark.parametrize("opset", [7, 11, 21])
def test_batch_norm_add_and_relu_fold_into_the_convolutions(opset, tmp_path):
    graph = assert_same(zoo.resnet(tmp_path / "m.onnx", opset=opset))
    assert graph.input_shape == (1, 3, 32, 32)
    kinds = [layer.kind for layer in graph.layers]
    assert kinds[:4] == ["conv 5x5 + relu", "max_pool", "conv 3x3 + relu", "conv 3x3 + add + relu"]
    assert len(kinds) == 13


def test_a_tensor_that_is_also_an_output_is_not_folded_away(tmp_path):
    m = Model(SHAPE)
    y = m.conv("x", 4)
    m.op("Einsum", "x", equation="abcd->a")  # No output needs it.
    assert len(assert_same(m.save(tmp_path / "m.onnx", m.relu(y), y)).layers) == 2


def test_local_functions_are_inlined(tmp_path):
    m = Model(SHAPE)
    proto = m.proto(m.op("Block", "x", domain="local"))
    body = [helper.make_node("Relu", ["a"], ["b"])]
    proto.functions.append(
        helper.make_function("local", "Block", ["a"], ["b"], body, proto.opset_import)
    )
    proto.opset_import.append(helper.make_opsetid("local", 1))
    onnx.save(proto, tmp_path / "m.onnx")
    assert_same(tmp_path / "m.onnx")


def test_open_sizes_must_be_given_and_must_fit(tmp_path):
    path = zoo.resnet(tmp_path / "m.onnx", ("N", 3, "H", None))
    with pytest.raises(UsageError, match=r"open shape \(N, 3, H, \?\).*--input-shape"):
        models.read_onnx(path)
    for wrong in [(1, 4, 8, 8), (3, 8, 8), (0, 3, 8, 8)]:
        with pytest.raises(UsageError, match="does not fit"):
            models.read_onnx(path, wrong)
    assert assert_same(path, (2, 3, 20, 12)).input_shape == (2, 3, 20, 12)


def test_weight_files(tmp_path):
    path = zoo.resnet(tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
    graph, weights = assert_same(path), tmp_path / "m.data"
    weights.rename(tmp_path / "blob")
    with pytest.raises(UsageError, match=r"weight file .*m\.data is missing"):
        models.read_onnx(path)

    weights.symlink_to(tmp_path / "blob")  # As in a model hub's cache.
    linked = models.read_onnx(path)
    assert (linked.layers[-1].arrays["weight"] == graph.layers[-1].arrays["weight"]).all()

    weights.write_bytes(weights.read_bytes()[:-1])
    with pytest.raises(
        UsageError, match=r"weight file .*m\.data: it has .* bytes, and ends before"
    ):
        models.read_onnx(path)

    (tmp_path / "sub").mkdir()
    (tmp_path / "sub/m.onnx").write_bytes(path.read_bytes().replace(b"m.data", b"../m.d"))
    with pytest.raises(UsageError, match="outside its own folder"):
        models.read_onnx(tmp_path / "sub/m.onnx")


def test_unsupported_operators_are_named_with_their_nodes(tmp_path):
    m = Model(SHAPE)
    y = m.op("Relu", m.op("Sin", m.conv("x", 4)), domain="com.example")
    with pytest.raises(UsageError, match=r"Sin at node 'Sin_1', com.example.Relu at node 'Relu_2'"):
        models.read_onnx(m.save(tmp_path / "m.onnx", y))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda m: m.op("Conv", "x", m.normal(4, 5, 3, 3)), "takes 5 channels, and gets 6"),
        (lambda m: m.op("Conv", "x", m.normal(4, 6, 3)), "only 2-D"),
        (lambda m: m.conv("x", 4, 11, pads=[0] * 4), "does not fit"),
        (lambda m: m.op("Conv", "x", np.full((4, 6, 1, 1), np.nan)), "not all finite"),
        (lambda m: m.op("MatMul", "x", "x"), "must be a constant"),
        (lambda m: m.op("Reshape", "x", [7, -1]), "cannot reshape"),
        (lambda m: m.op("Dropout", "x", 0.5, True), "training mode"),
        (lambda m: m.pool("x", 1, 1, 1, "AveragePool"), "pads must be smaller"),
        (lambda m: m.op("MaxPool", "x"), "lacks 'kernel_shape'"),
        (lambda m: m.op("Add", "x", "nowhere"), "no earlier node gives its input 'nowhere'"),
    ],
)
def test_a_node_that_does_not_fit_is_named(make, message, tmp_path):
    m = Model(SHAPE)
    with pytest.raises(UsageError, match=f"at node '.*_0': .*{message}"):
        models.read_onnx(m.save(tmp_path / "m.onnx", make(m)))


def test_files_that_are_no_model(tmp_path):
    path, whole = tmp_path / "m.onnx", zoo.vgg(tmp_path / "whole.onnx").read_bytes()
    with pytest.raises(UsageError, match="no model file"):
        models.read_onnx(path)
    for data in (b"", b"<html>Not found</html>", whole[:1000], whole[:-3]):
        path.write_bytes(data)
        with pytest.raises(UsageError, match="corrupt or not an ONNX model"):
            models.read_onnx(path)
    path.write_text("version https://git-lfs.github.com/spec/v1\n")
    with pytest.raises(UsageError, match="git lfs pull"):
        models.read_onnx(path)


def test_a_file_larger_than_any_model_is_refused_unread(tmp_path):
    with (tmp_path / "m.onnx").open("wb") as file:
        file.truncate(1 << 36)
    with pytest.raises(UsageError, match="exceeds 2 GiB"):
        models.read_onnx(tmp_path / "m.onnx")


def test_damage_anywhere_is_read_or_refused_with_a_message(tmp_path):
    m = Model((1, 2, 6, 6))
    y = m.classify(m.pool(m.relu(m.op("Add", m.norm(m.conv("x", 2, 1)), "x"))), 2)
    whole, path = m.proto(y).SerializeToString(), tmp_path / "m.onnx"
    random, refused = np.random.default_rng(0), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + random.bytes(1) + whole[place + 1 :])
        try:
            models.read_onnx(path)
        except UsageError:
            refused += 1
    assert len(whole) / 2 < refused < len(whole)

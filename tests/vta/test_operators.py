from random import Random

import numpy as np
import pytest
from scipy.signal import correlate

import tunefleet
from support.vta import GEOMETRIES, random_operator, random_schedule
from tunefleet import vta
from tunefleet.errors import InvalidConfig


def addresses(op, base=0):
    return {name: base + buffer.address for name, buffer in op.buffers.items()}


@pytest.mark.parametrize("config", GEOMETRIES, ids=lambda config: config.bitstream)
def test_random_operators_match_numpy_and_satisfy_the_checker(config):
    random, simulator, ran = Random(config.bitstream), vta.Simulator(config), 0
    for seed in range(150):
        op = random_operator(random, config)
        inputs = op.sample_inputs(seed)
        expected = op.reference(**inputs)
        for _ in range(3):
            schedule = random_schedule(random, op)
            try:
                program = op.lower(schedule)
            except InvalidConfig as error:
                assert "SRAM" in str(error)
                continue
            assert program.check(op.buffers.values()) == [], (op, schedule)
            simulator.scramble(seed, [vta.Memory.UOP, vta.Memory.INP, vta.Memory.ACC])
            simulator.write(op.buffers["out"].address, ~expected)
            assert np.array_equal(op.simulate(schedule, simulator, **inputs), expected), (
                op,
                schedule,
            )
            ran += 1
    assert ran > 200


def test_the_reference_is_a_convolution_by_scipys_definition():
    random = np.random.default_rng(0)
    data = random.integers(-128, 128, (1, 16, 7, 9), np.int8)
    weight = random.integers(-128, 128, (32, 16, 3, 2), np.int8)
    packed = {"data": vta.pack(data), "weight": vta.pack_weight(weight)}
    epilogue = vta.Epilogue(shift=11)

    def by_scipy(image):
        sums = [correlate(image, taps.astype(int), "valid", "direct")[0] for taps in weight]
        return (np.array([sums]) >> 11).astype(np.int8)

    op = vta.Operator.conv2d(
        data.shape, 32, (3, 2), stride=2, padding=(0, 1, 2, 0), epilogue=epilogue
    )
    expected = by_scipy(np.pad(data[0].astype(int), [(0, 0), (0, 2), (1, 0)]))[:, :, ::2, ::2]
    assert np.array_equal(vta.unpack(op.reference(**packed)), expected)

    op = vta.Operator.conv2d_transpose(
        data.shape, 32, (3, 2), stride=2, padding=1, epilogue=epilogue
    )
    spread = np.zeros((16, 13, 17), int)
    spread[:, ::2, ::2] = data[0]
    expected = by_scipy(np.pad(spread, [(0, 0), (1, 1), (0, 0)]))
    assert np.array_equal(vta.unpack(op.reference(**packed)), expected)


def test_add_saturates():
    a, b = np.random.default_rng(0).integers(-128, 128, (2, 1, 48, 5, 6), np.int8)
    op = vta.Operator.add(a.shape)
    out = op.simulate(vta.Schedule(tile_h=5, tile_w=3), data=vta.pack(a), residual=vta.pack(b))
    assert np.array_equal(vta.unpack(out), np.clip(a.astype(int) + b, -128, 127))


def test_sample_inputs_leave_most_outputs_unsaturated():
    for channels, kernel in [(16, 1), (512, 3)]:
        op = vta.Operator.conv2d((1, channels, 7, 7), 32, kernel)
        out = op.reference(**op.sample_inputs())
        assert 0.35 < np.mean((out > 0) & (out < 127)) < 0.55


@pytest.mark.parametrize("run_bytes", [512, 1008, 1 << 20])
def test_layers_chain_in_one_stream_however_it_is_split(run_bytes):
    random = Random(run_bytes)
    epilogue = vta.Epilogue("before_shift", 6, residual=True, relu=True, clip=(-128, 127))
    op = vta.Operator.conv2d((1, 48, 6, 6), 48, 3, padding=1, epilogue=epilogue)
    inputs = op.sample_inputs()
    for _ in range(20):
        simulator, commands = vta.Simulator(), vta.CommandBuffer(run_bytes=run_bytes)
        at, expected = addresses(op), inputs["data"]
        simulator.allocate(0, op.nbytes)
        for name, array in inputs.items():
            simulator.write(at[name], array)
        for _ in range(3):
            commands.lower(op, random_schedule(random, op), {**at, "residual": at["data"]})
            expected = op.reference(**{**inputs, "data": expected, "residual": expected})
            at["data"], at["out"] = at["out"], at["data"]
        program = commands.finish()
        program.verify()
        simulator.execute(program)
        assert simulator.read(at["data"], expected.nbytes) == expected.tobytes()
        ends = np.flatnonzero(np.frombuffer(program.instructions, np.uint8)[::16] & 7 == 3)
        assert np.diff(ends, prepend=-1).max() * 16 <= run_bytes


@pytest.mark.parametrize(
    ("op", "schedule"),
    [
        (vta.Operator.conv2d((1, 16, 4, 4), 16, 3, padding=20), vta.Schedule(1, 7, 6)),
        (vta.Operator.conv2d((1, 32, 260, 260), 32, 1), vta.Schedule(1, 1, 260, 2, 2)),
        (
            vta.Operator.conv2d((1, 16, 3, 65536), 16, 3, stride=(1, 256), padding=1),
            vta.Schedule(1, 3, 2),
        ),
        (vta.Operator.dense(1, 4096, 16), vta.Schedule(tile_ci=256)),
    ],
)
def test_what_is_too_wide_for_one_instruction_is_split(op, schedule):
    inputs = op.sample_inputs()
    assert np.array_equal(op.simulate(schedule, **inputs), op.reference(**inputs))


def test_a_tile_that_does_not_fit_names_the_sram_and_the_knobs():
    op = vta.Operator.conv2d((1, 64, 56, 56), 64, 3, padding=1)
    with pytest.raises(InvalidConfig, match=r"3364 entries of the INP SRAM.*2048.*tile_h"):
        op.lower(vta.Schedule(tile_h=56, tile_w=56))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: vta.Operator.conv2d((1, 3, 8, 8), 16, 3), "3 is not a multiple of 16.*to 16"),
        (lambda: vta.Operator.conv2d((1, 32, 8, 8), 32, 3, groups=4), "times 4 groups"),
        (lambda: vta.Operator.conv2d((1, 16, 2, 2), 16, 3), "gives 0 outputs"),
        (lambda: vta.Operator.conv2d((1, 16, 8, 8), 16, 3, stride=0), "stride"),
        (lambda: vta.Operator.conv2d((1, 16, 8.5, 8), 16, 3), "whole number"),
        (lambda: vta.Operator.conv2d((64, 512, 999, 999), 16, 3), "4 GiB"),
        (lambda: vta.Operator.dense(1, 16, 16, config=GEOMETRIES[3]), "hardware's batch"),
        (lambda: vta.Epilogue(shift=40), "-31 to 31"),
        (lambda: vta.Epilogue(clip=(5, 1)), "low, high"),
        (lambda: vta.pack(np.zeros((1, 5))), "cannot pack"),
        (lambda: vta.Operator.dense(1, 16, 16).reference(data=np.zeros(3)), "data, weight"),
    ],
)
def test_a_shape_that_cannot_be_packed_is_explained(make, message):
    with pytest.raises(tunefleet.Error, match=message):
        make()


@pytest.mark.parametrize("features", [1024, 2048])
def test_the_reference_is_exact_for_the_largest_sums(features):
    op = vta.Operator.dense(1, features, 16, epilogue=vta.Epilogue())
    data, weight = np.full((1, features), -128, np.int8), np.full((16, features), -128, np.int8)
    data[0, 0] = weight[:, 0] = 1
    assert (op.reference(data=vta.pack(data), weight=vta.pack_weight(weight)) == 1).all()

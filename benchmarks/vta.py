"""VTA's simulator and operators against upstream's, on the ten layers of ResNet-18."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import Row, interleaved, seconds
from benchmarks.vta_data import Layer, layers, reference
from tunefleet import vta
from tunefleet.errors import InvalidConfig
from tunefleet.vta import resnet18

SPEEDUPS = {"avx512_vnni": "20x", "avx2": "7x"}
OTHER_GEOMETRIES = [
    vta.Config(0, 5),
    vta.Config(1, 4, 15, 16, 18, 18),
    vta.Config(2, 3, 15, 16, 16, 18),
]


def least_cpu_ms(action: Callable[[], object], rounds: int = 7) -> float:
    """The best of seven in CPU time, which is how the yardstick measures itself."""
    times = []
    for _ in range(rounds):
        start = time.thread_time()
        action()
        times.append(time.thread_time() - start)
    return min(times) * 1e3


def upstreams_stream(layer: Layer, backend: str) -> Callable[[], object]:
    simulator = vta.Simulator(backend=backend)
    random = np.random.default_rng(0)
    with np.load(reference(f"vta/resnet18/{layer.recorded['file']}")) as file:
        meta = json.loads(file["meta"].tobytes())
        simulator.write(meta["uop_addr"], file["uop_0"])
        simulator.write(meta["insn_addr"], file["insn_0"])
    for region in meta["regions"]:
        simulator.write(region["addr"], random.integers(-32, 32, region["nbytes"], np.int8))
    return partial(simulator.run, meta["insn_addr"], meta["runs"][0]["insn_count"])


def all_ms(runs: list[Callable[[], object]]) -> float:
    return least_cpu_ms(lambda: [run() for run in runs])


def yardstick_in(folder: Path) -> Callable[[], float]:
    """Builds the estimate of fsim's milliseconds for the ten layers."""
    subprocess.run(
        ["gcc", "-O2", "-o", folder / "yardstick", reference("vta/yardstick.c")], check=True
    )
    return lambda: float(subprocess.check_output([folder / "yardstick"]).split()[0])


def simulator_rows(folder: Path) -> Iterator[Row]:
    yardstick = yardstick_in(folder)
    for backend in vta.backends():
        runs = [upstreams_stream(layer, backend) for layer in layers()]
        ours, theirs = interleaved(partial(all_ms, runs), yardstick)
        measure = f"Simulate upstream's ten ResNet-18 streams, {backend}"
        yield Row(measure, ours, "ms", "fsim (yardstick)", theirs, SPEEDUPS.get(backend, ""))


def our_stream(op: vta.Operator, backend: str) -> Callable[[], object]:
    simulator = vta.Simulator(op.config, backend=backend)
    simulator.allocate(0, op.nbytes)
    return partial(simulator.execute, op.lower(vta.best_schedule(op, extended=False)))


def geometry_rows() -> Iterator[Row]:
    for config in OTHER_GEOMETRIES:
        ops = resnet18.operators(config).values()
        ours, portable = (
            all_ms([our_stream(op, backend) for op in ops])
            for backend in (vta.backends()[0], "portable")
        )
        measure = f"Simulate the ten layers on {config.batch}x{config.block}, {vta.backends()[0]}"
        yield Row(measure, ours, "ms", "our portable C", portable)


def lowering_row() -> Row:
    times = []
    for layer in layers():
        task = vta.VtaTask(layer.op)
        config = task.space.get(layer.recorded["tophub"]["index"])
        times.append(least_cpu_ms(partial(task.lower, config)))
    measure = "Configuration to checked stream, the slowest of TopHub's ten"
    return Row(measure, max(times), "ms", "TVM (recorded)", 150, "under 1 ms")


def search_of(batch: int) -> Callable[[], object]:
    ops = [replace(op, batch=batch) for op in resnet18.operators().values()]
    return lambda: [vta.best_schedule(op) for op in ops]


def stream_of(batch: int) -> Callable[[], object]:
    """Small tiles, which take 7,000 instructions for each image."""
    op = vta.Operator.conv2d((batch, 64, 56, 56), 64, 3, padding=1)
    simulator, timing = vta.Simulator(), vta.timing_of("pynq")
    simulator.allocate(0, op.nbytes)

    def action() -> object:
        program = op.lower(vta.Schedule(tile_h=2, tile_w=8, tile_co=2, oc_nthread=2))
        return timing.seconds(program), simulator.execute(program)

    return action


def scaling_rows() -> Iterator[Row]:
    for measure, job in [
        ("Lower, check, model and simulate a stream", stream_of),
        ("Find the ten layers' best schedules", search_of),
    ]:
        large, usual = interleaved(*(partial(least_cpu_ms, job(batch), 1) for batch in (10, 1)))
        yield Row(f"{measure}, for each image of 10", large / 10, "ms", "one image", usual, "0.8x")


def count_right(op: vta.Operator) -> int:
    inputs, simulator = op.sample_inputs(), vta.Simulator()
    expected, right = op.reference(**inputs), 0
    simulator.allocate(0, op.nbytes)
    for config in vta.space_of(op):
        simulator.write(op.buffers["out"].address, ~expected)
        try:
            out = op.simulate(vta.schedule_of(op, config), simulator, **inputs)
        except InvalidConfig:
            continue
        right += np.array_equal(out, expected)
    return right


def validity_row() -> Row:
    fitting = sum(layer.recorded["configs_fitting_sram"] for layer in layers())
    right = sum(count_right(layer.op) for layer in layers())
    measure = f"Of the {fitting:,} configurations that fit SRAM, those that run right"
    return Row(measure, 100 * right / fitting, "%", "TVM (recorded)", 12.5, "95%", True)


def command_row(folder: Path) -> Row:
    command = [sys.executable, "-m", "tunefleet", "tune", "resnet18", "--target", "vta"]
    command += ["--log", str(folder / "resnet18.log")]
    spent = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    return Row("tunefleet tune resnet18 --target vta", spent, "s", target="under 10 s")


def run() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield command_row(Path(folder))
        yield from simulator_rows(Path(folder))
    yield from geometry_rows()
    yield lowering_row()
    yield from scaling_rows()
    yield validity_row()

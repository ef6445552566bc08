"""A quantised network for VTA: building it, running it, checking it, saving it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property

import numpy as np

from tunefleet import vta
from tunefleet.errors import KernelError, UsageError
from tunefleet.measure.runners import Runner
from tunefleet.models import built as files
from tunefleet.models import schedules
from tunefleet.models.built import Built
from tunefleet.models.executable import Executable
from tunefleet.models.graph import Array, Graph, Shape
from tunefleet.models.images import Data, Preprocessing, Samples
from tunefleet.models.importer import read_onnx
from tunefleet.models.inference import Inference, LayerTime, Pass, RunTime
from tunefleet.models.machines import Lease, Machine, OnBoard, Reference, Simulated
from tunefleet.models.onnx_file import Source
from tunefleet.models.placement import operation_of, place
from tunefleet.models.quantise import quantise
from tunefleet.models.steps import Step


class Network:
    """Made by `build` or `load`. Its `data` is photographs, folders, .npy files or arrays."""

    def __init__(self, built: Built, lease: Lease | None = None) -> None:
        self.built, self._lease = built, lease
        graph = built.graph
        self._steps = {
            layer.output: Step(layer, operation_of(layer, graph, built.config), choice)
            for layer in graph.layers
            if (choice := built.choices.get(layer.output))
        }
        self.executable = Executable(graph, self._steps, built.config)
        self._machine = self._start(self.executable)

    @property
    def input_shape(self) -> Shape:
        return self.built.graph.input_shape

    def __call__(self, data: Data) -> Array:
        """The first output, in float32, with a row for each sample."""
        return self.run(data).output

    def run(self, data: Data) -> Inference:
        """Any number of samples; they go through in batches of the size that was built."""
        samples = self._samples(data)
        parts = []
        for batch in samples.batches(self.input_shape[0]):
            done = Pass(self.executable, self.built.scales, self._machine, batch)
            parts.append([done.floats(name) for name in self.built.graph.outputs])
        names = samples.names
        outputs = [_gathered(rows, len(batch), len(names)) for rows in zip(*parts, strict=True)]
        layers, runs = self._layer_times(done), self._run_times(done)
        return Inference(names, outputs, layers, runs, self._machine.name, self.built.labels)

    def trace(self, data: Data) -> dict[str, Array]:
        """Each int8 tensor that the accelerator read or wrote for the first batch, unpacked."""
        return self._trace(
            self._start(self._keeping_all), self._keeping_all, self._first_batch(data)
        )

    def verify(self, data: Data) -> int:
        """Compares each of VTA's layers with NumPy on the first batch, and returns their number.

        Raises KernelError at the first that differs in any bit.
        """
        batch = self._first_batch(data)
        wanted = self._trace(Reference(), self._keeping_all, batch)
        # The second is the stream that `run` uses, where layers take over each other's memory.
        for got in (self.trace(batch), self._trace(self._machine, self.executable, batch)):
            for name, step in self._steps.items():
                if name in got and (wrong := np.count_nonzero(got[name] != wanted[name])):
                    raise KernelError(
                        f"the layer {step.layer.name!r} on {self._machine.name} differs from "
                        f"NumPy's in {wrong:,} of {got[name].size:,} values"
                    )
        return len(self._steps)

    def save(self, path: Source) -> None:
        """One file, for `load`, which needs neither ONNX nor the calibration data."""
        files.write(self.built, path)

    def close(self) -> None:
        """Gives back the board, if it runs on one."""
        if self._lease:
            self._lease.close()

    def __enter__(self) -> "Network":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _start(self, executable: Executable) -> Machine:
        return OnBoard(executable, self._lease) if self._lease else Simulated(executable)

    def _samples(self, data: Data) -> Samples:
        return Samples(data, self.input_shape[1:], self.built.preprocessing)

    def _first_batch(self, data: Data) -> Array:
        return next(self._samples(data).batches(self.input_shape[0]))

    @cached_property
    def _keeping_all(self) -> Executable:
        return Executable(self.built.graph, self._steps, self.built.config, keep_all=True)

    def _trace(self, machine: Machine, executable: Executable, batch: Array) -> dict[str, Array]:
        done = Pass(executable, self.built.scales, machine, batch)
        return {name: done.integers(name) for name in done.packed}

    def _layer_times(self, done: Pass) -> list[LayerTime]:
        times = []
        for layer in self.built.graph.layers:
            name = layer.output
            if step := self._steps.get(name):
                where = ("vta", step.modelled_seconds, True, step.choice.source)
            else:
                where = ("cpu", done.cpu_seconds[name], False, self.built.reasons[name])
            times.append(LayerTime(layer.name, layer.kind, self.built.graph.shapes[name], *where))
        return times

    def _run_times(self, done: Pass) -> list[RunTime]:
        return [
            RunTime(len(run.steps), seconds or run.modelled_seconds, seconds is None, waited)
            for run, (seconds, waited) in zip(self.executable.runs, done.run_seconds, strict=True)
        ]


def build(
    model: Source | Graph,
    calibration: Data,
    *,
    log: Source | None = None,
    runner: Runner | None = None,
    input_shape: Sequence[int] | None = None,
    preprocessing: Preprocessing | None = None,
    labels: Sequence[str] | None = None,
    config: vta.Config | None = None,
) -> Network:
    """Quantises an ONNX file, or what `read_onnx` made of one, with the schedules in `log`.

    It runs on the simulator, or on a board of `runner`. `labels` name the classes; by default they
    are the lines of the model's metadata "labels".
    """
    config = config or vta.Config.from_environment()
    preprocessing = preprocessing or Preprocessing()
    graph = model if isinstance(model, Graph) else read_onnx(model, input_shape)
    samples = Samples(calibration, graph.input_shape[1:], preprocessing)
    scores = graph.shapes[graph.outputs[0]]
    if labels is not None and len(labels) not in scores[1:]:
        raise UsageError(f"there are {len(labels)} labels, and the output has the shape {scores}")
    labels = graph.metadata.get("labels", "").splitlines() if labels is None else list(labels)
    with _leased(runner) as lease:
        config = lease.retarget(config) if lease else config
        placement = place(graph, config)
        choices = schedules.choose(placement.operations, config, log)
        graph, scales = quantise(placement, samples.batches(graph.input_shape[0]))
        built = Built(graph, config, scales, choices, placement.reasons, preprocessing, labels)
        return Network(built, lease)


def load(path: Source, runner: Runner | None = None) -> Network:
    """A network that `Network.save` wrote. Its streams are made and checked anew."""
    built = files.read(path)
    with _leased(runner) as lease:
        built.config = lease.retarget(built.config) if lease else built.config
        return Network(built, lease)


@contextmanager
def _leased(runner: Runner | None) -> Iterator[Lease | None]:
    """Gives the board back only after a failure."""
    lease = Lease(runner) if runner else None
    try:
        yield lease
    except BaseException:
        if lease:
            lease.close()
        raise


def _gathered(parts: Sequence[Array], batch: int, samples: int) -> Array:
    """Drops the rows that filled up the last batch. An output with no batch axis gets one."""
    if parts[0].shape[:1] == (batch,):
        return np.concatenate(parts)[:samples]
    return np.stack(parts)

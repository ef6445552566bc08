"""Chains neighbouring layers on VTA into checked instruction streams over one memory plan.

The device's memory holds every constant from address 0, for as long as the network is in use. The
rest belongs to one run at a time: its inputs, its outputs, and the activations between its layers.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby

import numpy as np

from tunefleet import vta
from tunefleet.errors import UsageError
from tunefleet.models import layout, memory
from tunefleet.models.graph import Array, Graph, Layer, Shape
from tunefleet.models.steps import Step
from tunefleet.vta.program import ADDRESS_SPACE


@dataclass
class Block:
    """Packed int8 tensors that lie one after another, and travel as one array."""

    address: int
    shapes: dict[str, Shape]

    @property
    def nbytes(self) -> int:
        return sum(map(math.prod, self.shapes.values()))

    def addresses(self) -> dict[str, int]:
        starts = np.cumsum([self.address, *map(math.prod, self.shapes.values())]).tolist()
        return dict(zip(self.shapes, starts, strict=False))

    def join(self, tensors: Mapping[str, Array]) -> Array:
        return np.concatenate([tensors[name].reshape(-1) for name in self.shapes])

    def split(self, data: Array) -> dict[str, Array]:
        return {
            name: data[at - self.address :][: math.prod(shape)].reshape(shape)
            for (name, shape), at in zip(
                self.shapes.items(), self.addresses().values(), strict=True
            )
        }


@dataclass(eq=False)
class Run:
    """What the accelerator does between one hand-over and the next."""

    steps: list[Step]
    program: vta.Program
    inputs: Block
    outputs: Block
    end: int  # Of the memory that it uses.

    @cached_property
    def modelled_seconds(self) -> float:
        return vta.timing_of(self.program.config.target).seconds(self.program)


class Executable:
    """`stages` are in order. With `keep_all`, a run gives back the output of each of its layers."""

    def __init__(
        self, graph: Graph, steps: Mapping[str, Step], config: vta.Config, keep_all: bool = False
    ) -> None:
        self.graph, self.config, self.keep_all = graph, config, keep_all
        self._readers = graph.readers()
        self._alignment = max(map(config.entry_bytes, vta.Memory))
        self._places: dict[str, dict[str, int]] = {name: {} for name in steps}
        self.constants = self._place_constants(steps.values())
        self.stages: list[Layer | Run] = []
        for on_vta, layers in groupby(graph.layers, lambda layer: layer.output in steps):
            if on_vta:
                self.stages.append(self._chain([steps[layer.output] for layer in layers]))
            else:
                self.stages.extend(layers)
        self.runs = [stage for stage in self.stages if isinstance(stage, Run)]
        self.memory = max((run.end for run in self.runs), default=0)

    def _place_constants(self, steps: Iterable[Step]) -> Array:
        parts, end = [np.zeros(0, np.int8)], 0
        for step in steps:
            for name, array in step.constants().items():
                self._places[step.layer.output][name] = end
                gap = np.zeros(-array.nbytes % self._alignment, np.int8)
                parts += [array.reshape(-1).view(np.int8), gap]
                end += array.nbytes + gap.nbytes
        return np.concatenate(parts)

    def _chain(self, steps: list[Step]) -> Run:
        made = {step.layer.output: n for n, step in enumerate(steps)}
        last_read = {name: n for n, step in enumerate(steps) for name in step.layer.inputs}
        read_later = {n for n in made if any(by.output not in made for by in self._readers[n])}
        wanted = {*self.graph.outputs, *read_later}
        inputs = self._block(len(self.constants), (name for name in last_read if name not in made))
        leaving = (name for name in made if self.keep_all or name in wanted)
        outputs = self._block(inputs.address + inputs.nbytes, leaving)
        lives = {
            name: memory.Life(math.prod(self._packed(name)), first, last_read[name])
            for name, first in made.items()
            if name not in outputs.shapes
        }
        places, end = memory.plan(lives, outputs.address + outputs.nbytes, self._alignment)
        if end > ADDRESS_SPACE:
            raise UsageError(f"the network needs {end:,} bytes, and VTA addresses 4 GiB")
        places |= inputs.addresses() | outputs.addresses()

        commands = vta.CommandBuffer(self.config)
        for step in steps:
            addresses = {role: places[name] for role, name in step.activations.items()}
            step.lower(commands, addresses | self._places[step.layer.output])
        program = commands.finish()
        read_only = vta.Buffer(0, outputs.address, writable=False)
        program.verify([read_only, vta.Buffer(outputs.address, end - outputs.address)])
        return Run(steps, program, inputs, outputs, end)

    def _block(self, address: int, names: Iterable[str]) -> Block:
        shapes = {name: self._packed(name) for name in names}
        return Block(memory.aligned(address, self._alignment), shapes)

    def _packed(self, name: str) -> Shape:
        return layout.packed_shape(self.graph.shapes[name], self.config)

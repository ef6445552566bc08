"""Makes a task of an operator's shape and a target."""

from collections.abc import Iterable, Sequence
from dataclasses import astuple
from functools import partial
from typing import Any

from tunefleet import search
from tunefleet.board import Board, Device
from tunefleet.errors import UsageError
from tunefleet.ops import cpu, gpu, networks
from tunefleet.ops.shapes import Convolution, Dense
from tunefleet.task import Task

TARGETS = ("cpu", "opencl", "cuda")


class OperatorTask(Task):
    # Each has a value for each knob, which need not be one of the knob's own.
    guesses: Sequence[Sequence[int]] = ()

    def default_tuner(self, board: Board, device: Device, seed: int) -> search.Tuner:
        tuner = search.create("auto", self.space, seed)
        tuner.try_first(map(self._nearest, self.guesses))
        return tuner

    def _nearest(self, guess: Sequence[int]) -> int:
        choices: Iterable[Any] = (knob.choices for knob in self.space.knobs.values())
        gaps = (
            [abs(entity.val - wanted) for entity in entities]
            for entities, wanted in zip(choices, guess, strict=True)
        )
        return self.space.knob2point([each.index(min(each)) for each in gaps])


def task_for(shape: Convolution | Dense, target: str = "cpu", weight: float = 1) -> Task:
    """A log knows the task as `OPERATOR.TARGET`, with the shape's fields as its arguments."""
    if target not in TARGETS:
        raise UsageError(f"the operators' targets are {', '.join(TARGETS)}, not {target!r}")
    if isinstance(shape, Dense):
        operator = "dense"
    elif isinstance(shape, Convolution):
        operator = "depthwise" if shape.group_in == 1 and shape.groups > 1 else "conv2d"
    else:
        raise UsageError(f"a shape is a Convolution or a Dense, not {shape!r}")
    if target == "cpu":
        form = "conv2d_as_dense" if isinstance(shape, Convolution) and shape.as_dense else operator
        template, guesses = partial(getattr(cpu, form), shape=shape), cpu.GUESSES[form]
    else:
        template = partial(getattr(gpu, operator), shape=shape, target=target)
        guesses = gpu.GUESSES[operator]
    task = OperatorTask(f"{operator}.{target}", astuple(shape), template, weight=weight)
    task.guesses = guesses
    return task


def dense(batch: int, in_features: int, out_features: int, *, target: str = "cpu") -> Task:
    """data[batch, in_features] times the transpose of weights[out_features, in_features]."""
    return task_for(Dense(batch, in_features, out_features), target)


def conv2d(
    batch: int,
    h: int,
    w: int,
    in_c: int,
    out_c: int,
    kh: int,
    kw: int,
    pad_h: int = 0,
    pad_w: int = 0,
    stride_h: int = 1,
    stride_w: int = 1,
    *,
    dilation_h: int = 1,
    dilation_w: int = 1,
    groups: int = 1,
    target: str = "cpu",
) -> Task:
    """data[batch, in_c, h, w] convolved with weights[out_c, in_c / groups, kh, kw]."""
    window = kh, kw, pad_h, pad_w, pad_h, pad_w, stride_h, stride_w, dilation_h, dilation_w
    return task_for(Convolution(batch, h, w, in_c, out_c, *window, groups), target)


def depthwise(
    batch: int, h: int, w: int, channels: int, *window: int, multiplier: int = 1, **keywords: Any
) -> Task:
    """Each channel has `multiplier` filters of its own. From `kh` on, it is as `conv2d`."""
    out_c = channels * multiplier
    return conv2d(batch, h, w, channels, out_c, *window, groups=channels, **keywords)


def resnet18(target: str = "cpu") -> list[Task]:
    """Each distinct layer, weighted by how often it occurs."""
    return [task_for(shape, target, count) for shape, count in networks.resnet18().items()]

"""`cfg[...].apply`: carries a knob's choice into a TE or TIR schedule."""

import math
from collections.abc import Sequence
from typing import Any

from tunefleet.errors import UsageError
from tunefleet.extras import require


def _is_tir(schedule: Any) -> bool:
    return hasattr(schedule, "get_loops")


def split(sizes: list[int], schedule: Any, op: Any, axis: Any = None) -> list[Any]:
    if _is_tir(schedule):
        loop = op if axis is None else axis
        return list(schedule.split(loop, [None, *sizes[1:]])) if sizes[1:] else [loop]
    outer = []
    for at in range(1, len(sizes)):
        part, axis = schedule[op].split(axis, math.prod(sizes[at:]))
        outer.append(part)
    return [*outer, axis]


def reorder(order: list[int], schedule: Any, op: Any, axes: Any = None) -> list[Any]:
    axes = op if axes is None else axes
    ordered = [axes[at] for at in order if at < len(axes)]
    (schedule if _is_tir(schedule) else schedule[op]).reorder(*ordered)
    return ordered


def annotate(
    marks: list[Any],
    schedule: Any,
    op: Any,
    axes: Any = None,
    axis_lens: Sequence[int] | None = None,
    max_unroll: int | None = None,
    vec_size: Sequence[int] | None = None,
    cfg: Any = None,
    source: Sequence[Sequence[Any]] | None = None,
) -> list[Any]:
    axes = list(op if axes is None else axes)
    if source is not None:
        _locate(marks, schedule, op, axes, source)
        return list(axes)
    if max_unroll or vec_size:
        if axis_lens is None or cfg is None:
            raise UsageError("max_unroll= and vec_size= need axis_lens= and cfg= as well")
        _check_lengths(marks, axis_lens, max_unroll, vec_size, cfg)
    stage = schedule if _is_tir(schedule) else schedule[op]
    for at, mark in enumerate(marks):
        if mark == "unroll":
            stage.unroll(axes[at])
        elif mark == "vec":
            stage.vectorize(axes[at])
        elif mark == "fuse":
            axes[at + 1] = stage.fuse(axes[at], axes[at + 1])
        elif mark != "none" and _is_tir(schedule):
            stage.bind(axes[at], _virtual_thread(marks, at) if mark == "vthread" else mark)
        elif mark != "none":
            stage.bind(axes[at], require("tvm.te", "tvm").thread_axis(mark))
    return list(axes)


def _virtual_thread(marks: list[Any], at: int) -> str:
    return "vthread." + "xyz"[marks[at + 1 :].count("vthread")]


def _locate(marks: list[Any], schedule: Any, op: Any, axes: list[Any], source: Any) -> None:
    for producers, at in zip(source, marks, strict=False):
        for producer in producers:
            if _is_tir(schedule):
                schedule.compute_at(producer, axes[at])
            else:
                schedule[producer].compute_at(schedule[op], axes[at])


def _check_lengths(marks: list[Any], lengths: Any, max_unroll: Any, lanes: Any, cfg: Any) -> None:
    for mark, length in zip(marks, lengths, strict=False):
        if mark == "unroll" and max_unroll and length > max_unroll:
            cfg.raise_error(f"a loop of {length} is too long to unroll; the limit is {max_unroll}")
        if mark == "vec" and lanes and length not in lanes:
            cfg.raise_error(f"a loop of {length} does not fit a vector of {list(lanes)} lanes")

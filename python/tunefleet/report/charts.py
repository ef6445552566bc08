"""The report's charts, as inline SVG and styled elements."""

import math
from collections.abc import Iterator, Sequence

from tunefleet.records.trials import Trial
from tunefleet.report.markup import Markup, join, tag
from tunefleet.units import duration

WIDTH, HEIGHT = 900, 300
LEFT, RIGHT, TOP, BOTTOM = 72, 888, 34, 262
FAILED_Y = 12
MAX_RANGE = 1000  # Times slower than the best by more than this are drawn at the top.
SHORTEST = 1e-12


def bar(share: float) -> Markup:
    filled = tag("span", css="fill", style=f"width:{share:.1%}")
    return tag("span", tag("span", filled, css="track"), tag("span", f"{share:.0%}"), css="bar")


def convergence(trials: Sequence[Trial], marks: int) -> Markup:
    """The times of about `marks` trials, and the best so far. One trial must have a time."""
    times = [time for trial in trials if (time := trial.time) is not None]
    low = max(min(times), SHORTEST)
    high = min(max(*times, SHORTEST), low * MAX_RANGE)
    margin = max((high / low) ** 0.06, 1.01)
    low, high = low / margin, high * margin
    kinds = {"best", *map(_kind, trials)}

    def x(number: int) -> float:
        return round(LEFT + (RIGHT - LEFT) * (number - 0.5) / len(trials), 1)

    def y(seconds: float) -> float:
        height = math.log(min(max(seconds, low), high) / low) / math.log(high / low)
        return round(BOTTOM - (BOTTOM - TOP) * height, 1)

    shapes = [_label("failed", LEFT - 8, FAILED_Y + 4, "end")] if "failed" in kinds else []
    for tick in _time_ticks(low, high):
        shapes.append(tag("path", d=f"M{LEFT} {y(tick)}H{RIGHT}", css="grid"))
        shapes.append(_label(duration(tick), LEFT - 8, y(tick) + 4, "end"))
    step = next(size for size in _round_numbers(1) if size * 10 >= len(trials))
    for number in range(round(step), len(trials) + 1, round(step)):
        shapes.append(_label(f"{number:,}", x(number), BOTTOM + 16, "middle"))
    shapes.append(_label("trial", (LEFT + RIGHT) / 2, HEIGHT - 4, "middle"))

    best, line = math.inf, ""
    stride = math.ceil(len(trials) / marks)
    for number, trial in enumerate(trials, 1):
        time = trial.time
        if trial.cost is not None and trial.cost < best:
            best = trial.cost
            line += f"H{x(number)}V{y(best)}" if line else f"M{x(number)} {y(best)}"
        elif number % stride:
            continue
        shapes.append(_mark(trial, number, x(number), FAILED_Y if time is None else y(time)))
    shapes.append(tag("path", d=f"{line}H{RIGHT}", css="best"))
    label = f"The best time falls to {duration(best)} over {len(trials):,} trials"
    chart = tag("svg", *shapes, viewBox=f"0 0 {WIDTH} {HEIGHT}", role="img", aria_label=label)
    return join([tag("div", chart, css="scroll"), _legend(kinds, stride)])


def _kind(trial: Trial) -> str:
    if trial.time is None:
        return "failed"
    return "pruned" if trial.cost is None else "ok"


def _mark(trial: Trial, number: int, x: float, y: float) -> Markup:
    time, kind = trial.time, _kind(trial)
    result = trial.status if time is None else duration(time)
    bound = "at least " if kind == "pruned" else ""
    tip = tag("title", f"Trial {number}: {bound}{result}\n{trial.config}")
    return tag("circle", tip, cx=x, cy=y, r=3, css=kind)


def _legend(kinds: set[str], stride: int) -> Markup:
    names = {"best": "best so far", "ok": "timed", "pruned": "cut short", "failed": "failed"}
    keys = [tag("span", tag("i", css=css), name) for css, name in names.items() if css in kinds]
    note = f"One trial in {stride} is drawn, and every new best." if stride > 1 else ""
    return tag("p", *keys, note, css="legend")


def _label(text: str, x: float, y: float, anchor: str) -> Markup:
    return tag("text", text, x=round(x, 1), y=round(y, 1), text_anchor=anchor)


def _round_numbers(start: float) -> Iterator[float]:
    """1, 2 and 5 times each power of ten, from the power at or below `start`."""
    for power in range(math.floor(math.log10(start)), 308):
        yield from (digit * 10.0**power for digit in (1, 2, 5))


def _time_ticks(low: float, high: float) -> list[float]:
    if high / low > 8:
        return [tick for tick in _round_numbers(low) if low <= tick <= high]
    step = next(size for size in _round_numbers(low / 100) if size * 7 >= high - low)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]

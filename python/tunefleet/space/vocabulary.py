"""The calls that a template makes on its `cfg`, whether that is the space or one of its points."""

import json
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from tunefleet.errors import UsageError
from tunefleet.space import policies
from tunefleet.space.entities import Annotate, Axis, Option, Reorder, Split
from tunefleet.space.knob import Knob

MAX_SPLIT_PARTS = 32
MAX_FILTERED_SPLITS = 1 << 21


class Vocabulary(ABC):
    """A template runs once on a `Space`, which collects its knobs, then on each `Config`."""

    is_fallback = False
    flop = 0.0

    @cached_property
    def errors(self) -> list[str]:
        return []

    @abstractmethod
    def _define(self, name: str, make: Callable[[], Knob]) -> None: ...

    @abstractmethod
    def __getitem__(self, name: str) -> Any:
        """The knob's entity: it has `.val`, `.size`, `.perm` or `.anns`."""

    @abstractmethod
    def multi_filter(self, filter: Callable[[Any], object]) -> None:
        """Keeps the configurations that `filter` accepts. Indices do not change."""

    def define_knob(self, name: str, candidate: Iterable[Any]) -> None:
        """A knob that takes each of the given JSON values."""
        if isinstance(candidate, str) or not isinstance(candidate, Iterable):
            raise UsageError(f"knob {name!r} needs a list of values, such as [{candidate!r}]")
        self._define(name, lambda: Knob(name, (Option(_loggable(name, c)) for c in candidate)))

    def define_split(
        self,
        name: str,
        axis: int | Axis,
        policy: str = "factors",
        *,
        num_outputs: int = 2,
        max_factor: int = 1 << 31,
        no_tail: bool | None = None,
        filter: Callable[[Split], object] | None = None,
        candidate: Iterable[Sequence[int]] | None = None,
    ) -> list[Axis]:
        """A knob that cuts an axis into `num_outputs` nested loops, which are returned."""
        if not 1 <= num_outputs <= MAX_SPLIT_PARTS:
            raise UsageError(f"split {name!r}: num_outputs must be from 1 to {MAX_SPLIT_PARTS}")

        def make() -> Knob:
            length = _length(name, axis)
            sizes: Iterable[list[int]]
            if policy == "candidate" or candidate is not None:
                sizes = _listed_splits(name, () if candidate is None else candidate, num_outputs)
            else:
                sizes = policies.split_sizes(length, num_outputs, policy, max_factor, no_tail)
            splits = map(Split, sizes)
            return Knob(name, splits if filter is None else _kept(name, splits, filter), length)

        self._define(name, make)
        return [Axis() for _ in range(num_outputs)]

    def define_reorder(self, name: str, axes: Sequence[Any], policy: str, **options: Any) -> None:
        """A knob that orders `axes`."""

        def make() -> Knob:
            orders = policies.reorderings(list(axes), policy, options)
            return Knob(name, (Reorder(list(order)) for order in orders))

        self._define(name, make)

    def define_annotate(
        self, name: str, axes: Sequence[Any], policy: str, *, num_anchor: int | None = None
    ) -> None:
        """A knob that marks each of `axes` as unrolled, vectorised or bound to GPU threads."""

        def make() -> Knob:
            choices = policies.annotations(len(axes), policy, num_anchor)
            return Knob(name, (Annotate(list(choice)) for choice in choices))

        self._define(name, make)

    @staticmethod
    def axis(length: Any) -> Axis:
        return Axis(operator.index(_extent(length)))

    reduce_axis = axis

    def add_flop(self, flop: float) -> None:
        self.flop += flop

    def raise_error(self, message: str) -> None:
        """Marks this configuration as invalid; the template carries on."""
        self.errors.append(message)

    def valid(self) -> bool:
        return not self.errors


def _kept(name: str, splits: Iterable[Split], filter: Callable[[Split], object]) -> Iterator[Split]:
    for count, split in enumerate(splits):
        if count == MAX_FILTERED_SPLITS:
            raise UsageError(
                f"split {name!r} has more than {count:,} choices before its filter; "
                "lower num_outputs or max_factor"
            )
        if filter(split):
            yield split


def _length(name: str, axis: Any) -> int:
    try:
        return operator.index(_extent(axis))
    except TypeError:
        hint = "; pass schedule.get(loop)" if type(axis).__name__ == "LoopRV" else ""
        raise UsageError(
            f"split {name!r} needs an axis of known length, not {axis!r}{hint}"
        ) from None


def _extent(axis: Any) -> Any:
    """The length of our axis, of TVM's axis or loop, or of a plain number."""
    if isinstance(axis, Axis):
        return axis.length
    extent = getattr(getattr(axis, "dom", axis), "extent", axis)
    return getattr(extent, "value", extent)


def _listed_splits(name: str, candidates: Iterable[Sequence[int]], parts: int) -> list[list[int]]:
    try:
        splits = [[operator.index(size) for size in sizes] for sizes in candidates]
    except TypeError:
        raise UsageError(f"split {name!r}: each candidate must be a list of integers") from None
    first: dict[Split, list[int]] = {}
    for sizes in splits:
        if len(sizes) != parts:
            raise UsageError(f"split {name!r}: {sizes} must have num_outputs={parts} sizes")
        twin = first.setdefault(Split(sizes), sizes)
        if twin != sizes:
            raise UsageError(
                f"split {name!r}: {twin} and {sizes} differ only in the outermost size, which is "
                "whatever remains of the axis; to choose it freely, use define_knob"
            )
    return splits


def _loggable(name: str, value: Any) -> Any:
    if type(value) is int:
        return value
    if hasattr(value, "tolist"):  # NumPy's scalars and arrays
        value = value.tolist()
    try:
        json.dumps(value, allow_nan=False)
    except (TypeError, ValueError):
        raise UsageError(
            f"knob {name!r}: {value!r} cannot be written to a log; "
            "use finite numbers, strings, booleans, None, or lists of those"
        ) from None
    return value

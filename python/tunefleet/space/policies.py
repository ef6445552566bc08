"""Lists each knob's choices. The order fixes every index, so it must stay AutoTVM's."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, permutations, product
from typing import Any

from tunefleet.errors import UsageError

MAX_AXIS_LENGTH = 1 << 40
MAX_MARKINGS = 1 << 24  # Of one knob's axes, those that vectorise two of them included.


def split_sizes(
    length: int, parts: int, policy: str, max_factor: int, no_tail: bool | None
) -> Iterator[list[int]]:
    """Ways to cut an axis in `parts`, each outermost first and starting with -1."""
    if not 1 <= length <= MAX_AXIS_LENGTH:
        raise UsageError(f"an axis length must be from 1 to 2^40, not {length}")
    factors = [factor for factor in _factors(length, policy) if factor <= max_factor]
    exact = policy == "factors" if no_tail is None else no_tail

    def extend(inner: list[int], covered: int) -> Iterator[list[int]]:
        if len(inner) == parts - 1:
            yield [-1, *inner]
            return
        for factor in factors:
            size = covered * factor
            if size <= length and not (exact and length % size):
                yield from extend([factor, *inner], size)

    return extend([], 1)


def _factors(length: int, policy: str) -> list[int]:
    small = [n for n in range(1, math.isqrt(length) + 1) if length % n == 0]
    divisors = sorted({*small, *(length // n for n in small)})
    powers = [1 << n for n in range(length.bit_length())]
    if policy == "factors":
        return divisors
    if policy == "power2":
        return powers
    if policy == "verbose":
        return list(set(divisors) | set(powers))  # Logged indices depend on this set's order.
    raise _unknown("split", policy, "factors, power2, verbose, candidate")


def reorderings(
    axes: Sequence[Any], policy: str, options: dict[str, Any]
) -> Iterable[Sequence[int]]:
    """Orders of `axes`, as positions."""

    def option(name: str) -> Any:
        if options.get(name) is None:
            raise UsageError(f"the reorder policy {policy!r} needs {name}=")
        return options[name]

    def positions(name: str) -> list[list[int]]:
        try:
            return [[axes.index(axis) for axis in chain] for chain in option(name)]
        except UsageError:
            raise
        except ValueError:
            raise UsageError(f"{name}= names an axis that is not among the axes") from None

    order = list(range(len(axes)))
    if policy == "identity":
        return [order]
    if policy == "all":
        return permutations(order)
    if policy == "interval_all":
        begin, end = option("interval")
        if not 0 <= begin <= end <= len(axes):
            raise UsageError(f"interval=({begin}, {end}) must lie within the {len(axes)} axes")
        return ([*order[:begin], *mid, *order[end:]] for mid in permutations(order[begin:end]))
    if policy == "candidate":
        orders = positions("candidate")
        if any(len(set(listed)) != len(listed) for listed in orders):
            raise UsageError("a candidate order names one axis twice; make each with cfg.axis()")
        return orders
    if policy in ("interleave", "interleave_cuda"):
        spatial, reduce = positions("spatial"), positions("reduce")
        outer = _merge([chain[:-1] for chain in spatial])
        if policy == "interleave":
            return [outer + _merge([chain[-1:] for chain in spatial] + reduce)]
        return [outer + _merge(reduce) + [chain[-1] for chain in spatial]]
    known = "identity, all, interval_all, candidate, interleave, interleave_cuda"
    raise _unknown("reorder", policy, known)


def _merge(chains: list[list[int]]) -> list[int]:
    """Takes the head of the longest remaining chain, the earliest on a tie, until none is left."""
    ranked = [
        (at - len(chain), which, axis)
        for which, chain in enumerate(chains)
        for at, axis in enumerate(chain)
    ]
    return [axis for _, _, axis in sorted(ranked)]


def annotations(count: int, policy: str, num_anchor: int | None) -> Iterable[Sequence[Any]]:
    """Ways to annotate `count` axes."""
    if policy in ("bind_gpu", "bind_gpu_virtual"):
        return [_gpu_binding(count, virtual=policy == "bind_gpu_virtual")]
    if policy == "locate_cache":
        if num_anchor is None:
            raise UsageError("the annotate policy 'locate_cache' needs num_anchor=")
        return combinations(range(count), num_anchor)
    words = ["none" if word == "try" else word for word in policy.split("_")]
    if not set(words) <= {"none", "unroll", "vec"}:
        known = "bind_gpu, bind_gpu_virtual, locate_cache, or try, unroll and vec joined by _"
        raise _unknown("annotate", policy, known)
    if len(words) ** count > MAX_MARKINGS:
        raise UsageError(f"{count} axes are too many for {policy!r}; make it several knobs")
    return (choice for choice in product(words, repeat=count) if choice.count("vec") <= 1)


def _gpu_binding(count: int, virtual: bool) -> list[str]:
    levels = (
        ["blockIdx.{}", "vthread", "threadIdx.{}"] if virtual else ["blockIdx.{}", "threadIdx.{}"]
    )
    depth = min(3, count // len(levels))
    if depth == 0:
        raise UsageError(f"binding to a GPU needs at least {len(levels)} axes, not {count}")
    bound = [level.format(letter) for level in levels for letter in "zyx"[-depth:]]
    return ["fuse"] * (count - len(bound)) + bound


def _unknown(what: str, policy: str, known: str) -> UsageError:
    return UsageError(f"unknown {what} policy {policy!r}; the policies are {known}")

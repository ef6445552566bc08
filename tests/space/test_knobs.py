"""The choices of each kind of knob, and their order, which fixes every logged index."""

import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tunefleet import Error, Space


def choices(kind, *args, **options):
    space = Space()
    getattr(space, f"define_{kind}")("k", *args, **options)
    return [config["k"].value for config in space]


def axes(count):
    return [Space.axis(4) for _ in range(count)]


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    length=st.integers(1, 200),
    parts=st.integers(1, 4),
    policy=st.sampled_from(["factors", "power2"]),
    max_factor=st.integers(1, 256),
    no_tail=st.sampled_from([None, True, False]),
)
def test_splits_match_brute_force(length, parts, policy, max_factor, no_tail):
    sizes = range(1, min(length, max_factor) + 1)
    factors = [n for n in sizes if (length % n if policy == "factors" else n & (n - 1)) == 0]
    exact = no_tail or (no_tail is None and policy == "factors")
    expected = [
        [-1, *reversed(inner)]
        for inner in product(factors, repeat=parts - 1)
        if math.prod(inner) <= length and not (exact and length % math.prod(inner))
    ]
    options = {"num_outputs": parts, "max_factor": max_factor, "no_tail": no_tail}
    assert choices("split", length, policy, **options) == expected


def test_verbose_splits_keep_autotvm_s_unsorted_order():
    inner = [size[1] for size in choices("split", 56, "verbose")]
    assert inner == [32, 1, 2, 4, 7, 8, 14, 16, 56, 28]


def test_a_split_filter_renumbers_and_sees_minus_one():
    kept = choices("split", 16, filter=lambda split: split.size[0] > 1 or split.size[1] >= 8)
    assert kept == [[-1, 8], [-1, 16]]


@pytest.mark.parametrize("listed", [[[-1, 4], [2, 16], [-1, 5]], [[2, -1], [4, -1]]])
def test_listed_splits_are_kept_verbatim_and_told_apart(listed):
    space = Space()
    space.define_split("k", 32, "candidate", candidate=np.array(listed))
    assert [config["k"].size for config in space] == listed
    assert [space.index_of(config) for config in space] == list(range(len(listed)))


def test_reorders():
    a, b, c, d = four = axes(4)
    assert choices("reorder", four, "identity") == [[0, 1, 2, 3]]
    assert choices("reorder", four[:3], "all")[:3] == [[0, 1, 2], [0, 2, 1], [1, 0, 2]]
    assert choices("reorder", four, "interval_all", interval=(1, 3)) == [[0, 1, 2, 3], [0, 2, 1, 3]]
    assert choices("reorder", four, "candidate", candidate=[[d, a, c, b]]) == [[3, 0, 2, 1]]


def test_interleaving_takes_the_longest_chain_first():
    a, b, c, d, e, f, g = seven = axes(7)
    chains = {"spatial": [[a, b], [c, d, e]], "reduce": [[f, g]]}
    assert choices("reorder", seven, "interleave", **chains) == [[2, 0, 3, 5, 1, 4, 6]]
    assert choices("reorder", seven, "interleave_cuda", **chains) == [[2, 0, 3, 5, 6, 1, 4]]


def test_annotations():
    assert choices("annotate", axes(2), "try_vec") == [
        ["none", "none"],
        ["none", "vec"],
        ["vec", "none"],
    ]
    assert len(choices("annotate", axes(3), "try_unroll_vec")) == 20
    assert choices("annotate", axes(3), "locate_cache", num_anchor=2) == [[0, 1], [0, 2], [1, 2]]
    assert choices("annotate", axes(5), "bind_gpu") == [
        ["fuse", "blockIdx.y", "blockIdx.x", "threadIdx.y", "threadIdx.x"]
    ]
    assert choices("annotate", axes(4), "bind_gpu_virtual") == [
        ["fuse", "blockIdx.x", "vthread", "threadIdx.x"]
    ]


def test_numpy_values_become_plain_ones():
    assert [type(value) for value in choices("knob", np.arange(2))] == [int, int]
    assert choices("split", np.int64(2)) == [[-1, 1], [-1, 2]]


@pytest.mark.parametrize(
    ("kind", "args", "options", "message"),
    [
        ("knob", [[]], {}, "no choices"),
        ("knob", [4], {}, "list of values"),
        ("knob", ["abc"], {}, "list of values"),
        ("knob", [[math.nan]], {}, "cannot be written"),
        ("knob", [[object()]], {}, "cannot be written"),
        ("split", [0], {}, "axis length"),
        ("split", [2.5], {}, "known length"),
        ("split", [8, "all"], {}, "factors, power2"),
        ("split", [8], {"num_outputs": 0}, "num_outputs"),
        ("split", [8], {"filter": lambda split: False}, "no choices"),
        ("split", [8], {"candidate": [[1, 2, 4]]}, "num_outputs=2"),
        ("split", [8], {"candidate": [2, 4]}, "list of integers"),
        ("split", [8], {"candidate": [[2, 4], [1, 4]]}, "only in the outermost"),
        ("reorder", [axes(2), "some"], {}, "unknown reorder policy"),
        ("reorder", [axes(2), "interval_all"], {}, "interval="),
        ("reorder", [axes(2), "interval_all"], {"interval": (2, 1)}, "within the 2 axes"),
        ("reorder", [axes(2), "candidate"], {"candidate": [axes(2)]}, "not among the axes"),
        ("reorder", [[8, 8], "candidate"], {"candidate": [[8, 8]]}, "twice"),
        ("annotate", [axes(1), "bind_gpu"], {}, "at least 2 axes"),
        ("annotate", [axes(2), "locate_cache"], {}, "num_anchor"),
        ("annotate", [axes(2), "try_fast"], {}, "unknown annotate policy"),
    ],
)
def test_a_bad_definition_names_its_cause(kind, args, options, message):
    with pytest.raises(Error, match=message):
        choices(kind, *args, **options)


def test_a_knob_too_large_to_list_is_refused(monkeypatch):
    monkeypatch.setattr("tunefleet.space.knob.MAX_CHOICES", 1000)
    with pytest.raises(Error, match="several knobs"):
        choices("reorder", axes(20), "all")


def test_a_split_filter_is_not_run_without_end(monkeypatch):
    monkeypatch.setattr("tunefleet.space.vocabulary.MAX_FILTERED_SPLITS", 11)
    options = {"num_outputs": 2, "filter": lambda split: split.size[1] == 1}
    Space().define_split("a", 1 << 10, **options)
    with pytest.raises(Error, match="more than 11 choices before its filter"):
        Space().define_split("a", 1 << 11, **options)


def test_too_many_axes_to_annotate_are_refused_before_any_is_listed():
    with pytest.raises(Error, match="64 axes are too many for 'try_vec'"):
        Space().define_annotate("a", range(64), "try_vec")

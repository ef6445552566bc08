"""What must stay right, and small, on large spaces."""

import random
import tracemalloc
from collections import Counter, deque
from itertools import islice, pairwise

import pytest

from tunefleet import Config, Space
from tunefleet.search import create
from tunefleet.search.sweep import MAX_DEALT, shuffled
from tunefleet.search.transfer import translate


def test_a_large_shuffle_holds_each_number_once():
    count = MAX_DEALT + 12345
    assert sorted(shuffled(count, random.Random(0))) == list(range(count))


@pytest.mark.parametrize("count", [1 << 40, 10**12, 7**60])
def test_a_large_shuffle_shows_no_pattern_at_either_end_of_its_numbers(count):
    drawn = list(islice(shuffled(count, random.Random(1)), 6401))
    for digits in ([n % 8 for n in drawn], [n * 8 // count for n in drawn]):
        pairs = Counter(pairwise(digits))
        assert len(pairs) == 64
        assert 60 < min(pairs.values()) < max(pairs.values()) < 140


def test_indices_that_a_filter_rejects_are_not_remembered():
    order = shuffled(10**12, random.Random(0))
    tracemalloc.start()
    deque(islice(order, 10_000), maxlen=0)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 10_000


def test_a_warm_start_finds_the_nearest_of_many_choices():
    space = Space()
    space.define_knob("x", range(0, 100_000, 10))
    group = [(Config.from_log(0, [["x", "ot", x + 1]]), 1.0) for x in range(10, 9000, 10)]
    (rows,) = translate(space, [group])
    assert [positions for positions, _, _ in rows] == [(n,) for n in range(1, 900)]


def test_a_result_that_is_told_again_replaces_the_first():
    space = Space()
    space.define_knob("x", range(50))
    tuner = create("auto", space)
    first, second = tuner.ask(2)
    for config, cost in [(first, 1.0), (second, 2.0), (first, 3.0)]:
        tuner.tell(config, cost)
        tuner.ask()
    assert tuner._results().costs.tolist() == [3.0, 2.0]

import json
from itertools import islice, pairwise
from random import Random

import numpy as np
import pytest

import tunefleet
from support.vta import random_operator
from tunefleet import vta
from tunefleet.errors import InvalidConfig
from tunefleet.vta import Loop, Memory
from tunefleet.vta.ranking import Ranking
from tunefleet.vta.timing import PYNQ, TERMS

OP = vta.Operator.conv2d((1, 64, 14, 14), 64, 3, padding=1)


def cycles(write, **costs):
    timing = vta.Timing(tuple(costs.get(term, 1e-9) for term in TERMS), hertz=1)
    commands = vta.CommandBuffer()
    write(commands)
    return timing.seconds(commands.finish())


def test_modules_overlap_unless_a_token_orders_them():
    def load_and_reset(commands, between):
        commands.load(Memory.WGT, 0, 0, 10)
        between()
        commands.gemm([(0,)], Loop(1000, dst=1), reset=True)

    costs = {"wgt_byte": 0.25, "gemm_step": 1}
    assert cycles(lambda c: load_and_reset(c, lambda: None), **costs) == pytest.approx(1000, abs=1)
    assert cycles(lambda c: load_and_reset(c, c.barrier), **costs) == pytest.approx(1640, abs=1)


def test_transfers_share_the_port():
    def both(commands):
        commands.load(Memory.INP, 0, 0, 1000)
        commands.store(0, 0, 500)

    assert cycles(both, inp_byte=1 / 8, out_byte=1 / 8) == pytest.approx(3000)
    assert cycles(both, inp_byte=1 / 4, out_byte=1 / 4) == pytest.approx(4000)


def test_the_hosts_time_is_added_only_on_request():
    small, large = (OP.lower(vta.Schedule(1, size, size)) for size in (1, 14))
    host = [PYNQ.seconds(p, with_host=True) - PYNQ.seconds(p) for p in (small, large)]
    assert host[0] > 50 * host[1] > 0
    assert vta.timing_of("ultra96").seconds(large) < PYNQ.seconds(large) / 3
    with pytest.raises(tunefleet.Error, match="no timing for the board 'de10nano'"):
        vta.timing_of("de10nano")


def test_the_ranking_is_the_order_of_lowering_everything():
    random = Random(3)
    for _ in range(12):
        op = random_operator(random, vta.Config())
        space, times = vta.space_of(op, extended=len(vta.space_of(op)) < 100), []
        for config in space:
            try:
                times.append(PYNQ.seconds(op.lower(vta.schedule_of(op, config), check=False)))
            except InvalidConfig:
                continue
        leaders = [leader.seconds for leader in islice(Ranking(op, space).in_order(PYNQ), 10)]
        assert leaders == pytest.approx(sorted(times)[:10]), op
        assert vta.floor(op)[0] <= leaders[0]


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("batch", [1, 10])
def test_the_search_lowers_few_schedules(monkeypatch, batch, residual):
    epilogue = vta.Epilogue("before_shift", 0, True, residual, clip=(0, 127))
    op = vta.Operator.conv2d((batch, 64, 56, 56), 256, 1, epilogue=epilogue)
    lower, calls = vta.Operator.lower, []
    monkeypatch.setattr(vta.Operator, "lower", lambda *a, **k: calls.append(a) or lower(*a, **k))
    vta.best_schedule(op)
    assert 0 < len(calls) < len(vta.space_of(op, extended=True)) / 200


def test_schedules_that_are_lowered_as_one_give_the_same_stream():
    random = Random(5)
    for _ in range(30):
        op = random_operator(random, vta.Config())
        ranking = Ranking(op, vta.space_of(op, extended=True))
        for leader in islice(ranking.in_order(PYNQ), 60):
            program = op.lower(ranking.schedule(leader.index), check=False)
            assert hash(program.instructions) == leader.stream, op


def test_each_extended_knob_saves_time():
    epilogue = vta.Epilogue("before_shift", 8, relu=True, clip=(-128, 127))
    op = vta.Operator.conv2d((1, 64, 14, 14), 256, 3, padding=1, epilogue=epilogue)
    schedule = vta.Schedule(1, 2, 14, 4, 2)
    times = [PYNQ.seconds(op.lower(schedule))]
    for knob in ("reuse", "order", "lean"):
        schedule = schedule._replace(**{knob: 1})
        times.append(PYNQ.seconds(op.lower(schedule)))
    assert all(later < earlier * 0.99 for earlier, later in pairwise(times))
    whole, trimmed = (op.lower(vta.Schedule(1, 14, 14, 4, 4, trim=trim)) for trim in (0, 1))
    assert PYNQ.seconds(trimmed) < 0.96 * PYNQ.seconds(whole)


def test_a_fit_recovers_another_boards_times():
    board = PYNQ.scaled(wgt_byte=1.5, inp_row=0.4, alu_step=1.1)
    random, space = Random(0), vta.space_of(OP)
    configs = [space.get(random.randrange(len(space) // 2)) for _ in range(40)]
    programs = [OP.lower(vta.schedule_of(OP, config)._replace(oc_nthread=1)) for config in configs]
    seconds = np.array([board.seconds(program) / 2 for program in programs])
    fitted = PYNQ.fit(programs[:25], seconds[:25])
    assert [fitted.seconds(program) for program in programs[25:]] == pytest.approx(
        seconds[25:], rel=0.02
    )


def test_the_timeline_has_a_slice_for_each_instruction(tmp_path):
    program = OP.lower(vta.Schedule(1, 7, 14, 1, 2, 2))
    vta.save_timeline(program, tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    slices = [event for event in events if event["ph"] == "X"]
    assert [event["args"]["instruction"] for event in slices] == list(range(len(program)))
    assert {"GEMM", "LOAD WGT", "ALU SHR", "STORE OUT"} < {event["name"] for event in slices}
    for module in vta.Module:
        track = [event for event in slices if event["tid"] == module]
        assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-6 for a, b in pairwise(track))
    end = slices[-1]["ts"] + slices[-1]["dur"]
    assert end * 1e-6 == pytest.approx(PYNQ.seconds(program), rel=1e-4)

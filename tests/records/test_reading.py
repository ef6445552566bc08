import base64
import json
import math
import pickle

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support import reference_data
from support.records import old_line, record, stock_line, tiles
from tunefleet.errors import LogError
from tunefleet.records import best, parse_target, pick_best, read, workload_key
from tunefleet.records.codec import MAX_LINE, BadLine, NewerFormat, decode, encode


@pytest.fixture
def log(tmp_path):
    def write(*lines):
        path = tmp_path / "a.log"
        path.write_bytes(b"".join(x.encode() if isinstance(x, str) else x for x in lines))
        return path

    return write


def test_both_formats_are_read(log):
    new, failed, old = read(log(stock_line(2, [1, 2, 6]), stock_line(3, [1e9], 2), old_line(4)))
    assert (new.cost, new.status, new.args) == (3, "ok", (("TENSOR", (4, 4), "float32"), None))
    assert (failed.cost, failed.status) == (None, "build_error")
    assert (old.task, old.target, old.config.index, tiles([old])) == ("conv", "cuda", 4, [4])


def test_a_file_as_an_editor_saves_it(log):
    text = "\ufeff" + stock_line(1) + "\n  # note\n" + old_line(2) + " " + stock_line(3)[:-1] + " "
    damage = []
    assert tiles(read(log(text.replace("\n", "\r\n")), on_damage=damage.append)) == [1, 2, 3]
    assert not damage


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        (stock_line()[:-40] + "\n", "cut short"),
        (stock_line().replace('"index": 1', '"index": "x"'), "$.config.index"),
        (stock_line().replace('"sp"', '"zz"'), "$.config.entity"),
        (stock_line().replace("[-1, 1]", "[[], {}]"), "$.config.entity"),
        (stock_line(costs=[math.nan]), "$.result[0]"),
        (stock_line(costs=[-1]), "$.result[0]"),
        (stock_line(costs=[]), "$.result[0]"),
        (old_line().replace('"e"', '"x"'), "$.i[5]"),
        ("# old Mac\r" + stock_line(), "lone CRs"),
        (b"\xff\xfe\n", "UTF-8"),
        ("[" * 100_000 + "\n", "nested"),
        ("x" * (3 * MAX_LINE) + "\n", "longer"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_damage_costs_one_line_and_is_located(log, line, problem):
    damage = []
    path = log(stock_line(1), line, stock_line(2), "?\n")
    assert tiles(read(path, on_damage=damage.append)) == [1, 2]
    assert [d.line for d in damage] == [2, 4]
    assert str(damage[0]).startswith(f"{path}:2:")
    assert problem in str(damage[0])


def test_warnings_are_bounded(log, caplog):
    assert len(list(read(log(stock_line(), "?\n" * 500)))) == 1
    assert len(caplog.messages) == 11
    assert "490 more" in caplog.messages[-1]


def test_a_pickle_is_never_loaded(log, tmp_path):
    class Marker:
        def __reduce__(self):
            return (tmp_path / "ran").mkdir, ()

    field = base64.b64encode(pickle.dumps(Marker())).decode()
    row = "\t".join(["llvm", field, field, field, "0.2", "0.19.0"]) + "\n"
    damage = []
    assert len(list(read(log(row, stock_line()), on_damage=damage.append))) == 1
    assert "pickle" in damage[0].problem
    with pytest.raises(LogError, match="pickle"):
        list(read(log(row)))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    "text", ["import os\n", '{"input": ["a"], "output": 1}\n', "x\n" * 999, "{\n}\n", b"\x1f\x8b\0"]
)
def test_other_files_are_refused(log, text):
    with pytest.raises(LogError, match="not a tunefleet or AutoTVM log"):
        list(read(log(text)))


def test_a_missing_file_and_a_newer_format_are_refused(log, tmp_path):
    with pytest.raises(LogError, match=r"none\.log"):
        list(read(tmp_path / "none.log"))
    with pytest.raises(LogError, match=r"a\.log:2: .*version 2"):
        list(read(log(stock_line(), encode(record()).replace(b'"version":1', b'"version":2'))))


@pytest.mark.parametrize("name", ["mat", 'é"\\'])
def test_one_task_is_selected(log, name):
    path = log(stock_line(1), stock_line(2, task=name), encode(record(3, task=name)), old_line())
    assert tiles(read(path, task=name)) == [2, 3]


JSON = st.recursive(
    st.none() | st.integers() | st.floats() | st.text(max_size=3),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.just("i"), inner),
    max_leaves=5,
)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.sampled_from([stock_line(), old_line(), encode(record())]), JSON, st.data())
def test_any_value_in_any_field_gives_a_record_or_a_report(line, value, data):
    row = node = json.loads(line)
    while True:
        key = data.draw(st.sampled_from(list(node) if type(node) is dict else range(len(node))))
        if not (isinstance(node[key], list | dict) and node[key] and data.draw(st.booleans())):
            break
        node = node[key]
    node[key] = value
    try:
        found = decode(json.dumps(row).encode())
    except (BadLine, NewerFormat):
        return
    assert len(best([found, found])) == (found.cost is not None)


def test_real_logs_give_the_winners_that_autotvm_finds(tmp_path):
    expected = json.loads(reference_data("data/logs/expected.json").read_text())["files"]
    for name, facts in expected.items():
        path = reference_data(f"data/logs/{name}")
        assert len(list(read(path, on_damage=pytest.fail))) == facts["records"]
        for target, parts in facts["targets"].items():
            assert parse_target(target)[1:3] == (parts["model"], tuple(parts["keys"]))
        pick_best(path, tmp_path / name)
        found = {}
        for winner in sorted(read(tmp_path / name), key=lambda r: -r.cost):
            target = parse_target(winner.target)
            for label in [("by_model", target.model), *(("by_key", key) for key in target.keys)]:
                found[(workload_key(winner.task, winner.args), *label)] = winner.cost
        for entry in facts["workloads"]:
            key = workload_key(entry["workload"][0], entry["workload"][1:])
            for table in ("by_model", "by_key"):
                for label, want in entry[table].items():
                    assert found[key, table, label] == pytest.approx(want["cost"])


def test_endless_zeros_are_no_log():
    with pytest.raises(LogError, match="is not a tunefleet or AutoTVM log"):
        list(read("/dev/zero"))

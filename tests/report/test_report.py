"""The HTML report, read back with an HTML parser."""

import re
import tracemalloc
from html.parser import HTMLParser

import pytest

from support import reference_data
from support.landscapes import small_cost, small_space
from tunefleet import Config, Space, records
from tunefleet.records import Conditions, Record
from tunefleet.report import render
from tunefleet.report.importance import importance
from tunefleet.report.summary import split_by_task
from tunefleet.search import create
from tunefleet.status import Status
from tunefleet.units import duration


class Page(HTMLParser):
    def __init__(self, log, title="run.log"):
        super().__init__()
        self.elements, self.texts = [], []
        self.html = render(log, title)
        self.feed(self.html)
        self.text = "|".join(self.texts)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.texts.append(data)

    def find(self, tag, css=None):
        return [a for name, a in self.elements if name == tag and css in (None, a.get("class"))]


def record(config, cost, **fields):
    status = Status.BUILD_ERROR if cost is None else Status.OK
    defaults = {"task": "blur", "args": (64,), "conditions": Conditions("board"), "status": status}
    return Record(target="llvm", config=config, cost=cost, **defaults | fields)


def knob(value, name="a"):
    return Config.from_log(0, [[name, "ot", value]])


def test_the_final_names_the_winner_and_is_not_a_trial():
    log = [record(knob(1), 0.002), record(knob(2), 0.001)]
    log.append(record(knob(1), 0.0015, final=True, interval=(0.0014, 0.0016), flop=3e6))
    page = Page(log)
    assert "1.5 ms|95%: 1.4 ms to 1.6 ms|2 GFLOP/s|2|a=1" in page.text
    assert "2 trials: 2 ok." in page.text


def test_the_best_so_far_only_falls_and_ignores_bounds():
    costs = [4.0, 8.0, None, 2.0, 3.0, 1.0]
    log = [record(knob(at), cost) for at, cost in enumerate(costs)]
    log.append(record(knob(9), None, status=Status.PRUNED, at_least=1.5))
    page = Page(log)
    heights = [float(mark["cy"]) for mark in page.find("circle", "ok")]
    (line,) = page.find("path", "best")
    assert [float(y) for y in re.findall(r"[ V]([\d.]+)", line["d"])] == heights[::2]
    assert heights[2] - heights[0] == pytest.approx(heights[4] - heights[2], abs=0.3)
    assert heights[4] > heights[0] > heights[1]
    assert len(page.find("circle", "failed")) == len(page.find("circle", "pruned")) == 1


def test_time_by_stage():
    times = {"build_seconds": 3.0, "run_seconds": 1.0, "search_seconds": 0.5}
    log = [record(knob(1), 1.0, **times), record(knob(2), None, **times)]
    log.append(record(knob(1), 1.0, final=True, run_seconds=1.0))
    assert "search|1 s|10%|build|6 s|60%|measure|2 s|20%|final|1 s|10%" in Page(log).text


def test_failures_are_grouped_by_their_first_error():
    text = "/tmp/b{0}/k.c: In function 'f':\n/tmp/b{0}/k.c:{0}:1: error: array of {0} is too large"
    log = [record(knob(n), None, message=text.format(n)) for n in range(3)]
    log.append(record(knob(5), None, message="error: 'x' undeclared"))
    log.append(record(knob(6), None, status=Status.PRUNED, at_least=1.0))
    (task,) = split_by_task(log)
    assert [(cause.headline, cause.count) for cause in task.causes()] == [
        ("error: array of 0 is too large", 3),
        ("error: 'x' undeclared", 1),
    ]
    assert "none worked" in Page(log).text


def test_importance_is_not_fooled_by_a_tuner_s_sampling():
    space = Space()
    for name in ("idle", "major", "minor", "breaks"):
        space.define_knob(name, [1, 2, 4, 8, 16, 32])
    tuner, log = create("ga", space), []
    for _ in range(80):
        (config,) = tuner.ask()
        cost = config["major"].val * config["minor"].val ** 0.4
        log.append(record(config, cost if config["breaks"].val < 16 else None))
        tuner.tell(config, log[-1].cost)
    speed, failing = importance(split_by_task(log)[0].trials)
    assert speed["major"] > 0.6 > speed["minor"] > 0.03 > speed["idle"] + speed["breaks"]
    assert failing["breaks"] > 0.9
    assert importance(split_by_task(log[:5])[0].trials) == ({}, {})


def test_text_from_the_log_stays_text():
    text = '"></title></style><script>alert(1)</script><img src=x>'
    fields = {"task": text, "args": (text,), "conditions": Conditions(text), "message": text}
    log = [record(knob(f"{text}{n}", text), n % 4 or None, **fields) for n in range(30)]
    page = Page(log, text)
    assert not page.find("script") + page.find("img")
    assert page.text.count(text) > 30


def test_the_page_loads_nothing():
    page = Page(record(config, small_cost(config)) for config in small_space())
    links = [a[key] for _, a in page.elements for key in ("href", "src") if key in a]
    assert links == ["#task-0"]
    assert not re.search(r"url\(|@import|https?:", page.html)


def test_tasks_devices_and_modelled_times_are_kept_apart():
    log = [record(knob(1), 1.0), record(knob(1), 2.0, args=(32,))]
    log.append(record(knob(1), 0.5, conditions=Conditions("board", modelled=True)))
    text = Page(log).text
    assert "blur(64)|board|1 s" in text
    assert "blur(32)|board|2 s" in text
    assert "board, modelled, not measured|500 ms|modelled" in text


def test_what_all_tasks_share_is_said_once_and_what_never_happened_not_at_all():
    text = Page(record(knob(n), 1.0 + n, args=(size,)) for size in (8, 9) for n in range(3)).text
    assert "On board." in text
    assert "blur(8)|1 s|3|a=0|blur(9)|1 s" in text
    assert not re.search("[Ff]ail|cut short", text.split("|run.log|")[-1])


def test_nearly_equal_times_fill_the_chart_and_are_given_beside_the_importance():
    page = Page(record(knob(n), 1 + n / 1000) for n in range(21))
    heights = [float(mark["cy"]) for mark in page.find("circle", "ok")]
    assert heights[0] - heights[-1] > 100
    assert "Their times run from 1 s to 1.02 s." in page.text


@pytest.mark.parametrize("costs", [[], [0.0] * 20, [1.0] * 20, [1e-30, 1e30] * 10, [None] * 20])
def test_degenerate_logs(costs):
    page = Page(record(knob(at, "ab"[at > 3]), cost) for at, cost in enumerate(costs))
    assert f"{len(costs) or 'no'} trials" in page.text
    assert not re.search(r"\b(nan|inf)\b", page.html)


def test_a_long_log_makes_a_small_page():
    page = Page(record(knob(at % 5000), 2 + at % 97 - (at == 7777) * 18) for at in range(20_000))
    assert len(page.html) < 300_000
    assert "Trial 7778: 1 s" in page.text


def test_tensors_are_named_briefly():
    args = (("TENSOR", (1, 512), "float32"), (2, 2), "NCHW")
    assert "blur(float32[1x512], (2,2), NCHW)" in Page([record(knob(1), 1.0, args=args)]).text


def test_durations():
    times = [2.5e-9, 0.00099999, 0.25, 90, 7200]
    assert list(map(duration, times)) == ["2.5 ns", "1 ms", "250 ms", "1.5 min", "2 h"]


def test_a_log_that_autotvm_wrote():
    log = list(records.read(reference_data("data/logs/vta_v0.10.log")))
    assert len(Page(log).find("b")) == len(records.best(log)) > 50


def test_a_summary_holds_no_records():
    configs = [knob(n) for n in range(100)]
    log = (record(configs[n % 100], None, message=f"error: {n} " * 99) for n in range(2000))
    tracemalloc.start()
    (task,) = split_by_task(log)
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert len(task.trials) == 2000
    assert held < 2000 * 200


def test_the_charts_of_many_tasks_share_a_number_of_marks(monkeypatch):
    monkeypatch.setattr("tunefleet.report.page.MAX_MARKS_IN_ALL", 40)
    page = Page(record(knob(n), 1.0, args=(size,)) for size in range(4) for n in range(50))
    assert len(page.find("circle")) == 4 * 11  # And each task's first best.

"""Lays the report out. The page has no script, and loads nothing."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import resources

from tunefleet.records import Record
from tunefleet.report import charts
from tunefleet.report.importance import MIN_TRIALS, importance
from tunefleet.report.markup import Markup, join, table, tag
from tunefleet.report.summary import Cause, TaskLog, split_by_task
from tunefleet.status import Status
from tunefleet.units import duration

MAX_SECTIONS = 100
MAX_MARKS, MAX_MARKS_IN_ALL = 1500, 30_000  # Of one chart, and of the page.
MAX_CAUSES = 12
MAX_MESSAGE = 4000
HEAD = Markup(
    '<meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">'
    '<meta http-equiv="Content-Security-Policy" content="default-src \'none\'; '
    "style-src 'unsafe-inline'\">"
)


def render(log: Iterable[Record], title: str) -> str:
    """The HTML page for the records of a log."""
    tasks = split_by_task(log)
    # Logs that keep only winners have thousands of tasks, and nothing more to say of any.
    ranked = sorted(range(len(tasks)), key=lambda at: -len(tasks[at].trials))[:MAX_SECTIONS]
    shown = sorted(at for at in ranked if len(tasks[at].trials) > 1 or not tasks[at].winner)
    stages: Counter[str] = Counter()
    for task in tasks:
        stages.update(task.stages())
    body = [tag("h1", title), tag("p", _tally(tasks), css="note")]
    if tasks:
        body += [tag("h2", "Winners"), _winners(tasks, set(shown))]
    if len(tasks) > 1 and stages:
        body += [tag("h2", "Time by stage, all tasks"), _stages(stages)]
    if len(shown) == MAX_SECTIONS < len(tasks):
        body.append(tag("p", f"The {MAX_SECTIONS} tasks with most trials follow.", css="note"))
    marks = min(MAX_MARKS, MAX_MARKS_IN_ALL // max(len(shown), 1))
    body += [_section(tasks[at], at, marks) for at in shown]
    style = resources.files("tunefleet.report").joinpath("style.css").read_text("utf-8")
    head = tag("head", HEAD, tag("title", title), tag("style", Markup(style)))
    return f"<!doctype html>\n{tag('html', head, tag('body', tag('main', *body)), lang='en')}\n"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _tally(tasks: Sequence[TaskLog]) -> str:
    statuses = sum((task.statuses() for task in tasks), Counter[Status]())
    if not statuses:
        return "The log holds no trials."
    counts = ", ".join(f"{statuses[status]:,} {status}" for status in Status if statuses[status])
    among = f" of {_count(len(tasks), 'task')}" if len(tasks) > 1 else ""
    return f"{_count(statuses.total(), 'trial')}{among}: {counts}."


def _winners(tasks: Sequence[TaskLog], shown: set[int]) -> Markup:
    rows = []
    several_devices = len({task.device for task in tasks}) > 1
    for at, task in enumerate(tasks):
        name = tag("a", task.name, href=f"#task-{at}") if at in shown else task.name
        winner = task.winner
        rows.append(
            [
                join([name, tag("small", task.device) if several_devices else ""]),
                _result(winner) if winner else "none worked",
                f"{len(task.trials):,}",
                _config(winner) if winner else "",
            ]
        )
    device = "" if several_devices else tag("p", f"On {tasks[0].device}.", css="note")
    return join([device, table(["Task", "Time", "Trials", "Configuration"], rows, "winners")])


def _config(record: Record) -> Markup:
    knobs = (tag("code", f"{name}={entity}") for name, entity in record.config.entities.items())
    return Markup(" ".join(knobs))


def _result(winner: Record) -> Markup:
    cost = winner.cost or 0.0
    notes = ["modelled"] if winner.conditions and winner.conditions.modelled else []
    if winner.interval:
        notes.append(f"95%: {duration(winner.interval[0])} to {duration(winner.interval[1])}")
    if winner.flop and cost:
        notes.append(f"{winner.flop / cost / 1e9:.4g} GFLOP/s")
    if winner.throttled:
        notes.append("while throttled")
    return join([tag("b", duration(cost)), *(tag("small", note) for note in notes)])


def _section(task: TaskLog, at: int, marks: int) -> Markup:
    parts = [tag("h2", task.name), tag("p", f"{task.device}. {_tally([task])}", css="note")]
    if any(trial.cost is not None for trial in task.trials):
        parts += [tag("h3", "Convergence"), charts.convergence(task.trials, marks)]
    columns = [tag("div", tag("h3", "Knob importance"), _importance(task))]
    if stages := task.stages():
        columns.append(tag("div", tag("h3", "Time by stage"), _stages(stages)))
    parts.append(tag("div", *columns, css="columns"))
    if causes := task.causes():
        parts += [tag("h3", "Failures by cause"), _failures(causes, len(task.trials))]
    return tag("section", *parts, id=f"task-{at}")


def _stages(stages: Mapping[str, float]) -> Markup:
    total = sum(stages.values())
    rows = [[name, duration(time), charts.bar(time / total)] for name, time in stages.items()]
    note = "Summed over trials. Stages overlap, so the run itself may have been shorter."
    return join([table(["Stage", "Time", "Share"], rows, "stages"), tag("p", note, css="note")])


def _importance(task: TaskLog) -> Markup:
    speed, failing = importance(task.trials)
    columns = {name: s for name, s in [("On time", speed), ("On failing", failing)] if s}
    if not columns:
        return tag("p", f"This needs {MIN_TRIALS} trials whose results differ.", css="note")
    first = speed or failing
    rows = [
        [tag("code", knob), *(charts.bar(shares[knob]) for shares in columns.values())]
        for knob in sorted(first, key=lambda knob: -first[knob])
        if any(shares[knob] for shares in columns.values())
    ]
    note = "Each knob's share of the variation among these trials, by a model fitted to them."
    if speed:
        times = [time for trial in task.trials if (time := trial.time) is not None]
        note += f" Their times run from {duration(min(times))} to {duration(max(times))}."
    return join([table(["Knob", *columns], rows, "knobs"), tag("p", note, css="note")])


def _failures(causes: Sequence[Cause], trials: int) -> Markup:
    rows: list[list[object]] = [
        [cause.status, f"{cause.count:,}", charts.bar(cause.count / trials), _example(cause)]
        for cause in causes[:MAX_CAUSES]
    ]
    if rest := sum(cause.count for cause in causes[MAX_CAUSES:]):
        others = _count(len(causes) - MAX_CAUSES, "rarer cause")
        rows.append(["", f"{rest:,}", charts.bar(rest / trials), others])
    return table(["Status", "Trials", "Share", "Cause, with one example"], rows, "failures")


def _example(cause: Cause) -> Markup:
    message = cause.example.message[:MAX_MESSAGE]
    summary = tag("summary", cause.headline or "The log holds no message")
    details = [tag("p", _config(cause.example)), tag("pre", message) if message else ""]
    return tag("details", summary, *details)

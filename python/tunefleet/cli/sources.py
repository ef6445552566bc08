"""Turns what a command names, a Python file or a network, into tasks."""

import importlib.util
import sys
import traceback
from importlib.machinery import SourceFileLoader
from pathlib import Path

from tunefleet.errors import Error, UsageError
from tunefleet.task import Task, require_task


def tasks_of(source: str, target: str | None, input_shape: list[int] | None = None) -> list[Task]:
    if source.lower().endswith(".onnx"):
        from tunefleet.models import extract_tasks

        return extract_tasks(source, target or "cpu", input_shape=input_shape)
    if input_shape:
        raise UsageError(f"--input-shape is for ONNX models, and {source} is not one")
    if source == "resnet18" and target == "vta":
        from tunefleet.vta import Config, resnet18

        return [*resnet18.tasks(Config.from_environment())]
    if source == "resnet18":
        from tunefleet import ops

        return ops.resnet18(target or "cpu")
    path = Path(source)
    if path.suffix.lower() != ".py":
        raise UsageError(f"cannot tune {source!r}: name a .py file, an .onnx file or resnet18")
    tasks = _from_python(path)
    chosen = [task for task in tasks if target is None or task.device == target]
    if not chosen and target:
        kinds = ", ".join(dict.fromkeys(task.device for task in tasks))
        raise UsageError(f"{path} has no {target} task; its tasks are for {kinds}")
    return chosen


def default_log(source: str) -> Path:
    return Path(f"{Path(source).stem}.log")


def _from_python(path: Path) -> list[Task]:
    """The module's list `tasks`, or else every task that it has a name for."""
    if not path.is_file():
        raise UsageError(f"there is no file {path}")
    loader = SourceFileLoader("tunefleet_script", str(path.resolve()))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    sys.path.insert(0, str(path.resolve().parent))
    ours, sys.argv = sys.argv, [str(path)]  # A script that parses options must not see ours.
    try:
        loader.exec_module(module)
    except SystemExit:
        raise UsageError(
            f"{path} exits as it is imported.\n"
            'Fix: put all but its tasks under `if __name__ == "__main__":`'
        ) from None
    except Error:
        raise
    except Exception as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)[1:]
            if not frame.filename.startswith("<frozen")
        ]
        lines = [*traceback.format_list(frames), *traceback.format_exception_only(error)]
        raise UsageError(f"{path} does not run:\n{''.join(lines).rstrip()}") from None
    finally:
        sys.argv = ours
    values = getattr(module, "tasks", None)
    if isinstance(values, list | tuple):
        for value in values:
            require_task(value)
    else:
        values = vars(module).values()
    tasks = list(dict.fromkeys(value for value in values if isinstance(value, Task)))
    if not tasks:
        raise UsageError(
            f"{path} defines no task.\nFix: add a line such as `task = matmul.task(512, 512, 512)`"
            " at its top level, or a list named `tasks`"
        )
    return tasks

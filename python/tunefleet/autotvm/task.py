"""Templates and tasks. Where TVM has AutoTVM, these are TVM's own; tuners take either kind."""

import contextlib
import functools
import os
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from tunefleet import records
from tunefleet import task as own
from tunefleet.autotvm.configs import for_script, space_of
from tunefleet.autotvm.dispatcher import ApplyConfig, DispatchContext, apply_history_best
from tunefleet.autotvm.record import target_text
from tunefleet.errors import InvalidConfig, SetupError, UsageError
from tunefleet.kernels.arguments import Scalar, Tensor
from tunefleet.kernels.base import Kernel
from tunefleet.space import Config, Space
from tunefleet.tvm import compat, compiler
from tunefleet.tvm.kernel import TVMKernel
from tunefleet.tvm.program import is_program

__all__ = [
    "ApplyConfig",
    "ApplyHistoryBest",
    "Task",
    "create",
    "extract_from_multiple_program",
    "extract_from_program",
    "get_config",
    "template",
]

ApplyHistoryBest = apply_history_best

_templates: dict[str, Callable[..., Any]] = {}
_scripted: set[str] = set()  # Templates that went through `template` to TVM's table.


class Task:
    """A template with its arguments and target."""

    def __init__(self, name: str, args: Sequence[Any], target: Any) -> None:
        self.name = name
        self.args = tuple(args)
        self.target = target
        self.target_host = getattr(target, "host", None)
        self.func = _templates[name]
        self.config_space = Space()
        self.flop = 0.0
        with target_scope(target):
            first = self.instantiate(self.config_space)
            self.flop = self.config_space.flop or as_kernel(first).flop

    @property
    def workload(self) -> tuple[Any, ...]:
        return records.workload_key(self.name, self.args)

    def instantiate(self, config: Any) -> Any:
        with ApplyConfig(config):
            return self.func(*self.args)

    def __repr__(self) -> str:
        return f"Task(func_name={self.name}, args={self.args})"


def template(task_name: str, func: Callable[..., Any] | None = None) -> Any:
    """Registers a function that reads `get_config()` and returns a kernel."""
    if not isinstance(task_name, str):
        raise UsageError('a template needs a name: @autotvm.template("my/kernel")')
    if func is None:
        return functools.partial(template, task_name)
    if stock := compat.stock_autotvm():
        return _stock_template(stock, task_name, func)
    _templates[task_name] = func

    @functools.wraps(func)
    def dispatch(*args: Any) -> Any:
        config = DispatchContext.current.query(_target(), records.workload_key(task_name, args))
        with ApplyConfig(config):
            return func(*args)

    return dispatch


def _stock_template(stock: Any, name: str, func: Callable[..., Any]) -> Any:
    stock.task.task.TASK_TABLE.pop(name, None)  # A notebook may run the same cell again.
    dispatch = stock.template(name, func)
    _scripted.add(name)

    def as_pair(*args: Any) -> Any:
        """TVM insists on (schedule, tensors), and on counting their operations."""
        result = func(*args)
        if isinstance(result, tuple | list) and hasattr(result[0], "stages"):
            return result
        config = stock.get_config()
        config.flop = config.flop or as_kernel(result).flop or 1
        return result if isinstance(result, tuple) else (result, None)

    stock.task.task.TASK_TABLE[name].fcustomized = as_pair
    return dispatch


def get_config() -> Any:
    """The configuration for the template that is running."""
    if stock := compat.stock_autotvm():
        return stock.get_config()
    return DispatchContext.current.query(_target(), None)


def create(
    task_name: str,
    args: Sequence[Any],
    target: Any = "llvm",
    target_host: Any = None,
    template_key: str | None = None,
) -> Any:
    """A task. `template_key` had one value, "direct", and old scripts still pass it."""
    if template_key not in (None, "direct"):
        raise UsageError(f"template_key={template_key!r} is gone; name the variant's own task")
    stock = compat.stock_autotvm()
    if stock and task_name not in _templates:
        return stock.task.create(task_name, args, target, target_host)
    if task_name not in _templates:
        known = ", ".join(_templates) or "none"
        raise UsageError(f"no template is named {task_name!r}; the templates are: {known}")
    if compat.loaded():
        target = compat.make_target(target, target_host)
    return Task(task_name, args, target)


def _from_relay(name: str) -> Callable[..., Any]:
    def extract(*args: Any, **options: Any) -> Any:
        compat.load()
        if stock := compat.stock_autotvm():
            return getattr(stock.task, name)(*args, **options)
        raise SetupError(
            f"{name} needs Relay, which TVM had until 0.19.\nFix: with current TVM, tune the "
            "Relax model with MetaSchedule and tunefleet.tvm.MetaScheduleRunner"
        )

    return extract


extract_from_program = _from_relay("extract_from_program")
extract_from_multiple_program = _from_relay("extract_from_multiple_program")


def _target() -> Any:
    tvm = compat.loaded()
    return tvm.target.Target.current(allow_none=True) if tvm else None


def target_scope(target: Any) -> Any:
    return target if hasattr(target, "__enter__") else contextlib.nullcontext()


def as_kernel(result: Any, **options: Any) -> Kernel:
    if isinstance(result, tuple) and result and isinstance(result[0], Kernel):
        result = result[0]
    if isinstance(result, Kernel):
        return result
    if not is_program(result):
        raise UsageError(f"a template must return a kernel or a TVM schedule, not {result!r}")
    return TVMKernel(result, **options)


def search_space(task: Any) -> Space:
    space = task.config_space
    return space if isinstance(space, Space) else space_of(space)


@contextlib.contextmanager
def while_tuning() -> Iterator[None]:
    """TVM's operators then leave out the layout changes that a compiled model does only once."""
    scope = getattr(compat.stock_autotvm(), "GLOBAL_SCOPE", types.SimpleNamespace(in_tuning=False))
    before, scope.in_tuning = scope.in_tuning, True
    try:
        yield
    finally:
        scope.in_tuning = before


def as_own_task(task: Any, space: Space, builder: Any, ref_input: Any) -> own.Task:
    """An AutoTVM task, ours or TVM's, as `tunefleet.tune` takes it."""
    if isinstance(task, own.Task):
        if ref_input is not None or builder.export or builder.pass_config:
            raise UsageError(f"{task} takes its inputs and its compiler from its own kernels")
        return task
    options = {"export": builder.export, "pass_config": builder.pass_config}
    is_topi = not isinstance(task, Task) and task.name not in _scripted

    def make(config: Config) -> Kernel:
        with target_scope(task.target):
            kernel = as_kernel(_instantiate(task, config), flop=task.flop or 0, **options)
        if ref_input is not None:
            _give_inputs(kernel, ref_input)
        # In tuning, TVM's operators take each configuration's own layout, and skip whole steps.
        kernel.is_comparable = kernel.is_comparable and not is_topi
        return kernel

    if compat.loaded():
        compiler.warm_up(builder.n_parallel or len(os.sched_getaffinity(0)))
    return own.Task(task.name, task.args, make, space=space, target=target_text(task.target))


def _instantiate(task: Any, config: Config) -> Any:
    given = config if isinstance(task, Task) else for_script(config)
    try:
        result = task.instantiate(given)
    except ValueError as error:
        if type(error).__name__ != "InstantiationError":
            raise
        raise InvalidConfig(str(error)) from None
    if not given.valid():
        raise InvalidConfig("; ".join(given.errors))
    return result


def _give_inputs(kernel: Kernel, values: Sequence[Any]) -> None:
    """`values` follows the template's tensors. Those of the outputs are not needed."""
    if len(values) != len(kernel.arguments):
        raise SetupError(f"ref_input has {len(values)} values for {len(kernel.arguments)} tensors")
    order = kernel.program.order if hasattr(kernel, "program") else range(len(values))
    kernel.inputs = [
        Scalar(values[at], tensor.dtype)
        if isinstance(tensor, Scalar)
        else Tensor(tensor.shape, tensor.dtype, values[at])
        for tensor, at in zip(kernel.inputs, order, strict=False)
    ]


def __getattr__(name: str) -> Any:
    """Such as `space` and `TaskExtractEnv`, which belong to TVM's compiler."""
    stock = None if name.startswith("_") else compat.stock_autotvm()
    if not stock:
        raise AttributeError(f"autotvm.task has no {name}, and no TVM that has it is imported")
    return getattr(stock.task, name)

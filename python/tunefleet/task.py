"""Templates, and the tasks that they make."""

import functools
import inspect
import sys
import traceback
from collections.abc import Callable
from typing import Any, overload

from tunefleet.board import Board, Device
from tunefleet.build.recipe import Recipe
from tunefleet.errors import BuildError, InvalidConfig, SetupError, UsageError
from tunefleet.kernels.base import Kernel
from tunefleet.records.workload import canonical
from tunefleet.search import Tuner
from tunefleet.search.schedule import require_weight
from tunefleet.search.sweep import RandomTuner
from tunefleet.space import Config, Space

_MAX_PROBES = 4096


class Task:
    """One kernel of one shape, to tune. `function` takes a config, and returns its kernel.

    `weight` is how often the kernel runs, which steers a shared budget. `target` is the TVM
    target that its records carry, if that is not to be derived from the device.
    """

    default_trials = 200  # Its share of a budget that is left out.
    least_trials = 0  # Of a shared budget, before any other task is favoured.

    def __init__(
        self,
        name: str,
        args: tuple[Any, ...],
        function: Callable[[Any], Any],
        *,
        space: Space | None = None,
        weight: float = 1.0,
        target: str | None = None,
    ) -> None:
        self.name = name
        self.args: tuple[Any, ...] = canonical(args)
        self.function = function
        self.weight = require_weight(weight)
        self.target = target
        self.space = Space() if space is None else space
        if space is None:
            self._collect_knobs()

    def _collect_knobs(self) -> None:
        """The template sees each knob's first choice, which need not be one that it can use."""
        try:
            self.function(self.space)
        except Exception as error:
            if not self.space.knobs:
                raise
            try:
                self.sample  # noqa: B018
            except Exception:
                if isinstance(error, InvalidConfig):
                    raise
                raise error from None

    @property
    def workload(self) -> tuple[Any, ...]:
        return (self.name, *self.args)

    @property
    def config_space(self) -> Space:
        return self.space

    def kernel(self, config: Config) -> Kernel:
        """Raises InvalidConfig if the template rejects `config`."""
        if not isinstance(config, Config):
            raise UsageError(
                f"{config!r} is not a configuration; use trial.config or task.space.get(index)"
            )
        fresh = Config(config.index, config.entities)
        made = self.function(fresh)
        if fresh.errors:
            raise InvalidConfig("; ".join(map(str, fresh.errors)))
        kernel = made if isinstance(made, Kernel) else self._from_tvm(made)
        kernel.flop = kernel.flop or fresh.flop
        return kernel

    def instantiate(self, config: Config, board: Board, device: Device) -> tuple[Kernel, Recipe]:
        """Raises InvalidConfig or BuildError for this configuration's own faults."""
        try:
            kernel = self.kernel(config)
            return kernel, kernel.recipe(board, device)
        except (InvalidConfig, BuildError, SetupError):
            raise
        except Exception as error:
            text = "".join(traceback.format_exception(error, limit=-3))
            raise BuildError(f"the template raised {error!r}\n{text}") from error

    def build_key(self, config: Config, board: Board, device: Device) -> str:
        """What a record of this configuration would carry today."""
        try:
            return self.instantiate(config, board, device)[1].key()
        except (InvalidConfig, BuildError):
            return ""

    @functools.cached_property
    def sample(self) -> Kernel:
        """The kernel of some valid configuration, for what all of them share."""
        tuner = RandomTuner(self.space)
        failure: Exception = InvalidConfig("multi_filter rejects them all")
        for probe in range(_MAX_PROBES):
            if not (configs := tuner.ask()):
                break
            try:
                return self.kernel(configs[0])
            except InvalidConfig as error:
                failure = error
            except Exception as error:
                if probe >= 16 or len(tuner.seen) == self.space.range_length:
                    raise
                failure = error
        raise UsageError(f"{self} has no valid configuration: {failure}") from failure

    @property
    def device(self) -> str:
        """The kind of device that runs its kernels."""
        return self.sample.device

    @property
    def flop(self) -> float:
        return self.sample.flop

    def default_tuner(self, board: Board, device: Device, seed: int) -> Tuner | None:
        """What `tuner="auto"` means for this task, if it knows better than a general search."""
        return None

    def recognise(self, config: Config) -> Config | None:
        """A logged configuration as this task's own, or None if it cannot run it."""
        index = self.space.index_of(config)
        return None if index is None else self.space.get(index)

    def model_of(self, device: Device) -> str:
        """The model that its records' target names."""
        return device.model

    def _from_tvm(self, made: Any) -> Kernel:
        if "tvm" in sys.modules:
            from tunefleet.tvm.kernel import TVMKernel
            from tunefleet.tvm.program import is_program

            if is_program(made):
                return TVMKernel(made)
        raise UsageError(
            f"the template {self.name} must return a kernel, such as a tunefleet.CKernel, "
            f"not {type(made).__name__}"
        )

    def __str__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self.args))})"

    def __repr__(self) -> str:
        return f"Task({self}, {self.space.range_length:,} indices)"


def require_task(value: object) -> None:
    if not isinstance(value, Task):
        raise UsageError(f"{value!r} is not a task; make one with template.task(*shape)")


class Template:
    """A function from a config and a shape to a kernel."""

    def __init__(self, name: str, function: Callable[..., Any]) -> None:
        self.name = name
        self.function = function
        functools.update_wrapper(self, function, updated=())

    def __call__(self, *args: Any, **keywords: Any) -> Any:
        return self.function(*args, **keywords)

    def __repr__(self) -> str:
        return f"Template({self.name!r})"

    def task(self, *args: Any, **keywords: Any) -> Task:
        """The task for these arguments, which with the template's name are its identity."""
        try:
            bound = inspect.signature(self.function).bind(None, *args, **keywords)
        except TypeError as error:
            raise UsageError(f"{self.name}.task(): {error}; `cfg` is passed for you") from None
        bound.apply_defaults()
        logged = (*bound.args[1:], *([bound.kwargs] if bound.kwargs else []))
        return Task(self.name, logged, lambda cfg: self.function(cfg, *args, **keywords))


@overload
def template(name: str) -> Callable[[Callable[..., Any]], Template]: ...
@overload
def template(name: Callable[..., Any]) -> Template: ...
def template(name: Any) -> Any:
    """Marks `function(cfg, *shape)` as tunable. Logs know it by `name`."""
    if callable(name):
        return Template(name.__name__, name)
    if not isinstance(name, str) or not name:
        raise UsageError(f"a template's name must be a string, not {name!r}")
    return functools.partial(Template, name)

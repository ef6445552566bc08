"""AutoTVM's builder and runners, as settings for our own."""

import contextlib
import functools
import importlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from tunefleet.autotvm.measure.loader import BuildResult, LoaderPool
from tunefleet.autotvm.measure.remote import (
    LOCAL_KEY,
    BorrowingPool,
    check_remote,
    held_by_tvm,
    held_session,
    request_remote,
    uploaded,
)
from tunefleet.board import Board, Device
from tunefleet.errors import UsageError
from tunefleet.measure import fleet, runners
from tunefleet.measure.pool import Pool

__all__ = [
    "BuildResult",
    "LocalBuilder",
    "LocalRunner",
    "RPCRunner",
    "check_remote",
    "default_module_loader",
    "measure_option",
    "request_remote",
]


class LocalBuilder:
    """Builds always run in other processes, so `do_fork` changes nothing."""

    def __init__(
        self,
        timeout: float = 10,
        n_parallel: int | None = None,
        build_kwargs: Mapping[str, Any] | None = None,
        build_func: str | Callable[..., object] = "default",
        do_fork: bool = False,
        runtime: Any = None,
    ) -> None:
        options = dict(build_kwargs or {})
        self.timeout, self.n_parallel = timeout, n_parallel
        self.pass_config = dict(options.pop("build_option", None) or {})
        if options:
            raise UsageError(
                f"build_kwargs may hold only build_option, not {', '.join(options)}. Limits "
                "come from the device, and its architecture from the target, as in -arch=sm_80"
            )
        if runtime is not None and getattr(runtime, "name", "") != "cpp":
            raise UsageError("runtime= is for microcontrollers, which tunefleet does not drive")
        self.export: Callable[..., object] | None = None
        if callable(build_func):
            self.export = build_func
        elif build_func == "ndk":
            self.export = _with_the_ndk
        elif build_func != "default":
            raise UsageError(f"build_func is 'default', 'ndk' or a function, not {build_func!r}")


def _with_the_ndk(*arguments: Any, **options: Any) -> None:
    try:
        ndk = importlib.import_module("tvm.contrib.ndk")
    except ImportError:
        ndk = importlib.import_module("tvm.support.ndk")
    ndk.create_shared(*arguments, **options)


def _timing(
    number: int | None, repeat: int | None, min_repeat_ms: float | None, rest: float, flush: bool
) -> dict[str, Any]:
    """Adaptive, unless the script fixes some of it; the remainder then has AutoTVM's defaults."""
    options = {"cooldown_interval": rest, "enable_cpu_cache_flush": flush}
    if number is None and repeat is None and not min_repeat_ms:
        return options
    counts = {"number": 4 if number is None else number, "repeat": 3 if repeat is None else repeat}
    return {**options, **counts, "min_repeat_ms": min_repeat_ms}


class _Loading(runners.Runner):
    module_loader: Any
    ref_input: Sequence[Any] | None = None  # A value for each of the template's tensors.

    def _through_loader(self, kind: str, **remote_kwargs: Any) -> Pool:
        remote_kwargs["timeout"] = math.ceil(self.policy.stock_session)
        loader = functools.partial(_as_ours(self.module_loader), remote_kwargs)
        return LoaderPool(loader, Board(name="module_loader"), Device(kind))


class LocalRunner(runners.LocalRunner, _Loading):
    """Results are always checked, whatever `check_correctness` says."""

    def __init__(
        self,
        timeout: float = 10,
        number: int | None = None,
        repeat: int | None = None,
        min_repeat_ms: float | None = None,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool = False,
        module_loader: Any = None,
        check_correctness: bool = True,
    ) -> None:
        timing = _timing(number, repeat, min_repeat_ms, cooldown_interval, enable_cpu_cache_flush)
        super().__init__(timeout, **timing)
        self.module_loader = module_loader

    def open(self, kind: str) -> Pool:
        if _is_plain(self.module_loader):
            return super().open(kind)
        return self._through_loader(kind, device_key=LOCAL_KEY, host=None, port=None, priority=1)


class RPCRunner(fleet.RPCRunner, _Loading):
    """`n_parallel` bounds the boards in use. With a `module_loader`, it alone finds the board."""

    def __init__(
        self,
        key: str,
        host: str | None = None,
        port: int | None = None,
        priority: int = 1,
        timeout: float = 10,
        n_parallel: int | None = None,
        number: int | None = None,
        repeat: int | None = None,
        min_repeat_ms: float | None = None,
        cooldown_interval: float = 0,
        enable_cpu_cache_flush: bool = False,
        module_loader: Any = None,
        check_correctness: bool = True,
    ) -> None:
        timing = _timing(number, repeat, min_repeat_ms, cooldown_interval, enable_cpu_cache_flush)
        super().__init__(key, host, port, timeout, priority=priority, boards=n_parallel, **timing)
        self.module_loader = module_loader

    def open(self, kind: str) -> Pool:
        where = {"host": self.host, "port": self.port, "priority": self.priority}
        if not _is_plain(self.module_loader):
            return self._through_loader(kind, device_key=self.key, **where)
        if remote := held_by_tvm(self.key, self.host, self.port):
            return BorrowingPool(remote, kind, functools.partial(super().open, kind))
        return super().open(kind)


class default_module_loader:
    """Calls `pre_load_function(remote, build_result)`, then uploads and loads the module."""

    def __init__(self, pre_load_function: Callable[[Any, Any], object] | None = None) -> None:
        self.pre_load_function = pre_load_function

    @contextlib.contextmanager
    def __call__(self, remote_kwargs: Mapping[str, Any], build_result: Any) -> Iterator[Any]:
        where = [remote_kwargs[name] for name in ("device_key", "host", "port")]
        remote = held_session(*where) or request_remote(**remote_kwargs)
        if self.pre_load_function:
            self.pre_load_function(remote, build_result)
        with uploaded(remote, build_result) as pair:
            yield pair


def _as_ours(loader: Any) -> Any:
    """TVM's default loader, which VTA's is too, could neither prove the token nor borrow."""
    is_stock = type(loader).__name__ == "DefaultModuleLoader" and type(
        loader
    ).__module__.startswith("tvm.")
    return default_module_loader(loader.pre_load_function) if is_stock else loader


def _is_plain(loader: Any) -> bool:
    loader = _as_ours(loader)
    return loader is None or (
        type(loader) is default_module_loader and not loader.pre_load_function
    )


def measure_option(builder: Any, runner: Any) -> dict[str, Any]:
    """Either may be "local". The runner may also be any of tunefleet's."""
    builder = LocalBuilder() if builder == "local" else builder
    runner = LocalRunner() if runner == "local" else runner
    for given, kind in [(builder, LocalBuilder), (runner, runners.Runner)]:
        if not isinstance(given, kind):
            raise UsageError(
                f"measure_option needs a {kind.__name__} of tunefleet.autotvm, not {given!r}; "
                "see that no import still takes it from tvm.autotvm"
            )
    return {"builder": builder, "runner": runner}

"""Libraries and functions that live on a server."""

import math
import statistics
from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from tunefleet import _core
from tunefleet._core import Handle, Layout, Place
from tunefleet.errors import RemoteError, UsageError
from tunefleet.rpc.arrays import RemoteArray, RemoteDevice
from tunefleet.rpc.channel import Code, Reply

if TYPE_CHECKING:
    from tunefleet.rpc.session import Session


class Timing:
    """Seconds a call in each repeat, under the names of TVM's BenchmarkResult."""

    def __init__(self, results: Sequence[float]) -> None:
        self.results = tuple(results)
        self.mean = math.fsum(results) / len(results)
        self.median = statistics.median(results)
        self.min, self.max = min(results), max(results)
        self.std = math.sqrt(math.fsum((each - self.mean) ** 2 for each in results) / len(results))

    def __repr__(self) -> str:
        return f"Timing(median={self.median:.4g} s, min={self.min:.4g}, n={len(self.results)})"


class RemoteObject:
    """Owns one handle, which goes back to the server when this is collected."""

    def __init__(self, session: "Session", handle: Handle, tag: int) -> None:
        self.session = session
        self.handle = handle
        self._tag = tag

    def __del__(self) -> None:
        pointer = Handle(_core.POINTER, self.handle.value)
        self.session.channel.defer(Code.FREE_HANDLE, pointer, self._tag)


class RemoteFunction(RemoteObject):
    def __call__(self, *arguments: object) -> Any:
        return self.finish(self.start(*arguments))

    def start(self, *arguments: object) -> Reply:
        """Sends the call and does not wait; `finish` gives its result."""
        return self.session.channel.start_call(self.handle.value, arguments, self._convert)

    def finish(self, reply: Reply) -> Any:
        tag, *results = self.session.channel.finish(reply) or [0]
        value = results[0] if results else None
        if isinstance(value, Layout):
            raise RemoteError("the function returned a tensor; pass it an array to write into")
        if not isinstance(value, Handle):
            return value
        kind = _core.result_kind(self.session.channel.dialect, tag)
        if kind == _core.POINTER or not value.value:
            return value if value.value else None
        make = {_core.MODULE: RemoteModule, _core.FUNCTION: RemoteFunction}.get(kind, RemoteObject)
        return make(self.session, Handle(kind, value.value), tag)

    def _convert(self, value: object) -> object:
        if isinstance(value, RemoteArray):
            self._require_same_session(value.device.channel)
            return value.layout
        if isinstance(value, RemoteObject):
            self._require_same_session(value.session.channel)
            return value.handle
        if isinstance(value, RemoteDevice):
            return value.place
        if isinstance(value, np.ndarray):
            raise UsageError("a NumPy array is not on the server; pass session.array(value)")
        return value.item() if isinstance(value, np.generic) else value

    def _require_same_session(self, channel: object) -> None:
        if channel is not self.session.channel:
            raise UsageError("an argument belongs to another session")


class RemoteModule(RemoteObject):
    """A loaded library. Calling it calls its entry point."""

    @property
    def entry_name(self) -> str:
        return "__tvm_main__" if self.session.channel.dialect == _core.LEGACY else "main"

    def get_function(self, name: str, query_imports: bool = False) -> RemoteFunction:
        look_up = self.session.get_function("tvm.rpc.server.ModuleGetFunction")
        function = look_up(self, name, query_imports)
        if not isinstance(function, RemoteFunction):
            raise RemoteError(f"the module has no function named {name!r}")
        return function

    __getitem__ = get_function

    def __call__(self, *arguments: object) -> Any:
        return self[self.entry_name](*arguments)

    def time_evaluator(
        self,
        func_name: str | None = None,
        dev: RemoteDevice | None = None,
        number: int = 10,
        repeat: int = 1,
        min_repeat_ms: float = 0,
        limit_zero_time_iterations: int = 100,
        cooldown_interval_ms: float = 0,
        repeats_to_cooldown: int = 1,
        cache_flush_bytes: int = 0,
        f_preproc: str = "",
    ) -> Callable[..., Timing]:
        """As TVM's: a function that takes the kernel's arguments, and times it on the server."""
        if number < 1 or repeat < 1 or min_repeat_ms < 0 or cooldown_interval_ms < 0:
            raise UsageError("number and repeat must be 1 or more, and durations not negative")
        place = dev.place if dev else Place(1, 0)
        first = [self, func_name or self.entry_name, *place, number, repeat]
        first.append(math.ceil(min_repeat_ms))
        cooldown = [math.ceil(cooldown_interval_ms), repeats_to_cooldown]
        # Each older TVM takes fewer arguments, and says so only by failing.
        forms = [[limit_zero_time_iterations, *cooldown, cache_flush_bytes]]
        if not self.session.is_ours and not cache_flush_bytes:
            forms += [[limit_zero_time_iterations, *cooldown], cooldown]
            forms += [] if cooldown_interval_ms else [[]]
        make = self.session.get_function("runtime.RPCTimeEvaluator")
        errors = []
        for middle in forms:
            try:
                timer = make(*first, *middle, f_preproc)
                break
            except RemoteError as error:
                errors.append(error)
        else:
            raise errors[0]
        return lambda *arguments: Timing(array("d", timer(*arguments)))

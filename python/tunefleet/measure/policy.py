"""How a runner times its trials."""

import numbers
from dataclasses import dataclass

from tunefleet.board import Board, Device
from tunefleet.errors import UsageError
from tunefleet.records import Conditions

_WEEK = 7 * 86400
_RANGES = {
    "timeout": (1e-6, _WEEK),
    "load_timeout": (1e-6, _WEEK),
    "number": (1, 2**31 - 1),
    "repeat": (1, 10_000),
    "min_repeat_ms": (0, _WEEK * 1000),
    "cooldown_interval": (0, _WEEK),
    "threads": (1, 4096),
    "device_index": (0, 4095),
}
_OPTIONAL = ("number", "repeat", "min_repeat_ms", "threads")
_WHOLE = ("number", "repeat", "threads", "device_index")


@dataclass(frozen=True)
class Policy:
    """With none of `number`, `repeat` and `min_repeat_ms`, sampling is adaptive."""

    timeout: float = 10  # Seconds for a trial's calls, beyond what the options below ask for.
    number: int | None = None  # Calls in a repeat; a minimum under `min_repeat_ms`.
    repeat: int | None = None
    min_repeat_ms: float | None = None
    cooldown_interval: float = 0  # Seconds of rest between trials.
    enable_cpu_cache_flush: bool = False  # Evicts the arguments before each call, untimed.
    threads: int | None = None  # For a parallel kernel; by default, the board's cores.
    load_timeout: float = 60  # Seconds for loading, which on some devices compiles.
    device_index: int = 0

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            value = getattr(self, name)
            kind = numbers.Integral if name in _WHOLE else numbers.Real
            if value is None and name in _OPTIONAL:
                continue
            if not isinstance(value, kind) or not low <= float(value) <= high:
                noun = "a whole number" if name in _WHOLE else "a number"
                raise UsageError(f"{name}= must be {noun} from {low} to {high}, not {value!r}")

    def conditions(self, board: Board, device: Device) -> Conditions:
        """What two times must share to be compared."""
        threads = (self.threads or board.threads) if device.kind == "cpu" else 0
        cache = "cold" if self.enable_cpu_cache_flush and not device.modelled else "warm"
        return Conditions(device.model, threads, cache, device.modelled)

    @property
    def is_adaptive(self) -> bool:
        return self.number is None and self.repeat is None and not self.min_repeat_ms

    @property
    def allowance(self) -> float:
        """The seconds that a stock server may run a kernel. Its timer overshoots min_repeat_ms."""
        return self.timeout + 4 * (self.repeat or 1) * (self.min_repeat_ms or 0) / 1e3

    @property
    def stock_session(self) -> float:
        """The session limit to ask of a stock server, which has no other way to end a hung kernel.

        It is also how long such a kernel may keep the board.
        """
        return 3 * self.allowance + 10
